# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# Tensors: which are loaded, their slices, and saving them. Sourced by tests/tool/run.

# saved FILE NAME: the bytes of a tensor, found without pinstage. It leaves the file's header.
saved() {
	local length begin end
	length=$(($(od -An -N8 -tu8 "$1")))
	slice "$1" 8 "$length" >header
	read -r begin end < <(jq -r --arg name "$2" '.[$name].data_offsets | @tsv' header)
	slice "$1" $((8 + length + begin)) $((end - begin))
}

each_device_tensors_load_aligned_and_come_out_packed() {
	small_model
	slice data 0 619 >expected
	gives expected model --tensors --save saved
	holds report "(.device | startswith(\"$device\")) and .format == \"safetensors\" and .verified
		and .tensors == 5 and .files == 1 and .device_bytes > .bytes and .seconds > 0
		and .open_seconds > 0 and .open_seconds < .setup_seconds"
	saved saved b.weight | cmp - <(slice data 3 384)
	holds header '.__metadata__ == {format: "pt"} and .step.shape == [] and .none.shape == [0, 4]
		and .["a.weight"].dtype == "BF16"'
}

# The boxes are larger than what --verify compares at a time, and that ends inside a row.
each_device_a_rank_gets_its_columns_of_tensors_of_different_shapes() {
	slice data 0 8800000 | safetensors model \
		"{$(entry a F64 500,1200 0 4800000),$(entry b I64 5000,100 4800000 8800000)}"
	box data 0 4800 1,500,2 0:1,0:500,1:2 >expected
	box data 4800000 400 1,5000,2 0:1,0:5000,1:2 >>expected
	gives expected model --tensors --slice :,1/2
	holds report '.device_bytes < .bytes + 65536'
}

test_tensors_take_the_route_asked_for() {
	local route
	safetensors model "{$(entry all U8 "$SIZE" 0 "$SIZE")}" <data
	for route in buffered direct mapped; do
		gives data model --tensors --route $route --immutable
		holds report ".routes.$route == $SIZE or (.fallbacks | index(\"$route\"))"
	done
}

test_tensors_are_chosen_by_name_and_glob_and_keep_their_order() {
	small_model
	slice data 3 616 >expected
	gives expected model --tensor step --tensor '*.weight' --tensor a.weight
	holds report '.tensors == 3'
	load model --tensor '?.weight' --slice 0 | grep -E '^\[0\] of 2 of 5 tensors in 1 safetensors'
	load model --tensors --quiet >stdout 2>&1
	[[ ! -s stdout ]]
	refused 1 "--tensor: .*bias" load model --tensor step --tensor '*.bias'
}

test_a_directory_or_an_index_means_tensors_and_a_file_means_bytes() {
	sharded_model
	slice data 0 30 >expected
	gives expected shards
	gives expected shards/model.safetensors.index.json
	holds report '.tensors == 2 and .files == 2'
	gives shards/one.safetensors shards/one.safetensors
	holds report 'has("tensors") | not'
}

test_a_file_without_tensors_loads_and_saves() {
	safetensors empty '{}' </dev/null
	gives /dev/null empty --save saved
	holds report '.tensors == 0 and .device_bytes == 0'
	slice saved 8 100 >header
	holds header '. == {}'
}

test_slices_of_tensors_mean_what_they_do_in_numpy() {
	local slice ranges shape
	slice data 0 420 | safetensors model "{$(entry t U16 5,1,6,1,7 0 420)}"
	while IFS='|' read -r slice ranges shape; do
		box data 0 2 5,6,7 "$ranges" >expected
		gives expected model --slice "$slice" --save saved
		saved saved t | cmp - expected
		holds header ".t.shape == [$shape]"
	done <<-EOF
		-2:|3:5,0:6,0:7|2,1,6,1,7
		1:4,0,-1,0,2:|1:4,5:6,2:7|3,5
		1:3,...,2/3,:,2:4|1:3,4:6,2:4|2,1,2,1,2
		...,3|0:5,0:6,3:4|5,1,6,1
		-1,0,-1,0,-1|4:5,5:6,6:7|
		:,:,6:|0:5,6:6,0:7|5,1,0,1,7
	EOF
}

test_a_tensor_of_64_dimensions_is_sliced() {
	local ones
	ones=$(printf '1,%.0s' {1..62})
	printf abcdef | safetensors model "{$(entry t U8 "2,${ones}3" 0 6)}"
	[[ $(load model --tensors --slice "1,${ones//1/0}1:" --verify --out -) == ef ]]
	refused 2 '--slice has more than 64' load model --tensors --slice "${ones}0,0,0"
}

