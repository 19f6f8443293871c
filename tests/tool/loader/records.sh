# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# Records of any length in pinstage batches and inspect. Sourced by tests/tool/run.

# Sample N has a text of N * N * 9000 bytes, so the first is empty and the last are over 1 MiB.
make_samples() {
	local n
	mkdir samples
	for n in {0..12}; do
		slice data "$n" $((n * n * 9000)) >"samples/$((100 + n)).txt"
		printf %s "$n" >"samples/$((100 + n)).cls"
	done
	(cd samples && tar -cf ../a.tar 10?.txt 10?.cls && tar --format=pax -cf ../b.tar 11*)
}

# The pair has sequences of 2, 0 and 3 tokens of 16 bits.
make_megatron() {
	printf aabbccddee >corpus.bin
	perl -e 'print pack "a9 Q< C Q<2 l<3 q<3 q<2", "MMIDIDX", 1, 8, 3, 2, 2, 0, 3, 0, 4, 4, 0, 3' \
		>corpus.idx
}

each_device_batches_take_shards_and_lists_of_files() {
	local source n
	make_samples
	printf '%s\n' samples/*.txt >list
	printf '\xef\xbb\xbf' >windows
	printf '%s\r\n' samples/*.txt '' >>windows
	for source in 'a.tar b.tar --member txt' '--files samples/*.txt' '--files-from list' \
		'--files-from windows' '--files-from -'; do
		# shellcheck disable=SC2086 # several words
		batches $source --batch 4 --seed 1 --verify --ids --out copy --json <list >lines 2>report
		for n in $(<lines); do cat "samples/$((100 + n)).txt"; done | cmp - copy
		holds report '.records == 13 and .bytes == 5850000 and .verified and .record_bytes == 0
			and .shortest_record_bytes == 0 and .longest_record_bytes == 1296000'
	done
	has_keys batches-records <report
}

each_device_batches_take_megatrons_files_by_any_of_their_names() {
	local name
	make_megatron
	for name in corpus corpus.bin corpus.idx; do
		[[ $(batches $name --batch 1 --verify --out - --quiet) == aabbccddee ]]
	done
	batches corpus --batch 2 | grep '^3 of 3 records of 0 B to 6 B, in order'
	batches corpus.bin --record 2 --batch 2 --json >report
	holds report '.records == 5'
}

test_inspect_describes_records() {
	make_samples
	make_megatron
	pinstage inspect a.tar b.tar --json >report
	holds report '.format == "tar" and .files == 2 and .records == 13 and .extensions ==
		[{name: "txt", members: 13, bytes: 5850000}, {name: "cls", members: 13, bytes: 16}]'
	has_keys inspect-tar <report
	pinstage inspect a.tar b.tar | grep -E '^ +13 +16 B  cls$'
	pinstage inspect a.tar b.tar --member cls | grep -x '13 records of 1 B to 2 B in 2 files, .*'
	pinstage inspect --files samples/*.cls --json | has_keys inspect-records
	pinstage inspect corpus --json >report
	holds report '.format == "megatron" and .records == 3 and .bytes == 10 and .dtype == "U16"'
	has_keys inspect-megatron <report
}

test_bad_records_are_refused_before_anything_is_written() {
	local run=(pinstage batches --device host --batch 2 --out copy)
	make_samples
	make_megatron
	head -c 100000 a.tar >cut.tar
	gzip -1 <a.tar >a.tgz
	refused 2 'a.tar is a tar archive.*--member' "${run[@]}" a.tar
	refused 2 '--record, --stride and --offset cannot' "${run[@]}" a.tar --member txt --record 1
	refused 2 '--member cannot go with --files' "${run[@]}" a.tar --member txt --files
	refused 2 'corpus.bin and corpus.idx are one data set' "${run[@]}" corpus.*
	refused 1 "record 0, with the key '100', has no member 'jpg'" "${run[@]}" a.tar --member jpg
	refused 1 "cut.tar: it is cut .* member '103.txt'" "${run[@]}" cut.tar --member txt
	refused 1 "cut.tar: it is cut" pinstage inspect a.tar cut.tar
	refused 1 'compressed with gzip' "${run[@]}" a.tgz --member txt
	printf 'a\0\r\0\n\0' >utf16
	refused 1 'line 1 of utf16 has a NUL.*UTF-8' "${run[@]}" --files-from utf16
	refused 1 'standard input lists no file' "${run[@]}" --files-from - <<<$'\r\n'
	refused 1 'records that vary in length' "${run[@]}" corpus --out copy.npy
	printf x >>corpus.bin
	refused 1 'corpus.idx: .* but .*corpus.bin has 11' "${run[@]}" corpus
	[[ ! -e copy && ! -e copy.npy ]]
}
