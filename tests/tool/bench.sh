# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# The form of the benchmark's report; never its figures. Sourced by tests/tool/run.

each_device_bench_reports_every_row_against_its_limit() {
	pinstage bench data --device "$device" --runs 1 --json >report
	# shellcheck disable=SC2016 # jq's variables
	holds report '(.rows | length) == 30 and .bytes == '"$SIZE"' and
		(.rows | map({(.name): .seconds}) | add) as $seconds |
		$seconds.link > 0 and $seconds."naive-cached" > 0 and $seconds."buffered-again" > 0 and
		all(.rows[]; .name | test("save|write|gather") | not) and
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
		rows_of $size kernel
		case $device in
		host) holds report '.kernel.skipped | test("no kernels")' ;;
		opencl) holds report '.kernel.share > 0' ;;
		cuda) holds report '.kernel | .share > 0 or (.skipped | test("lacks cu"))' ;;
		esac
	done
}

each_device_bench_compares_using_a_host_pointer_with_copying_it() {
	rows_of 3000015 use-host
	holds report 'keys == ["copy-host", "use-host"]'
	if [[ $device == host ]]; then
		holds report 'all(.[]; .skipped | test("no kernels"))'
	elif [[ $device == cuda ]] && jq -e 'all(.[]; .skipped // "" | test("lacks cu"))' report; then
		skip "the driver runs no kernels"
	else
		holds report '."use-host".limit == "copy-host" and all(.[]; .bytes == 3000015 and
			.create_seconds > 0 and .profiled_seconds > 0 and .read_seconds > 0 and
			.seconds > .create_seconds)'
	fi
}

# 129 cubed elements of F32 fit, and 130 cubed do not.
each_device_bench_compares_pitched_memory_and_an_image_with_linear() {
	pinstage bench data --device "$device" --size 8600000 --runs 2 --json \
		--rows volume-pitched,volume-image | jq .rows >report
	holds report 'map(.name) == ["volume-linear", "volume-pitched", "volume-image"] and
		.[1].row_pitch > 129 * 4 and all(.[] | select(.skipped | not);
			.shape == [129, 129, 129] and .bytes == 8586756 and .limit == "volume-linear"
			and (.gb_per_second * .seconds * 1e9 / .bytes | . > 0.999 and . < 1.001))'
	if [[ $device == host ]]; then
		holds report '.[2].skipped | test("image")'
	else
		holds report '.[2].format == "R FLOAT" and .[2].share > 0'
	fi
}

test_bench_takes_a_volume_that_needs_padding_or_the_one_given() {
	local bench=(pinstage bench data --device host --runs 1 --rows volume-pitched)
	"${bench[@]}" --size 8MiB >stdout
	grep -qE '^volume-pitched +[0-9.]+ GB/s +[0-9.]+ of linear +[0-9.]+ CPU s/GB$' stdout
	grep -qE '^ +128 x 128 x 127 F32, in pitched memory: rows of 508 B' stdout
	"${bench[@]}" --shape 30,40,50 --dtype U16 --slice 1:,:,5:-5 --swap --json >report
	holds report 'all(.rows[]; .shape == [29, 40, 40] and .bytes == 92800 and .swapped)'
	"${bench[@]}" --size 31 --json >report
	holds report 'all(.rows[]; .skipped | test("too little"))'
	refused 1 "--shape needs 10000000 bytes, and $SIZE of data" \
		"${bench[@]}" --shape 1000,10000 --dtype U8
	refused 2 '--slice leaves nothing' "${bench[@]}" --shape 10 --dtype U8 --slice 3:3
}

test_the_script_for_volumes_prints_every_case_or_those_named() {
	local volumes=(env SIDE=40 CUDA_DEVICE=host OPENCL_DEVICE=host "$here/../../tools/bench/volumes")
	"${volumes[@]}" pinstage volume 1 >stdout
	(($(stat -c %s volume) == 4 * 40 * 40 * 40))
	[[ $(grep -cE '^host/(cube|short|margin) +volume-pitched .* of linear' stdout) == 6 ]]
	grep -qE '^host/pointer +use-host +skipped: .' stdout
	"${volumes[@]}" pinstage volume 1 short >stdout
	[[ $(grep -o '^host/[a-z]*' stdout | sort -u) == host/short ]]
}

test_the_scripts_measure_another_device_on_opencl_only_if_it_is_named() {
	local volumes=(env -u OPENCL_DEVICE -u DEVICES SIDE=40 CUDA_DEVICE=host)
	local arguments=("$here/../../tools/bench/volumes" pinstage volume 1 short) status=0
	pinstage load /dev/null --device opencl >/dev/null 2>&1 || skip "needs an OpenCL device"
	"${volumes[@]}" "${arguments[@]}" >stdout 2>stderr || status=$?
	((status == 1))
	grep -q "OpenCL's device is not CUDA's" stderr
	[[ $(<stdout) != *GB/s* ]]
	"${volumes[@]}" OPENCL_DEVICE=opencl "${arguments[@]}" >stdout
	grep -qE '^opencl/short +volume-linear .* GB/s' stdout
}

