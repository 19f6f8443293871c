# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# Zarr folders in inspect, load and batches, and tensors with --into. Sourced by tests/tool/run.

# zarr_volume FOLDER: the start of "data" as 9 x 20 x 30 U16, in gzipped chunks of 4 planes.
zarr_volume() {
	local plane
	mkdir -p "$1"
	echo '{"zarr_format":2,"shape":[9,20,30],"chunks":[4,20,30],"dtype":"<u2","order":"C",
		"fill_value":258,"compressor":{"id":"gzip"}}' >"$1/.zarray"
	for plane in 0 1 2; do
		slice data $((plane * 4800)) 4800 | gzip -1 >"$1/$plane.0.0"
	done
}

# The coarse level has four axes and no chunks, and the group has an array that cannot be loaded.
ome_image() {
	mkdir -p image/coarse image/names
	zarr_volume image/fine
	echo '{"zarr_format":2}' >image/.zgroup
	echo '{"multiscales":[{"datasets":[{"path":"fine"},{"path":"coarse"}]}]}' >image/.zattrs
	jq '.shape = [2,1,2,3] | .chunks = .shape' image/fine/.zarray >image/coarse/.zarray
	jq '.compressor.id = "bz\u001b2"' image/fine/.zarray >image/names/.zarray
}

each_device_a_box_of_a_zarr_array_goes_into_every_destination() {
	local into
	zarr_volume ct
	box data 0 2 9,20,30 2:9,1:19,3:28 >expected
	for into in $(destinations); do
		gives expected ct --slice 2:,1:-1,3:28 --into "$into"
		holds report '.format == "zarr"'
		[[ $into == linear ]] || has_keys "load-tensors-$into" <report
	done
	holds report '.shape == [7, 18, 25] and .dtype == "U16"'
}

each_device_a_plane_of_a_tensor_is_cast_into_shaped_memory_and_saved() {
	local into
	zarr_volume ct
	load data --shape 9,20,30 --dtype U16 --slice :,:,7 --cast F32 --out expected
	for into in $(destinations); do
		load ct --slice :,:,7 --cast F32 --into "$into" --verify --save plane
		load plane --tensors --out - | cmp - expected
	done
	printf AaDdBbEeCcFf | npy fortran '>u2' True 2,3
	[[ $(load fortran --tensors --into pitched --verify --out -) == aAbBcCdDeEfF ]]
}

test_a_level_is_chosen_by_number_and_into_takes_the_finest() {
	ome_image
	slice data 0 10800 >expected
	gives expected image --into pitched
	printf '\2\1%.0s' {1..6} >expected
	gives expected image --level 1 --slice 1 --into pitched
	refused 2 'at most 3 axes.*--slice' load image --level 1 --into pitched
	refused 2 'one tensor, not 2' load image --tensor fine --tensor coarse --into pitched
	refused 2 '--level cannot go with --tensor' load image --level 0 --tensor fine
	refused 1 'no level 2 among 2' load image --level 2
	refused 1 'no OME-Zarr image' load image/fine --level 0
	refused 1 "'names': unknown codec 'bz.2'.*--tensor" load image
}

test_inspect_shows_the_chunks_of_each_array_and_what_cannot_be_loaded() {
	ome_image
	pinstage inspect image >table
	grep -E '^fine +U16 +9 x 20 x 30 .* level 0, chunks of 4 x 20 x 30, gzip$' table
	grep -E "^names .* cannot be loaded: unknown codec 'bz\?2'$" table
	mkdir shards
	echo '{"zarr_format":3,"node_type":"array","shape":[9],"data_type":"int8","fill_value":-1,
		"chunk_grid":{"name":"regular","configuration":{"chunk_shape":[4]}},
		"chunk_key_encoding":"default","codecs":[{"name":"sharding_indexed","configuration":
		{"chunk_shape":[2],"codecs":["bytes"],"index_codecs":["bytes"]}}]}' >shards/zarr.json
	pinstage inspect image shards --json >report
	has_keys inspect-zarr --all <report
	holds report '.tensors[0] | .name == "coarse" and .level == 1 and .fill_bytes == "0201"'
	holds report '.tensors[3] | .chunk_shape == [2] and .shard_shape == [4] and .chunks == 5'
}

test_a_cut_chunk_is_named_and_nothing_is_written() {
	zarr_volume ct
	truncate -s -1 ct/1.0.0
	refused 1 '1\.0\.0' load ct --out copy
	[[ ! -e copy ]]
	load ct --slice 8 --out - | cmp - <(slice data 9600 1200)
}

# finds_spoiled BYTE STORED_BYTE ARGUMENT...: --verify names a wrong byte by its place before a cast.
finds_spoiled() {
	SPOILED_BYTE=$1 refused 1 "differs from a second reading at byte $2 of" \
		"$build/tests/tool/spoil" load --device "$device" --verify --out copy "${@:3}"
	[[ ! -e copy ]]
}

each_device_verify_finds_one_wrong_byte_of_a_chunked_or_compressed_tensor() {
	zarr_volume ct
	finds_spoiled 0 0 ct
	finds_spoiled 404 202 ct --cast F32
	finds_spoiled 6299 6299 ct --slice 2:,1:-1,3:28
	finds_spoiled 49 49 ct --slice 2:,1:-1,3:28 --into pitched
	slice data 0 48 | npy plain.npy '<f4' False 3,4
	slice data 48 48 | npy zipped.npy '<f4' True 3,4
	gzip zipped.npy
	finds_spoiled 47 47 plain.npy zipped.npy.gz --tensors
}

each_device_batches_are_patches_of_the_finest_level() {
	ome_image
	batches image --patch 9,20,30 --count 2 --batch 2 --out - |
		cmp - <(slice data 0 10800 && slice data 0 10800)
	batches image image/fine --patch 3,10,15 --batch 5 --seed 1 --verify --out cubes.npy --json >report
	has_keys batches-npy <report
	holds report '.records == 24 and .record_shape == [3, 10, 15] and .verified'
	head -c 128 cubes.npy | grep -aF '(24, 3, 10, 15)'
}

test_patches_that_make_no_sense_are_refused() {
	zarr_volume ct
	refused 2 '--patch' batches ct --batch 1
	refused 2 'need --patch' batches ct --count 3 --batch 1
	refused 2 "--patch cannot be '4,0,4'" batches ct --patch 4,0,4 --batch 1
	refused 2 '--patch makes the records' batches ct --patch 1,1,1 --record 4 --batch 1
	refused 1 '--patch 10,1,1: ' batches ct --patch 10,1,1 --batch 1
}
