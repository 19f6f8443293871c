# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# What pinstage batches delivers, in which order, and what it reports. Sourced by tests/tool/run.

batches() {
	pinstage batches --device "$device" "$@"
}

# numbered FIRST LAST: records of 8 bytes, each of which spells its number.
numbered() {
	seq -f %07.0f "$1" "$2"
}

# ids COUNT OPTION...: the batches of so many records.
ids() {
	numbered 0 $(($1 - 1)) >numbers
	batches numbers --record 8 --ids --quiet "${@:2}"
}

each_device_batches_hold_the_records_that_they_name() {
	local options
	numbered 0 999 >first
	numbered 1000 5002 >second
	for options in '' '--engine threads --pinned 64k --prefetch 1' '--route direct' \
		'--route mapped --immutable'; do
		# shellcheck disable=SC2086 # several words
		batches first second --record 8 --batch 500 --seed 1 $options --verify --ids \
			--out copy --json >lines 2>report
		xargs printf '%07d\n' <lines | cmp - copy
		sort copy | cmp - <(cat first second)
		holds report "(.device | startswith(\"$device\")) and .files == 2 and .verified
			and .records == 5003 and .batches == 11 and .bytes == 40024
			and (.routes | add) == .bytes"
	done
}

each_device_batches_report_their_route_and_keep_to_the_budget() {
	local route
	truncate -s 8M data
	for route in buffered direct mapped; do
		batches data --record 4k --batch 100 --seed 0 --route $route --pinned 1m --verify \
			--out copy --json >report
		holds report ".bytes == 8388608 and .records == 2048 and .total_records == 2048
			and .batches == 21 and .epoch_batches == 21 and .pinned_bytes <= 1048576
			and .seconds > 0 and .setup_seconds > 0 and .cpu_seconds > 0
			and (.records_per_second * .seconds / 2048 | . > 0.999 and . < 1.001)
			and (.limit | IN(\"consumer\", \"disk\", \"cpu\", \"link\"))
			and (.lane_seconds | keys) == [\"cpu\", \"disk\", \"link\"]
			and .peak_resident_bytes > 0 and .peak_mapped_bytes >= .routes.mapped
			and (.routes.$route == .bytes or (.fallbacks | index(\"$route\")))"
	done
}

test_batches_come_in_order_and_the_last_may_be_short() {
	[[ $(ids 10 --batch 4) == $'0 1 2 3\n4 5 6 7\n8 9' ]]
	[[ $(ids 3 --batch 1000 --epoch 5) == '0 1 2' ]]
}

test_batches_are_shuffled_by_seed_and_epoch_alone() {
	local options
	for options in '--seed 0' '--seed 1' '--seed 0 --epoch 1' '--seed 18446744073709551615' ''; do
		# shellcheck disable=SC2086 # several words
		ids 100 --batch 100 $options >>orders
		tail -n 1 orders | tr ' ' '\n' | sort -n | cmp - <(seq 0 99)
	done
	[[ $(sort -u orders | wc -l) == 5 ]]
	ids 100 --batch 7 --seed 0 --threads 1 | xargs | cmp - <(head -n 1 orders)
}

test_ranks_get_every_record_once_in_equally_many_batches() {
	local rank
	for rank in 0 1 2; do
		ids 97 --batch 4 --seed 9 --rank $rank --world 3 --verify >rank$rank
		[[ $(grep -c . rank$rank) == 9 ]]
	done
	paste -d '\n' rank? | xargs | cmp - <(ids 97 --batch 97 --seed 9)
}

test_an_epoch_that_ranks_cannot_share_is_refused_with_the_options_that_mend_it() {
	local last=(ids 4 --batch 1 --rank 2 --world 3)
	refused 1 '4 records .* 3 ranks .*; give --drop-last or --pad$' "${last[@]}"
	[[ $("${last[@]}" --drop-last) == 2 && $("${last[@]}" --pad --verify) == $'2\n1' ]]
	refused 2 '--drop-last cannot go with --pad' "${last[@]}" --drop-last --pad
}

test_batches_are_dealt_to_ranks_in_turn_and_the_rest_may_be_dropped() {
	local rank
	[[ $(ids 10 --batch 2 --rank 2 --world 3 --drop-last) == '4 5' ]]
	[[ $(ids 3 --batch 2 --rank 0 --world 1) == $'0 1\n2' ]]
	for rank in 0 1 2; do
		ids 100 --batch 4 --seed 9 --rank $rank --world 3 --drop-last >rank$rank
	done
	ids 100 --batch 4 --seed 9 >alone
	paste -d '\n' rank? | cmp - <(head -n 24 alone)
}

test_skipping_batches_gives_the_rest_of_the_same_order() {
	local skip
	ids 95 --batch 10 --seed 3 --epoch 2 >all
	for skip in 0 1 9 10; do
		ids 95 --batch 10 --seed 3 --epoch 2 --skip $skip --out copy --json >rest 2>report
		tail -n +$((skip + 1)) all | cmp - rest
		xargs -r printf '%07d\n' <rest | cmp - copy
		holds report ".batches == 10 - $skip and .bytes == $(wc -c <copy)"
	done
	holds report '.records == 0 and .records_per_second == 0'
	refused 1 '--skip 11 .* 10 batches' ids 95 --batch 10 --skip 11
}

test_batches_of_an_array_without_rows_are_none() {
	npy empty '<u2' False 0,4 </dev/null
	batches empty --batch 2 --seed 1 --verify --ids --out copy >lines 2>report
	[[ ! -s lines && -f copy && ! -s copy ]]
	grep -q '^loaded 0 batches' report
}

test_a_stride_gives_batches_of_windows_and_leaves_out_each_tail() {
	printf abcdefgh >first
	printf xy >short
	printf 01234 >second
	[[ $(batches first short second --record 3 --stride 2 --batch 2 --verify --out -) == \
		abccdeefg012234 ]]
	[[ $(batches first --record 2 --stride 5 --batch 9 --verify --out -) == abfg ]]
}

test_batches_of_records_of_any_size_are_verified() {
	batches data --record 2500001 --stride 999999 --batch 3 --seed 1 --verify --json >report
	holds report '.records == 7 and .verified'
}

test_batches_come_from_more_files_than_may_be_open() {
	numbered 0 2999 | split -l 10 -d -a 3 - part
	ulimit -n 64
	batches part* --record 8 --batch 64 --seed 1 --threads 2 --verify --out copy
	sort copy | cmp - <(numbered 0 2999)
}

# The first byte out shows that the first batch has been verified, and the pipe holds up the second.
# The loader has the old file open, and --verify finds the new one.
test_verifying_batches_finds_one_wrong_byte() {
	head -c 1M /dev/zero | tee first >second
	cp second changed
	printf x | dd of=changed bs=1 seek=54321 conv=notrunc status=none
	mkfifo pipe
	{ head -c 1 && mv changed second && cat; } <pipe >/dev/null &
	refused 1 'record 269 .* differs from second at offset 54321' \
		batches first second --record 4k --batch 256 --verify --out pipe
}

test_standard_output_holds_only_the_ids_or_the_bytes_of_batches() {
	local name
	numbered 0 2 >numbers
	batches numbers --record 8 --batch 2 --ids >stdout 2>stderr
	[[ $(cat stdout) == $'0 1\n2' ]]
	grep -q '^loaded 2 batches' stderr
	for name in - /dev/stdout; do
		batches numbers --record 8 --batch 2 --out $name --json 2>report | cmp - numbers
		holds report '.bytes == 24'
		refused 2 "--ids and --out $name" batches numbers --record 8 --batch 2 --ids --out $name
	done
}

test_batches_may_replace_their_own_file() {
	ids 1000 --batch 64 --seed 4 --out numbers >lines
	xargs printf '%07d\n' <lines | cmp - numbers
}

test_batches_that_cannot_all_be_written_leave_the_old_file() {
	local all=(batches data --record 1 --batch 100000 --out kept/copy)
	mkdir kept
	echo old >kept/copy
	{ "${all[@]}" --ids 2>stderr || echo $? >status; } | head -n 1 >/dev/null
	grep -q 'cannot write standard output: Broken pipe' stderr
	[[ $(cat status) == 1 ]]
	(
		ulimit -f 200
		refused 1 'cannot write kept/copy .*ulimit -f' "${all[@]}"
	)
	[[ $(cat kept/copy) == old && $(ls -A kept) == copy ]]
}

each_device_ctrl_c_ends_batches_and_leaves_the_old_output() {
	local status=0
	mkdir kept
	echo old >kept/copy
	mkfifo unread
	env --default-signal=INT pinstage batches data --device "$device" --record 1 --batch 100 \
		--ids --out kept/copy >unread 2>stderr &
	exec 3<unread
	read -ru 3
	kill -INT $!
	cat <&3 >/dev/null
	wait $! || status=$?
	((status == 130))
	[[ $(cat stderr) == 'pinstage: cancelled' && $(cat kept/copy) == old && $(ls -A kept) == copy ]]
}

test_the_summary_of_batches_has_the_counts_the_rates_and_the_limit() {
	truncate -s 8M data
	batches data --record 4k --batch 100 --seed 1 --skip 1 --verify >stdout
	grep -qE '^loaded 20 batches into host .* [0-9.]+ GB/s, verified$' stdout
	grep -qE '^1948 of 2048 records of 4.00 KiB, shuffled, [0-9.]+ (M )?records/s, limited by' stdout
	batches data --record 8M --batch 1 >stdout
	grep -qE '^1 of 1 records of 8.00 MiB, in order, [0-9]+ records/s' stdout
	batches data --record 4k --batch 100 --quiet >stdout 2>&1
	[[ ! -s stdout ]]
	batches data --record 4k --batch 100 --prefetch 5 --json >report
	holds report '.prefetch == 5'
}

test_progress_of_batches_is_drawn_on_a_terminal() {
	local slow='pinstage batches data --device host --record 4k --batch 256 --out - |
		{ head -c 1; sleep 0.3; cat; } >/dev/null'
	command -v script >/dev/null || skip "script(1) is not installed"
	truncate -s 8M data
	TERM=xterm SHELL=/bin/sh script -qec "$slow" /dev/null >terminal
	grep -qE 'loading \[#+-+\] +[0-9]+% of 8.00 MiB' terminal
}

each_device_npy_shards_give_batches_of_their_rows() {
	numbered 0 299 | npy first '<u2' False 100,3,4
	npy empty '<u2' False 0,3,4 </dev/null
	numbered 300 449 | npy second '<u2' False 50,3,4
	echo trailing >>first
	batches first empty second --batch 16 --seed 1 --verify --ids --out copy --json >lines 2>report
	xargs -n 1 <lines | awk '{ for (i = 0; i < 3; i++) printf "%07d\n", 3 * $1 + i }' | cmp - copy
	holds report '.records == 150 and .record_bytes == 24 and .dtype == "U16" and
		.record_shape == [3, 4] and .verified'
}

test_big_endian_npy_shards_give_batches_in_the_order_of_the_machine() {
	printf 0123456789abcdef | npy big '>u4' False 2,2
	[[ $(batches big big --batch 3 --verify --out -) == 32107654ba98fedc32107654ba98fedc ]]
}

test_batches_refuse_an_empty_file_by_name() {
	printf abcdefgh | npy letters '|u1' False 2,4
	: >nothing
	refused 1 'nothing is empty' batches nothing letters --record 4 --batch 2
}

test_windows_of_batches_run_over_the_array_of_a_npy_file() {
	printf abcdefgh | npy letters '|u1' False 2,4
	printf abcdefgh | npy line '|u1' False 8
	refused 1 'straddle' batches letters --record 3 --stride 2 --batch 2
	[[ $(batches line --record 3 --stride 2 --batch 2 --verify --out -) == abccdeefg ]]
	[[ $(batches line --record 4 --stride 3 --batch 2 --verify --out -) == abcddefg ]]
	batches letters --batch 2 | grep -x 'each record is 4 U8'
	batches data --record 1m --stride 1m --batch 2 --json >report
	holds report '.record_bytes == 1048576 and (has("dtype") or has("record_shape") | not)'
}

test_batches_refuse_npy_files_that_have_no_rows_in_common() {
	printf abcdefgh | npy letters '|u1' False 2,4
	printf abcdefgh | npy columns '|u1' True 2,4
	printf abcdefgh | npy pairs '|u1' False 4,2
	refused 1 'columns.*Fortran' batches columns --batch 1
	refused 1 'pairs' batches letters pairs --batch 1
	refused 1 'absent: No such file' batches absent --batch 1
	refused 2 'needs --record.* data is not a .npy' batches letters data --batch 1
}

test_batches_refuse_files_that_hold_no_whole_records() {
	refused 1 "data.* $SIZE.* 4096" batches data --record 4k --batch 1
	refused 1 'absent: No such file' batches absent --record 1 --batch 1
	refused 1 '/dev/fd/' batches <(echo piped) --record 1 --batch 1
}

test_wrong_usage_of_batches_names_the_option() {
	local wrong valid=(batches data --record 1 --batch 1)
	refused 2 'needs a FILE' batches --record 1 --batch 1
	refused 2 "cannot read '-'" batches - --record 1 --batch 1
	refused 2 'needs --record' batches data --batch 1
	refused 2 'needs --batch' batches data --record 1
	refused 2 '--rank needs --world' "${valid[@]}" --rank 0
	refused 2 '--world needs --rank' "${valid[@]}" --world 2
	refused 2 '--rank 3 is outside --world 3' "${valid[@]}" --rank 3 --world 3
	for wrong in record=0 batch=0 stride=0 world=0 prefetch=0 prefetch=4097 batch=1.5 rank=-1 \
		skip=-1 epoch=x seed=18446744073709551616; do
		refused 2 "--${wrong%=*} cannot be '${wrong#*=}'" "${valid[@]}" "--$wrong"
	done
}
