# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# The form of the benchmark's report; never its figures. Sourced by tests/tool/run.

# PoCL leaks when it generates a kernel's code, and does not once that is in its cache. It makes
# a variant for each size. This fills the cache, so that the runs that count are checked for leaks.
cache_kernel() {
	[[ $device != opencl ]] || ASAN_OPTIONS=${ASAN_OPTIONS-}:detect_leaks=0 \
		pinstage bench --device opencl --size "$1" --runs 1 --rows kernel >/dev/null
}

each_device_bench_reports_every_row_against_its_limit() {
	cache_kernel "$SIZE"
	pinstage bench data --device "$device" --runs 1 --json >report
	# shellcheck disable=SC2016 # jq's variables
	holds report '(.rows | length) == 19 and .bytes == '"$SIZE"' and
		(.rows | map({(.name): .seconds}) | add) as $seconds |
		$seconds.link > 0 and $seconds."naive-cached" > 0 and $seconds."buffered-again" > 0 and
		all(.rows[]; .skipped or .share == null or
			(.share * .seconds / $seconds[.limit] | . > 0.999 and . < 1.001))'
	cmp data ../data
}

# rows_of SIZE LIST: a report whose rows are keyed by name. There is nowhere to make a file.
rows_of() {
	TMPDIR=absent pinstage bench --device "$device" --size "$1" --runs 1 --rows "$2" --json |
		jq 'INDEX(.rows[]; .name)' >report
}

each_device_bench_compares_regions_with_the_drivers_memory() {
	rows_of 3000001 pin,pin-copy,link-driver
	holds report 'keys == ["link", "link-driver", "pin", "pin-copy", "pin-driver"] and
		.pin.limit == "pin-driver" and .pin.release_seconds > 0 and ."pin-copy".share > 0'
	if [[ $device == cuda ]]; then
		holds report '.pin.share > 0 and ."link-driver".share > 0 and
			all(.pin, ."pin-driver"; .pinned_bytes >= 3000001)'
	else
		holds report '.pin.share == null and
			all(."pin-driver", ."link-driver"; .skipped | test("CUDA"))'
	fi
}

# The benchmark fails unless every byte is right.
each_device_bench_kernel_reads_a_region_of_any_length() {
	local size
	for size in 1 4096 3000015; do
		cache_kernel $size
		rows_of $size kernel
		case $device in
		host) holds report '.kernel.skipped | test("no kernels")' ;;
		opencl) holds report '.kernel.share > 0' ;;
		cuda) holds report '.kernel | .share > 0 or (.skipped | test("lacks cuModule"))' ;;
		esac
	done
}

each_device_bench_compares_a_pool_with_malloc_and_with_its_use() {
	rows_of 16m pool,pool-trace
	holds report 'keys == ["malloc", "pool", "pool-trace"] and
		(.pool.multiple * .malloc.nanoseconds / .pool.nanoseconds | . > 0.999 and . < 1.001)'
	holds report '."pool-trace" | .largest_bytes == 1048576 and
		.peak_used_bytes > 32 * 4096 and .peak_used_bytes < 32 * 1048576 and
		.held_over_used >= 1 and .miss_share > 0 and .miss_share <= 1 and
		(.held_over_used * .peak_used_bytes / .peak_held_bytes | . > 0.999 and . < 1.001)'
}

test_bench_gives_each_kind_of_row_its_units() {
	pinstage bench --device host --size 1m --runs 2 --rows pin,pool,pool-trace >stdout
	grep -qE '^pin-driver +skipped: .' stdout
	grep -qE '^pin +[0-9.]+ s +released in [0-9.]+ s' stdout
	grep -qE '^malloc +[0-9.]+ ns$' stdout
	grep -qE '^pool +[0-9.]+ ns +[0-9.]+ times the cost of malloc$' stdout
	grep -qE '^pool-trace +[0-9.]+ s +held [0-9.]+ of a peak use of .*B, [0-9.]+ of gets' stdout
}

test_bench_makes_and_removes_a_file_of_its_own() {
	mkdir scratch
	TMPDIR=scratch pinstage bench --device host --size 3m --runs 2 --rows mapped-cached >stdout
	grep -qE '^mapped-cached +[0-9.]+ GB/s +[0-9.]+ of the link +[0-9.]+ CPU s/GB$' stdout
	[[ $(grep -c GB/s stdout) == 2 ]]
	rmdir scratch
}

test_bench_skips_with_a_reason_what_it_cannot_measure() {
	pinstage bench data --device host --runs 1 --route mapped --json >report
	holds report '(.rows[] | select(.name == "mapped-cached") | .skipped | test("not open"))
		and all(.rows[]; .name | test("buffered|direct|pin|pool") | not)'
}

test_bench_refuses_what_it_cannot_use() {
	: >empty
	refused 1 'empty is empty' pinstage bench empty --device host
	refused 1 'cannot open absent' pinstage bench absent --device host
	refused 2 "--rows: .*'fast'" pinstage bench --rows link,fast
	refused 2 'one FILE' pinstage bench data data
}
