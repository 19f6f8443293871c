# shellcheck shell=bash disable=SC2154
# Arrays, their boxes and where those go. Sourced by tests/tool/run.

# box FILE OFFSET ELEMENT_BYTES DEPTH,HEIGHT,WIDTH Z:Z,Y:Y,X:X [SWAP_BYTES]: by a triple loop.
box() {
	perl -e 'my ($offset, $size, $shape, $slice, $swap) = @ARGV;
		my (undef, $height, $width) = split /,/, $shape;
		my ($z0, $z1, $y0, $y1, $x0, $x1) = split /[:,]/, $slice;
		my $file = do { local $/; <STDIN> };
		for my $z ($z0 .. $z1 - 1) { for my $y ($y0 .. $y1 - 1) { for my $x ($x0 .. $x1 - 1) {
			my $at = $offset + (($z * $height + $y) * $width + $x) * $size;
			my $element = substr $file, $at, $size;
			print $swap ? map { scalar reverse } unpack "(a$swap)*", $element : $element;
		} } }' "${@:2}" <"$1"
}

# gives EXPECTED ARGUMENT...: a load passes --verify and writes that file. It leaves its report.
gives() {
	echo "load ${*:2}"
	load "${@:2}" --verify --out copy --json >report
	cmp "$1" copy
	holds report ".bytes == $(stat -c %s "$1") and (.routes | add) == .bytes"
}

destinations() {
	echo linear pitched
	[[ $device == host ]] || echo image
}

