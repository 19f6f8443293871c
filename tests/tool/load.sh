# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# What pinstage load reads and reports. Sourced by tests/tool/run.

each_device_every_engine_and_route_gives_the_file_back() {
	local engine route
	for engine in uring threads; do
		for route in buffered direct mapped; do
			load data --engine $engine --route $route --immutable --verify --out copy --json >report
			cmp data copy
			holds report "(.device | startswith(\"$device\")) and .bytes == $SIZE and .verified
				and (.routes | add) == $SIZE and .seconds > 0 and .setup_seconds > 0
				and .cpu_seconds > 0 and .pinned_bytes <= 268435456
				and (.engine == \"$engine\" or (.fallbacks | index(\"uring\")))
				and (.routes.$route == $SIZE or (.fallbacks | index(\"$route\")))"
		done
	done
}

each_device_files_and_pipes_come_out_in_the_order_given() {
	: >empty
	echo small >small
	load small <(cat data) empty data - <(:) small --out - --quiet < <(echo piped) >copy
	cat small data data <(echo piped) small | cmp - copy
}

each_device_a_range_applies_to_files_and_pipes_alike() {
	load data <(cat data) --offset 82 --length 4.5MiB --out copy
	cat <(slice data 82 4718592) <(slice data 82 4718592) | cmp - copy
	load <(cat data) --offset 4k --verify --out copy
	slice data 4096 "$SIZE" | cmp - copy
}

each_device_a_file_too_large_is_refused_with_both_sizes() {
	truncate -s 1T huge || skip "TMPDIR cannot hold a sparse file of 1 TiB"
	refused 1 'huge: 1.00 TiB .* [0-9.]+ [GM]iB .*parts' load huge
	load huge --offset 1023g --length 1m --out copy
	head -c 1M /dev/zero | cmp - copy
}

test_a_small_budget_is_kept() {
	load data --pinned 64k --threads 8 --verify --out copy --json >report
	holds report ".pinned_bytes <= 65536 and .bytes == $SIZE"
}

test_an_empty_range_loads() {
	load data --offset "$SIZE" --verify --out copy --json >report
	holds report '.bytes == 0 and (.routes | add) == 0'
	[[ -f copy && ! -s copy ]]
}

test_a_file_on_standard_input_is_taken_from_its_position() {
	{
		dd bs=100 count=1 of=/dev/null status=none
		load - --verify --out copy
	} <data
	slice data 100 "$SIZE" | cmp - copy
}

test_a_file_of_proc_is_not_taken_for_empty() {
	load /proc/version --verify --out copy
	cmp <(cat /proc/version) copy
	load /proc/version --out copy
	cmp <(cat /proc/version) copy
}

test_more_files_than_may_be_open_load() {
	split -n 300 -d -a 3 data part
	ulimit -n 64
	load part* --threads 2 --verify --out copy
	cmp data copy
}

# change_after_opening OFFSET: for a load of "data pause". The FIFO opens once data has; the load
# has the old file, and --verify finds a new one that differs in one byte.
change_after_opening() {
	rm -f pause
	mkfifo pause
	cp data changed
	slice data "$1" 1 | tr '\000-\377' '\001-\377\000' |
		dd of=changed bs=1 seek="$1" conv=notrunc status=none
	{ mv changed data && head -c 32k data; } >pause &
}

test_verify_finds_one_wrong_byte() {
	change_after_opening 7654321
	refused 1 'differs from data at offset 7654321' load data pause --verify --out copy
	[[ ! -e copy ]]
}

test_the_summary_has_the_size_the_device_and_a_rate() {
	load data --verify >stdout
	grep -qE '^loaded 8.58 MiB into host .* [0-9.]+ GB/s, verified$' stdout
	load data --quiet >stdout 2>&1
	[[ ! -s stdout ]]
}

test_progress_is_drawn_on_a_terminal_only() {
	local slow='{ head -c 5M data; sleep 1; cat data; } | pinstage load - --device host --length 8m'
	command -v script >/dev/null || skip "script(1) is not installed"
	TERM=xterm SHELL=/bin/sh script -qec "$slow" /dev/null >terminal
	grep -qE 'loading \[#+-+\] +[0-9]+% of 8.00 MiB +[0-9.]+ GB/s +[0-9]+ s left' terminal
	TERM=xterm sh -c "$slow" >piped 2>&1
	[[ $(grep -c loading piped || true) == 0 ]]
}

each_device_ctrl_c_cancels_and_leaves_the_old_output() {
	local status=0
	mkfifo stalled
	mkdir kept
	echo old >kept/copy
	env --default-signal=INT pinstage load stalled --device "$device" --out kept/copy 2>stderr &
	exec 3>stalled
	cat data >&3
	[[ $(readlink /proc/$!/fd/*) == *"$(pwd -P)/kept/"* ]]
	kill -INT $!
	wait $! || status=$?
	((status == 130))
	[[ $(cat stderr) == 'pinstage: cancelled' && $(cat kept/copy) == old && $(ls -A kept) == copy ]]
}

test_a_fifo_whose_writer_leaves_at_once_can_be_verified() {
	local cpu
	cpu=$(sed -n 's/^Cpus_allowed_list:[^0-9]*\([0-9]*\).*/\1/p' /proc/self/status)
	taskset -pc "$cpu" $BASHPID
	mkfifo fifo
	echo brief >fifo &
	# On one CPU and at a lower priority, the writer is done as soon as the FIFO has been opened.
	timeout 30 nice -n 19 pinstage load fifo --device host --verify --out copy
	[[ $(cat copy) == brief ]]
}

test_the_peak_of_memory_leaves_out_the_program_that_started_it() {
	local ballast
	load data --json >alone
	printf -v ballast '%*s' $((256 << 20)) ''
	load data --json >beside
	holds beside ".peak_resident_bytes |
		. > $SIZE and . < $(jq .peak_resident_bytes alone) + ${#ballast} / 2"
}