test_the_scripts_check_opencl_whenever_they_measure_it() {
	local bench=$here/../../tools/bench run=(env -u OPENCL_DEVICE CUDA_DEVICE=host)
	local volumes=(SIDE=40 "$bench/volumes" pinstage volume 1 short)
	local batches=(RECORDS=2000 "$bench/batches" pinstage records 1 cached)
	pinstage load /dev/null --device opencl >/dev/null 2>&1 || skip "needs an OpenCL device"
	"${run[@]}" DEVICES=host "${volumes[@]}" >stdout 2>stderr || : # it does not take DEVICES
	grep -q "OpenCL's device is not CUDA's" stderr
	"${run[@]}" DEVICES='host opencl' "${batches[@]}" >stdout 2>stderr || :
	grep -q "OpenCL's device is not CUDA's" stderr
	"${run[@]}" DEVICES=host "${batches[@]}" >stdout
	grep -qE '^host/cached .* GB/s' stdout
}

test_a_script_that_is_stopped_shows_what_it_has_measured() {
	local status=0
	pinstage bench data --device host --rows disk --runs 1 --json >report
	[[ $(<report) != *skipped* ]] || skip "needs a disk with direct I/O"
	cat >stopping <<-'EOF'
		#!/bin/sh
		case $* in *--engine*) kill -TERM "$(cat pid)" ;; esac
		exec pinstage "$@"
	EOF
	chmod +x stopping
	(echo $BASHPID >pid && CUDA_DEVICE=host OPENCL_DEVICE=host \
		exec "$here/../../tools/bench/figures" ./stopping data 5 >stdout) || status=$?
	((status == 1))
	grep -q '^stopped early' stdout
	grep -qE '^first-load +[0-9]' stdout
	[[ $(<stdout) != *used-queue* ]]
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

# The benchmark fails unless the files that it writes are right.
each_device_bench_saves_beside_its_file_and_leaves_nothing() {
	mkdir disk
	mv data disk
	TMPDIR=absent pinstage bench disk/data --device "$device" --size 1000001 --runs 2 --json \
		--rows save-durable,save-reusable,gather-64,gather-4k | jq 'INDEX(.rows[]; .name)' >report
	holds report '."save-reusable".limit == "link-back" and ."save-reusable".share > 0 and
		."save-durable".limit == "disk-write" and ."save-durable".seconds > 0 and
		(."save-durable".share > 0 or (."disk-write".skipped | test("no direct"))) and
		."gather-64".operations == 15625 and ."gather-4k".operations == 244'
	[[ $(ls -A disk) == data ]]
	cmp disk/data ../data
}

each_device_bench_times_small_extents_and_taking_a_batch() {
	pinstage bench --device "$device" --size 1000001 --runs 1 --json \
		--rows disk-random,scatter-64,scatter-4k,take,take-put |
		jq 'INDEX(.rows[]; .name)' >report
	holds report '."scatter-64".bytes == 1000000 and ."scatter-4k".operations == 244 and
		(."disk-random" | .skipped or .operations == 244) and
		all(."scatter-64", ."scatter-4k";
			.operations_per_second * .seconds / .operations | . > 0.999 and . < 1.001) and
		all(.take, ."take-put"; .nanoseconds > 0 and .p99_nanoseconds >= .nanoseconds)'
	holds report "(.take.behind_stream | not) and
		.\"take-put\".behind_stream == (\"$device\" != \"host\")"
}

test_bench_skips_rows_that_need_more_than_its_size() {
	pinstage bench data --device host --size 63 --runs 1 --json \
		--rows disk-random,scatter-64,gather-4k,take >report
	holds report '(.rows | length) == 4 and all(.rows[]; .skipped)'
}

test_the_script_for_batches_prints_every_case_or_those_named() {
	local name script=(env RECORDS=2000 CUDA_DEVICE=host OPENCL_DEVICE=host DEVICES=host
		"$here/../../tools/bench/batches" pinstage records 1)
	"${script[@]}" >stdout
	(($(stat -c %s records) == 2000 * 4096))
	for name in cached immutable cold save-reusable save-durable; do
		grep -qE "^host/$name +[0-9.]+ GB/s +([0-9.]+|nan) of " stdout
	done
	grep -qE '^host/pinned +skipped: .' stdout
	grep -qE '^host/take-put +[0-9]+ ns' stdout
	[[ $(grep -oE 'for [0-9]+ records' stdout | xargs) == 'for 2000 records for 20020 records' ]]
	"${script[@]}" immutable >stdout
	[[ $(grep -o '^host/[a-z]*' stdout | xargs) == 'host/link host/immutable' ]]
}

test_bench_gives_each_kind_of_row_its_units() {
	pinstage bench --device host --size 1m --runs 2 --rows pin,pool,pool-trace,scatter-4k,take \
		>stdout
	grep -qE '^scatter-4k +[0-9.]+ GB/s +[0-9.]+ M/s +[0-9.]+ CPU s/GB$' stdout
	grep -qE '^take +[0-9]+ ns +mean [0-9]+ ns, 99th percentile [0-9]+ ns$' stdout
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
