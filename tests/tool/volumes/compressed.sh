# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# Compressed files, which stay bytes unless their contents are meant. Sourced by tests/tool/run.

test_a_compressed_file_is_bytes_unless_it_is_to_be_decompressed() {
	slice data 0 700000 | tee plain | gzip -1 >zipped
	gives zipped zipped
	slice zipped 0 12 >expected
	gives expected zipped --offset 0 --shape 12 --dtype U8
	refused 1 '699988 bytes more.*--decompress.*--offset 0' load zipped --shape 12 --dtype U8
	gives plain zipped --shape 700000 --dtype U8
	gives plain zipped --decompress
	gives plain - --decompress <zipped
	slice plain 352 12 >expected
	gives expected zipped --decompress --offset 352 --shape 12 --dtype U8
	refused 1 'plain is compressed with neither' load plain --decompress
	refused 1 'cannot seek' load <(gzip </dev/null) --decompress
}

each_device_an_array_comes_from_the_contents_of_a_compressed_file() {
	slice data 0 480 | gzip >raw.gz
	slice data 0 480 | npy array '<u2' False 4,6,10
	gzip array
	box data 0 2 4,6,10 1:3,0:6,2:9 >expected
	gives expected raw.gz --shape 4,6,10 --dtype U16 --slice 1:3,:,2:9 --into pitched
	gives expected array.gz --shape 4,6,10 --dtype U16 --slice 1:3,:,2:9
	gives expected array.gz --tensors --slice 1:3,:,2:9
}

test_compressed_and_plain_tensors_are_listed_and_verified_together() {
	slice data 0 48 | npy a.npy '<f4' True 3,4
	slice data 48 48 | npy b.npy '<f4' False 3,4
	gzip a.npy
	pinstage inspect a.npy.gz --json | has_keys inspect-compressed --all
	pinstage inspect a.npy.gz | grep -E '^a +F32 .* Fortran order, compressed$'
	slice data 0 96 >expected
	gives expected a.npy.gz b.npy --tensors
	load b.npy a.npy.gz --cast BF16 --verify
}

test_a_damaged_compressed_file_is_refused_before_anything_is_written() {
	small_model
	gzip model
	{ head -c -8 model.gz && printf 'CRC!' && tail -c 4 model.gz; } >wrong.gz
	head -c -1 model.gz >cut.gz
	refused 1 'wrong.gz: .*CRC' load wrong.gz --tensors --out copy
	refused 1 'cut.gz: .*cut short' load cut.gz --decompress --out copy
	[[ ! -e copy ]]
}