each_device_a_big_endian_array_in_fortran_order_is_saved_with_its_values() {
	printf AaDdBbEeCcFf | npy t.npy '>u2' True 2,3
	[[ $(load t.npy --verify --out - --save saved 2>stderr) == aAdDbBeEcCfF ]]
	grep -q 'note: --out keeps .*Fortran order' stderr
	[[ $(saved saved t) == aAbBcCdDeEfF ]]
	holds header '.t.shape == [2, 3] and .t.dtype == "U16"'
}

test_a_slice_of_an_array_in_fortran_order_follows_its_shape() {
	printf aAmMbBnNcCoO | npy t.npy '|u1' True 2,2,3
	[[ $(load t.npy --slice :,1,1: --verify --out - --save saved) == nNoO ]]
	[[ $(saved saved t) == noNO ]]
	[[ $(load t.npy --slice 1,0 --tensors --verify --out - 2>stderr) == ABC ]]
	[[ $(grep -c Fortran stderr || true) == 0 ]]
}

test_each_half_of_a_big_endian_complex_number_is_swapped() {
	printf 0123456789abcdef | npy single '>c8' False 2
	printf 0123456789abcdef | npy double '>c16' False 1
	[[ $(load single --tensors --verify --out -) == 32107654ba98fedc ]]
	[[ $(load double --tensors --verify --out -) == 76543210fedcba98 ]]
}

test_blocks_are_sliced_whole_or_not_at_all() {
	quantised_model
	box data 0 34 1,4,3 0:1,1:4,1:3 >expected
	gives expected quantised --tensor blocks --slice 1:,32:
	refused 2 '--slice: .*blocks' load quantised --tensor blocks --slice :,1/2
	printf abcdef | safetensors nibbles "{$(entry t F4 3,4 0 6)}"
	[[ $(load nibbles --tensors --slice :,2: --verify --out -) == bdf ]]
}

test_a_save_keeps_the_metadata_and_types_that_safetensors_can_hold() {
	quantised_model
	refused 1 "--save .*'blocks'.* Q8_0" load quantised --save saved --device cuda:99
	[[ ! -e saved ]]
	load quantised --tensor norm --save saved
	saved saved norm | cmp - <(slice data 416 20)
	holds header '.__metadata__ == {"general.name": "tiny"}'
}

test_a_save_is_refused_early_for_a_reserved_name_or_the_path_of_out() {
	printf ab | npy __metadata__.npy '|u1' False 1,2
	refused 1 '--save .*no such name' load __metadata__.npy --save saved
	small_model
	refused 2 '--out and --save both name same' load model --save same --out same
	[[ ! -e saved && ! -e same ]]
}

test_a_save_may_replace_its_source_or_go_down_a_pipe() {
	small_model
	load model --save - --json 2>report | cat >piped
	holds report '.tensors == 5'
	saved piped a.weight | cmp - <(slice data 387 224)
	load model --tensor b.weight --slice 2:4 --verify --save model
	saved model b.weight | cmp - <(slice data 99 96)
	holds header 'keys == ["__metadata__", "b.weight"]'
}

test_a_failed_save_leaves_the_old_file_and_nothing_else() {
	safetensors model "{$(entry all U8 "$SIZE" 0 "$SIZE")}" <data
	mkdir kept
	echo old >kept/saved
	(
		ulimit -f 1000
		refused 1 'cannot write kept/saved .*ulimit -f' load model --save kept/saved
	)
	refused 1 '/dev/full' load model --save kept/saved --out /dev/full
	[[ $(cat kept/saved) == old && $(ls -A kept) == saved ]]
}

# --out opens its FIFO once the headers have been read, and --save waits for its own. The load has
# the old file, and --verify finds a new one that differs in one byte.
load_changed() {
	cp t.npy changed
	printf x | dd of=changed bs=1 seek="$1" conv=notrunc status=none
	rm -f first second
	mkfifo first second
	{ exec 3<first && mv changed t.npy && cat second >/dev/null && cat <&3 >/dev/null; } &
	load t.npy --slice 2:8,4:26 --verify --out first --save second
}

test_verifying_tensors_finds_a_wrong_byte_inside_the_slice_and_none_outside() {
	local inside=$((128 + (5 * 30 + 25) * 4 + 1))
	head -c 1200 /dev/zero | npy t.npy '>u4' False 10,30
	load_changed $((inside + 3))
	refused 1 "tensor 't' .* differs from t.npy at offset $inside;" load_changed $inside
}

