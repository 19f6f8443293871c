# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# --cast, of arrays and of tensors. Sourced by tests/tool/run.

# repacked FROM TO: converts the numbers on standard input, between two types of Perl's pack.
repacked() {
	perl -0777 -e 'print pack "($ARGV[1])*", unpack "($ARGV[0])*", <STDIN>' "$@"
}

# casts EXPECTED ARGUMENT...: a load passes --verify and writes that file. It leaves its report.
casts() {
	echo "load ${*:2}"
	load "${@:2}" --verify --out copy --json >report
	cmp "$1" copy
}

# The box is larger than what --verify compares at a time, and that ends inside a row.
each_device_a_swapped_box_is_cast_into_every_destination() {
	local into
	box data 3 2 70,110,131 3:68,10:109,7:130 | repacked 's>' f >expected
	box data 3 2 70,110,131 3:68,10:109,7:8 | repacked S q >column
	for into in $(destinations); do
		casts expected data --offset 3 --shape 70,110,131 --dtype I16 --swap --cast float32 \
			--slice 3:68,10:109,7:130 --into "$into"
		holds report '.dtype == "I16" and .cast == "F32" and .bytes == 65 * 99 * 123 * 2 and
			(.into != "image" or .format == "R FLOAT")'
		casts column data --offset 3 --shape 70,110,131 --dtype U16 --cast I64 \
			--slice 3:68,10:109,7 --into "$into"
	done
}

test_files_and_pipes_are_cast_and_stacked_in_a_npy_file() {
	slice data 0 15 | repacked C d >one
	cat one one >expected
	casts expected data <(cat data) --offset 0 --shape 3,5 --dtype U8 --cast F64
	load data - --offset 0 --shape 3,5 --dtype U8 --cast F64 --out both.npy < <(cat data) |
		grep 'U8, cast to F64, in linear'
	gives expected both.npy --shape 2,3,5 --dtype F64
}

# The library and --verify compute each cast in different ways, so each checks the other. The edges
# have every pattern of 16 bits at their top, and ties or their neighbours below that.
test_every_pair_of_types_is_verified_or_refused() {
	local types=(BOOL {U,I}{8,16,32,64} {,B}F16 F32 F64 C64 F8_E{4M3,5M2}{,FNUZ} F8_E8M0)
	local from to offered=0 inputs
	[[ $(<"$build/flags") != *-fsanitize* ]] || skip "too slow with sanitizers"
	perl -e 'print pack "Q<", $_ << 48 | (0, 1, 1 << 47, 1 << 44, 1 << 41)[$_ % 5] for 0 .. 65535' >edges
	perl -e 'print pack "C", $_ % 2 for 1 .. 65536' >bits
	for from in "${types[@]}"; do
		case $from in
		BOOL) inputs=(bits) ;;
		*64) inputs=(data edges) ;;
		*) inputs=(data) ;;
		esac
		for to in "${types[@]}"; do
			if load "${inputs[@]}" --offset 0 --shape 65536 --dtype "$from" --cast "$to" \
				--verify --quiet 2>stderr; then
				((++offered))
			else
				grep "there is no cast from $from to $to; --cast" stderr || ! cat stderr
			fi
		done
	done
	# To each of 9 floats from 18 types, 8 from BOOL, 18 widenings, and 10 that change nothing.
	((offered == 9 * 18 + 8 + 18 + 10))
}

each_device_floating_point_tensors_are_cast_and_the_others_left() {
	slice data 0 2400000 | repacked s d >doubles
	{ cat doubles && slice data 0 12 && packed f 1.5; } | safetensors model \
		"{$(entry w F64 1000,1200 0 9600000),$(entry ids I32 3 9600000 9600012),
		$(entry gain F32 1 9600012 9600016)}"
	{ repacked d f <doubles && slice data 0 12 && packed f 1.5; } >expected
	casts expected model --cast F32 --save saved
	holds report '.cast == "F32" and .cast_tensors == 1 and .tensors == 3 and .bytes == 9600016
		and .device_bytes < 4900000'
	saved saved w | cmp - <(repacked d f <doubles)
	holds header '.w.dtype == "F32" and .w.shape == [1000, 1200] and .ids.dtype == "I32"'
	box doubles 0 4800 1,1000,2 0:1,0:1000,1:2 | repacked d f >expected
	casts expected model --tensor w --slice :,1/2 --cast F32
}

test_a_big_endian_array_in_fortran_order_is_cast() {
	packed 'f>*' 1 2 3 4 5 6 | npy t.npy '>f4' True 2,3
	packed 'd*' 1 3 5 2 4 6 >expected
	load t.npy --cast F64 --verify --save saved --out wide.npy | grep ', 1 cast to F64$'
	saved saved t | cmp - expected
	head -c 128 wide.npy | grep -a "f8', 'fortran_order': True"
}

test_a_cast_that_is_not_offered_is_refused_before_anything_is_read_or_written() {
	small_model
	slice data 0 2 | safetensors pairs "{$(entry p F4 4 0 2)}"
	refused 2 'no cast from F32 to I32' load missing --shape 4 --dtype F32 --cast I32 --out copy
	refused 2 "no cast from .* to I8, for tensor '..weight'" load model --cast I8 --save copy
	refused 2 "no cast from F4 to F16, for tensor 'p'" load pairs --cast F16 --out copy
	refused 2 "--cast cannot be 'Q4_K'" load model --cast Q4_K
	refused 2 '--dtype needs --shape' load data --dtype U8 --cast F16
	refused 2 'too large to cast' load data --shape 4000000000,2000000000 --dtype U8 --cast F64
	refused 1 'NumPy has no type BF16' load data --shape 4 --dtype U8 --cast BF16 --out copy.npy
	[[ ! -e copy && ! -e copy.npy ]]
}
