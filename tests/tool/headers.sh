# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# A header is never read as numbers, and a .npy name gets that format. Sourced by tests/tool/run.

# is_npy FILE DICTIONARY: the file is such a header, and then the bytes of standard input.
is_npy() {
	{ packed 'C a5 C C v/a' 147 NUMPY 1 0 "$(printf %-117s "$2")"$'\n' && cat; } | cmp - "$1"
}

each_device_an_array_comes_from_behind_the_header_of_its_file() {
	slice data 0 48 | tee expected | npy array '<u2' False 2,3,4
	safetensors model "{$(entry t U16 2,3,4 0 48)}" <expected
	gives expected array --shape 2,3,4 --dtype U16
	gives expected model --shape 6,4 --dtype U16 --into pitched
	gives expected - --shape 24 --dtype U16 <array
	printf AaBb | npy big '>u2' False 2
	[[ $(load big --shape 2 --dtype U16 --swap --out -) == aAbB ]]
}

test_an_array_that_differs_from_its_header_is_refused() {
	slice data 0 48 | npy array '<u2' False 4,6
	slice data 0 48 | npy big '>u2' False 4,6
	slice data 0 48 | npy columns '<u2' True 4,6
	small_model
	gzip <data | gzip -1 >zipped
	refused 1 'array holds 4 x 6 U16, .*--offset' load array --shape 4,6 --dtype F16
	refused 1 'array holds 4 x 6 U16' load array --shape 6,4 --dtype U16
	refused 1 'array holds 4 x 6 U16' load array --shape 3,6 --dtype U16
	refused 1 'drop --swap' load array --shape 4,6 --dtype U16 --swap
	refused 1 'add --swap' load big --shape 4,6 --dtype U16
	refused 1 'Fortran order' load columns --shape 4,6 --dtype U16
	refused 1 'safetensors.*--tensors' load model --shape 3 --dtype U8
	refused 1 'zipped has the format gzip.*--offset' load data zipped --shape 3 --dtype U8
}

test_a_header_in_a_pipe_is_refused() {
	local typed=(--shape 1000 --dtype U8 --out copy)
	slice data 0 1000 | npy array '|u1' False 1000
	refused 1 'has the format npy.*--offset' load <(cat array) "${typed[@]}"
	refused 1 'has the format npy.*--offset' load <(cat array) "${typed[@]}" --verify
	refused 1 'has the format npy' load <(head -c 2 array && tail -c +3 array) "${typed[@]}"
	[[ ! -e copy ]]
	load <(cat array) "${typed[@]}" --offset 128
	slice data 0 1000 | cmp - copy
}

test_one_writer_may_feed_the_pipes_of_several_arrays_in_turn() {
	mkfifo first second
	{ cat data >first && cat data >second; } &
	timeout 60 pinstage load first second --device host --shape "$SIZE" --dtype U8 --out copy
	cat data data | cmp - copy
}

test_an_offset_or_a_load_of_bytes_stays_raw_and_a_name_means_nothing() {
	slice data 0 48 | npy array '<u2' False 4,6
	gives array array
	gives array array --offset 0 --shape 176 --dtype U8
	batches array --offset 0 --record 16 --batch 4 --verify --out - | cmp - array
	batches array array --offset 128 --record 16 --batch 4 --verify --out - |
		cmp - <(slice data 0 48 && slice data 0 48)
	slice data 0 48 >raw.npy
	gives raw.npy raw.npy --shape 4,6 --dtype U16
	batches raw.npy --record 16 --batch 2 --out - | cmp - raw.npy
}

test_batches_refuse_a_header_and_name_the_option_that_skips_it() {
	small_model
	refused 1 'model has the format safetensors.* give --offset' batches model --record 1 --batch 1
	refused 2 '--offset needs --record' batches model --offset 8 --batch 1
}

each_device_an_array_is_written_to_a_npy_name_in_that_format() {
	load data --shape 5,6 --dtype F32 --slice 1:3 --into pitched --out box.npy
	slice data 24 48 | is_npy box.npy "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 6), }"
	load data data --shape 3 --dtype U8 --out both.npy
	{ slice data 0 3 && slice data 0 3; } |
		is_npy both.npy "{'descr': '|u1', 'fortran_order': False, 'shape': (2, 3), }"
	load box.npy --out copy.npy
	cmp box.npy copy.npy
}

test_a_tensor_is_written_to_a_npy_name_in_that_format() {
	local fields="[('x', '<i4'), ('y', '<i2')]"
	small_model
	load model --tensor b.weight --slice 1 --out row.npy
	slice data 51 48 | is_npy row.npy "{'descr': '<f4', 'fortran_order': False, 'shape': (12,), }"
	load model --tensor step --out step.npy
	slice data 611 8 | is_npy step.npy "{'descr': '<i8', 'fortran_order': False, 'shape': (), }"
	printf AaDdBbEeCcFf | npy columns '>u2' True 2,3
	load columns --tensors --out columns.npy
	printf aAdDbBeEcCfF | is_npy columns.npy "{'descr': '<u2', 'fortran_order': True, 'shape': (2, 3), }"
	slice data 0 18 | npy records "$fields" False 3
	load records --tensors --out records.npy
	slice data 0 18 | is_npy records.npy "{'descr': $fields, 'fortran_order': False, 'shape': (3,), }"
}

test_batches_are_written_to_a_npy_name_in_that_format() {
	local options count
	numbered 0 96 | npy rows '<u2' False 97,4
	for options in '' '--skip 25' '--skip 24' --drop-last '--rank 2 --world 3 --skip 1' \
		'--rank 2 --world 3 --pad'; do
		# shellcheck disable=SC2086 # several words
		batches rows --batch 4 --seed 1 $options --ids --out out.npy --json >lines 2>report
		count=$(wc -w <lines)
		xargs -r printf '%07d\n' <lines |
			is_npy out.npy "{'descr': '<u2', 'fortran_order': False, 'shape': ($count, 4), }"
		holds report ".bytes == 8 * $count"
	done
}

test_raw_batches_take_a_type_by_any_of_its_names() {
	local name
	{ printf head && numbered 0 5; } >raw
	for name in uint16 U16; do
		batches raw --offset 4 --record 8 --dtype $name --batch 4 --verify --out out.npy --json >report
		numbered 0 5 | is_npy out.npy "{'descr': '<u2', 'fortran_order': False, 'shape': (6, 4), }"
		holds report '.dtype == "U16" and .record_shape == [4] and .verified'
	done
	refused 2 'not whole elements of F64' batches raw --record 4 --dtype float64 --batch 1
	refused 2 '--dtype needs --record' batches out.npy --dtype uint16 --batch 1
	refused 1 'does not hold I16' batches out.npy --record 8 --dtype int16 --batch 1
}

test_what_a_npy_file_cannot_hold_is_refused_and_the_old_file_stays() {
	small_model
	slice data 0 48 | npy array '<u2' False 4,6
	echo old >old.npy
	refused 1 'old.npy: the bytes of data are not' load data --out old.npy
	refused 1 'old.npy: the bytes of array are not' load array --length 175 --out old.npy
	refused 1 'old.npy: the bytes of several' load array array --out old.npy
	refused 1 'NumPy has no type BF16' load data --shape 4 --dtype BF16 --out old.npy
	refused 1 'NumPy has no type BF16' load model --tensor a.weight --out old.npy
	refused 1 'one array, not 5' load model --tensors --out old.npy
	refused 2 '--save writes safetensors' load model --save old.npy
	refused 1 'raw records have no type' batches data --record 1 --batch 9 --out old.npy
	[[ $(cat old.npy) == old ]]
}