# For tests of images that take too many processes to run on a GPU.
use_stand_in() {
	[[ -e $build/tests/libcuda/libcuda.so.1 ]] || skip "the build has no stand-in for CUDA"
	export LD_LIBRARY_PATH=$build/tests/libcuda${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
	device=cuda
}

# The box is larger than what --verify compares at a time, and that ends inside a row.
each_device_a_box_behind_a_header_goes_into_every_destination() {
	local into
	box data 82 8 70,110,131 3:68,10:109,7:130 >expected
	for into in $(destinations); do
		gives expected data --offset 82 --shape 70,110,131 --dtype f64 --into "$into" \
			--slice 3:68,10:109,7:130
		holds report '.shape == [65, 99, 123] and .file_shape == [70, 110, 131] and
			.dtype == "F64" and .into == "'"$into"'" and .swapped == false and
			has("format") == (.into == "image") and has("row_pitch") == (.into == "pitched")
			and (.into != "pitched" or .row_pitch > 123 * 8)'
	done
}

each_device_files_and_pipes_each_hold_an_array() {
	local into=image
	[[ $device != host ]] || into=pitched
	slice data 1000000 400000 >other
	box data 5 2 1,300,401 0:1,20:280,1:400 2 >first
	box other 5 2 1,300,401 0:1,20:280,1:400 2 | cat first - first >expected
	load data <(cat other) data --offset 5 --shape 300,401 --dtype I16 --swap \
		--slice 20:-20,1:-1 --into $into --out - | cmp expected -
}

test_linear_memory_takes_the_boxes_of_several_inputs() {
	slice data 777 1000 >other
	box other 3 4 4,5,6 1:3,0:5,2:5 >second
	box data 3 4 4,5,6 1:3,0:5,2:5 | cat - second second >expected
	gives expected data other - --offset 3 --shape 4,5,6 --dtype U32 --slice 1:3,:,2:5 \
		< <(cat other)
	holds report '.files == 3 and .into == "linear"'
}

test_slices_mean_what_they_do_in_numpy() {
	local slice ranges shape into
	use_stand_in
	while IFS='|' read -r slice ranges shape; do
		box data 1 2 5,6,7 "$ranges" >expected
		for into in $(destinations); do
			gives expected data --offset 1 --shape 5,6,7 --dtype U16 --slice "$slice" \
				--into "$into"
			holds report ".shape == [$shape]"
		done
	done <<-EOF
		:|0:5,0:6,0:7|5,6,7
		2:,:4|2:5,0:4,0:7|3,4,7
		-2:, 1:-1, -7:-6,|3:5,1:5,0:1|2,4,1
		::,1:3:1,0:7:|0:5,1:3,0:7|5,2,7
		...,2:4|0:5,0:6,2:4|5,6,2
		1:3,...,2:4|1:3,0:6,2:4|2,6,2
		3|3:4,0:6,0:7|6,7
		1:4,-1,2:|1:4,5:6,2:7|3,5
		1:4,2:,3|1:4,2:6,3:4|3,4
		4,2,1:|4:5,2:3,1:7|6
		4,1:,2|4:5,1:6,2:3|5
		1:,3,2|1:5,3:4,2:3|4
		-1,-1,-1|4:5,5:6,6:7|
		:,6:|0:5,6:6,0:7|5,0,7
		4/5,1/2,0/1|4:5,3:6,0:7|1,3,7
		:0|0:0,0:6,0:7|0,6,7
	EOF
}

test_every_dtype_keeps_its_bytes_in_an_image_and_swaps_by_number() {
	local dtype size number format
	use_stand_in
	while read -r dtype size number format; do
		box data 0 "$size" 1,9,11 0:1,0:9,0:11 "$number" >expected
		gives expected data --shape 9,11 --dtype "${dtype,,}" --swap --into image
		holds report ".dtype == \"$dtype\" and .format == \"$format\" and .swapped"
	done <<-EOF
		BOOL 1 1 R UINT8
		U8 1 1 R UINT8
		I8 1 1 R INT8
		F8_E4M3 1 1 R UINT8
		F8_E4M3FNUZ 1 1 R UINT8
		F8_E5M2 1 1 R UINT8
		F8_E5M2FNUZ 1 1 R UINT8
		F8_E8M0 1 1 R UINT8
		U16 2 2 R UINT16
		I16 2 2 R INT16
		F16 2 2 R HALF
		BF16 2 2 R UINT16
		U32 4 4 R UINT32
		I32 4 4 R INT32
		F32 4 4 R FLOAT
		U64 8 8 RG UINT32
		I64 8 8 RG UINT32
		F64 8 8 RG UINT32
		C64 8 4 RG FLOAT
	EOF
}

test_opencl_takes_1d_images_of_types_that_have_no_channel() {
	local dtype size
	device=opencl
	load /dev/null || skip "there is no OpenCL device"
	for dtype in BOOL=1 BF16=2 C64=8; do
		size=${dtype#*=}
		slice data 0 $((99 * size)) >expected
		gives expected data --shape 99 --dtype "${dtype%=*}" --into image
	done
	holds report '.format == "RG FLOAT" or .format == "RGBA UINT16"'
}

test_an_array_of_one_dimension_or_of_no_element_loads() {
	slice data 4096 4000 >expected
	gives expected data --offset 4k --shape 1000, --dtype float32 --into pitched
	gives /dev/null data --offset "$SIZE" --shape 3,0 --dtype F32 --into pitched
	holds report '.shape == [3, 0]'
}

test_the_summary_says_where_the_box_went() {
	local array=(data --shape '5,6,7' --dtype F32)
	use_stand_in
	load "${array[@]}" | grep -x '5 x 6 x 7 F32, in linear memory'
	load "${array[@]}" --slice 1: --into pitched |
		grep -x '4 x 6 x 7 F32 out of 5 x 6 x 7, in pitched memory: rows of 28 B at .* 512 B'
	load "${array[@]}" --into image | grep -x '5 x 6 x 7 F32, in a 3D image of R FLOAT'
	load "${array[@]}" --slice 2 --swap --into image data |
		grep -x '2 files, each 6 x 7 F32 out of 5 x 6 x 7, bytes swapped, in a 2D image .*'
}

test_verify_finds_a_wrong_byte_inside_the_box_and_none_outside() {
	local array=(--offset 3 --shape '10,20,30' --dtype U32 --slice '2:8,3:17,4:26' --swap)
	local inside=$((3 + ((5 * 20 + 16) * 30 + 25) * 4 + 1))
	change_after_opening $((inside + 3))
	load data pause "${array[@]}" --into pitched --verify
	change_after_opening $inside
	refused 1 "differs from data at offset $inside;" \
		load data pause "${array[@]}" --into pitched --verify
}

test_an_input_shorter_than_its_array_fails_wherever_the_box_is() {
	local array=(--offset 1 --shape '10,10' --dtype U8 --slice 0)
	slice data 0 100 >short
	refused 1 'array of 100 bytes at offset 1 .*short, which has 100 bytes' \
		load short "${array[@]}"
	refused 1 'which has 100 bytes' load <(cat short) "${array[@]}" --verify
	refused 1 'ended after 100 bytes' load <(cat short) "${array[@]}" --out copy
	[[ ! -e copy ]]
	# The writer is not cut off, though the box ends long before the array.
	slice data 0 5000000 | load - --shape 5000,1000 --dtype U8 --slice 1 --out copy
	slice data 1000 1000 | cmp - copy
}

test_an_image_that_the_device_cannot_have_is_a_failure() {
	refused 1 '--into image: .*image' load data --shape 4,4 --dtype U8 --into image
	use_stand_in
	refused 1 '--into image: .*1000000' load data --shape 2,2,1000000 --dtype U8 --into image
}

test_a_wrong_array_is_wrong_usage() {
	local wrong
	refused 2 '--shape needs --dtype' load data --shape 4
	for wrong in '--dtype U8' '--slice 1:2' --swap '--into pitched' '--into image'; do
		# shellcheck disable=SC2086 # an option and its value
		refused 2 "${wrong%% *} .*--shape" load data $wrong
	done
	refused 2 '--into .*linear, pitched, image' load data --shape 4 --dtype U8 --into texture
	refused 2 '--length .*--shape' load data --shape 4 --dtype U8 --length 4
	refused 2 "--dtype cannot be 'float24'.* F32, " load data --shape 4 --dtype float24
	refused 2 '--dtype .*not whole bytes' load data --shape 4 --dtype F4
	refused 2 '--shape .*more than 3' load data --shape 1,2,3,4 --dtype U8
	for wrong in -4 4x4 4,,4 ',' 1.5 4k '4 4'; do
		refused 2 "--shape cannot be '$wrong'" load data --shape "$wrong" --dtype U8
	done
	for wrong in 4294967296,4294967296 0,4294967296,4294967296 2305843009213693952 \
		99999999999999999999; do
		refused 2 '--shape .*overflows' load data --shape "$wrong" --dtype F32
	done
}

test_a_wrong_slice_is_wrong_usage() {
	local slice why
	while IFS='|' read -r slice why; do
		refused 2 "--slice.* $why" load data --shape 5,6 --dtype U8 --slice "$slice"
	done <<-EOF
		0:6|0:6 is outside axis 0 .* size is 5
		:,7:|7: is outside axis 1 .* size is 6
		...,6|6 is outside axis 1
		-6|is outside
		-6:|is outside
		:-6|is outside
		99999999999999999999|is outside
		-99999999999999999999:|is outside
		3:2|ends before it starts
		::2|has a step
		:,::-1|has a step
		:,:,:|more dimensions than the shape's 2
		:,1/4|1/4 does not divide axis 1 .* size is 6
		2/2|is no part
		-1/2|is no part
		0/0|is no part
		1/|cannot be
		,1|cannot be
		1-2|cannot be
		1:2:1:1|cannot be
		a:b|cannot be
		...,...|cannot be
	EOF
}
