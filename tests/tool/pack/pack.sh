# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# pinstage pack and unpack. Sourced by tests/tool/run.

# weights_model FILE NAME: 100,000 numbers of BF16 whose exponents are few, and 3 bytes.
weights_model() {
	perl -e 'srand 1; print pack "v*", map { (rand() < 0.5) << 15 | (120 + log rand) << 7 | rand 128 }
		1 .. 100000; print "abc"' |
		safetensors "$1" "{$(entry "$2" BF16 250,400 0 200000),$(entry "$2.mask" U8 3 200000 200003)}"
}

# A folder "llama" with two shards, their index, and files that hold no tensors.
model_folder() {
	mkdir -p llama/tokenizer llama/.git
	weights_model llama/model-00001-of-00002.safetensors a
	weights_model llama/model-00002-of-00002.safetensors b
	jq -n '{weight_map: ({a: 1, "a.mask": 1, b: 2, "b.mask": 2} |
		map_values("model-0000\(.)-of-00002.safetensors"))}' >llama/model.safetensors.index.json
	echo '{}' >llama/config.json
	slice data 0 5000 >llama/tokenizer/merges.bin
	echo ref >llama/.git/HEAD
}

each_device_packs_a_file_and_restores_it() {
	weights_model model w
	pinstage pack model small --device "$device" --json >result
	has_keys pack <result
	holds result ".bytes == $(wc -c <model) and .packed_bytes == $(wc -c <small) and .ratio < 0.7"
	pinstage unpack small again --device "$device" | grep -E 'unpacked 1 file .* ratio of 0\.6'
	cmp model again
	pinstage pack model - --device "$device" | cmp - small
	pinstage unpack small - --device "$device" | cmp - model
}

each_device_loads_a_packed_file_as_its_original() {
	weights_model model w
	pinstage pack model small --device host
	for flags in --tensors '--tensor w --slice 3:200,1/4' '--cast F32'; do
		# shellcheck disable=SC2086
		cmp <(load small $flags --verify --out -) <(load model $flags --out -)
	done
	load model --save saved --pack
	pinstage inspect saved --json >result
	has_keys inspect-packed <result
	holds result '.format == "safetensors" and .packed.ratio < 0.7'
	cmp <(load saved --tensors --out -) <(load model --tensors --out -)
}

test_a_packed_file_is_refused_as_a_raw_array() {
	weights_model model w
	pinstage pack model small --device host
	refused 1 'is packed.*use --tensors' pinstage load small --shape 250,400 --dtype BF16 --device host
}

test_a_file_is_packed_in_place_or_into_a_folder() {
	weights_model model w
	cp model original
	mkdir folder
	pinstage pack model folder --device host
	pinstage pack model model --device host
	cmp model folder/model
	pinstage inspect model | tail -n 1 | grep -E '^1 packed file: .* ratio of 0\.6'
	pinstage unpack model model --device host
	cmp model original
}

test_a_folder_is_packed_with_all_that_it_holds() {
	model_folder
	pinstage pack llama/ small/ --device host --json >result
	holds result '.files == 2 and .copied_files == 3'
	cmp <(load small --verify --out -) <(load llama --out -)
	pinstage unpack small again --device host
	diff -r --exclude .git llama again
	[[ ! -e again/.git ]]

	pinstage pack llama llama/inside --device host
	diff -r small llama/inside
}

test_an_index_takes_its_shards_along() {
	model_folder
	mkdir small
	pinstage pack llama/model.safetensors.index.json small --device host --json >result
	holds result '.files == 2 and .copied_files == 1'
	cmp <(load small --out -) <(load llama --out -)
}

test_an_empty_folder_stays_itself_and_private_files_stay_private() {
	model_folder
	chmod 600 llama/model-00001-of-00002.safetensors
	mkdir -m 700 small
	(cd small && pinstage pack ../llama . --device host && [[ -f config.json ]])
	[[ $(stat -c %a small small/model-00001-of-00002.safetensors | xargs) == '700 600' ]]
	pinstage unpack small again --device host
	diff -r --exclude .git llama again
	[[ $(stat -c %a again/model-00001-of-00002.safetensors) == 600 ]]
	[[ -z $(find small -name '.*') ]]
}

test_the_data_of_a_distributed_checkpoint_is_copied() {
	mkdir run
	pytorch_views run/model.pt
	cp run/model.pt run/__0_0.distcp
	pinstage pack run small --device host --json >result
	holds result '.files == 1 and .copied_files == 1'
	cmp {run,small}/__0_0.distcp
}

test_a_cached_repository_gives_its_snapshot() {
	mkdir -p repo/{blobs,refs,snapshots/abc}
	weights_model repo/blobs/1234 w
	echo '{}' >repo/blobs/5678
	printf abc >repo/refs/main
	ln -s ../../blobs/1234 repo/snapshots/abc/model.safetensors
	ln -s ../../blobs/5678 repo/snapshots/abc/config.json
	pinstage pack repo small --device host
	[[ $(cd small && echo *) == 'config.json model.safetensors' && ! -L small/config.json ]]
	pinstage unpack small/model.safetensors - --device host | cmp - repo/blobs/1234
}

test_what_cannot_be_converted_leaves_nothing_behind() {
	model_folder
	mkdir taken empty && touch taken/mine
	refused 2 'needs a model' pinstage pack llama
	refused 2 'several files' pinstage pack llama -
	refused 2 '--pack needs --save' load llama --pack
	refused 1 'not an empty folder, as it holds mine' pinstage pack llama taken
	refused 1 'not an empty folder' pinstage pack llama data
	ln -s nowhere broken
	refused 1 'not an empty folder' pinstage pack llama broken/
	refused 1 'is empty' pinstage pack llama ''
	refused 1 'holds no safetensors' pinstage pack empty out
	refused 1 'holds no packed' pinstage unpack llama out
	refused 1 'is not packed' pinstage unpack llama/model-00001-of-00002.safetensors out
	gzip -c llama/model-00001-of-00002.safetensors >model.gz
	refused 1 'is compressed' pinstage pack model.gz out --device host
	refused 1 'data is not a safetensors' pinstage pack data out

	pinstage pack llama small --device host
	printf x | dd of=small/model-00002-of-00002.safetensors bs=1 seek=90000 conv=notrunc status=none
	refused 1 '00002-of-00002.*checksum' pinstage unpack small out --device host
	refused 1 'checksum' pinstage unpack small empty --device host
	rmdir empty
	truncate -s -1 llama/model-00002-of-00002.safetensors
	refused 1 '00002-of-00002' pinstage pack llama out --device host
	[[ $(echo taken/* out* .*pinstage*) == 'taken/mine out* .*pinstage*' ]]
}