test_a_model_of_more_files_than_may_be_open_loads() {
	mkdir many
	perl -e 'for (1 .. 300) {
		open my $file, ">", sprintf "many/model-%05d-of-00300.safetensors", $_ or die;
		printf $file "%s%03d\n",
			pack("Q</a", qq({"t$_":{"dtype":"U8","shape":[4],"data_offsets":[0,4]}})), $_ }'
	seq -w 300 >expected
	ulimit -n 64
	gives expected many --threads 2
	[[ $(pinstage inspect many --quiet | wc -l) == 300 ]]
}

each_device_many_tiny_tensors_load() {
	perl -e 'my @entries = map { sprintf q("t%d":{"dtype":"U8","shape":[7],"data_offsets":[%d,%d]}),
		$_, 7 * $_, 7 * $_ + 7 } 0 .. 19999;
		print pack "Q</a", "{" . join(",", @entries) . "}"' >model
	slice data 0 140000 | tee expected >>model
	gives expected model --tensors
	holds report '.tensors == 20000'
}

test_tensors_too_large_are_refused_with_both_sizes_and_a_slice_of_them_loads() {
	safetensors huge "{$(entry t U8 1048576,1048576 0 $((1 << 40)))}" </dev/null
	truncate -s +1T huge || skip "TMPDIR cannot hold a sparse file of 1 TiB"
	refused 1 'come to 1.00 TiB, and host has [0-9.]+ [GM]iB; .*--slice' load huge --tensors
	head -c 1M /dev/zero >expected
	gives expected huge --tensors --slice -1
}

# PoCL's buffers are then at most 256 MiB.
test_tensors_are_split_among_buffers_if_none_can_hold_them_all() {
	local each=$((130 << 20))
	export POCL_MEMORY_LIMIT=1
	device=opencl
	pinstage doctor --device opencl --json >report
	holds report ".devices[0].max_buffer_bytes == $((256 << 20))" ||
		skip "there is no OpenCL device whose buffers can be limited"
	safetensors model "{$(entry a U8 $each 0 $each),$(entry b U8 $each $each $((2 * each)))}" <data
	truncate -s +$((2 * each - 2 * SIZE)) model
	cat data >>model
	load model --tensors --verify --json >report
	holds report ".verified and .device_bytes == $((2 * each))"
}

test_a_slice_that_does_not_fit_names_the_tensor() {
	local slice why
	small_model
	while IFS='|' read -r slice why; do
		refused 2 "--slice.* $why" load model --tensor '*.weight' --slice "$slice"
	done <<-EOF
		:5|is outside axis 0 of tensor 'a.weight', whose size is 4
		:,0/3|does not divide axis 1 of tensor 'a.weight', whose size is 28
		3:-2|ends before it starts, on axis 0 of tensor 'a.weight'
		0,0,0|more dimensions than the 2 of tensor 'b.weight'
		::2|has a step
	EOF
}

test_options_for_bytes_are_wrong_usage_with_tensors() {
	local wrong
	small_model
	for wrong in --offset=0 --length=1 --shape=3 --dtype=U8 --swap --decompress; do
		refused 2 "${wrong%=*} cannot go with tensors" load model --tensors "$wrong"
	done
	refused 2 '--offset cannot go with tensors' load . --offset 1
	refused 2 '--slice .*--tensors' load model --slice 0
	refused 2 '--out and --save' load model --out - --save -
	refused 2 "cannot come from '-'" load - --tensors
}

# The file has PyTorch's old format, and views of one storage of the six bytes "abcdef".
pytorch_views() {
	local view='ctorch._utils\n_rebuild_tensor\n((U\7storagectorch\nByteStorage\nU\1kU\3cpuK\6NtQ'
	{
		printf '\x80\2\x8a\nl\xfc\x9c\x46\xf9 j\xa8P\x19.\x80\2M\xe9\3.}.}('
		# shellcheck disable=SC2059
		printf "U\1a${view}K\0K\2K\2\x86K\3K\2\x86tRU\1b${view}K\4K\2K\3\x86K\1K\0\x86tR"
		printf 'u.]U\1ka.\6\0\0\0\0\0\0\0abcdef'
	} >"$1"
}

test_strided_views_in_a_pytorch_file_are_listed_loaded_and_verified() {
	pytorch_views model.pt
	pinstage inspect model.pt --json >report
	holds report '.format == "pytorch" and [.tensors[].strides] == [[3, 2], [1, 0]]'
	load model.pt --tensors --verify --out loaded
	[[ $(<loaded) == acdfeeefff ]]
}
