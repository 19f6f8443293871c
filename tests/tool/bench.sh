# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# The form of the benchmark's report; never its figures. Sourced by tests/tool/run.

each_device_bench_reports_every_row_against_its_limit() {
	pinstage bench data --device "$device" --runs 1 --json >report
	# shellcheck disable=SC2016 # jq's variables
	holds report '(.rows | length) == 11 and .bytes == '"$SIZE"' and
		(.rows | map({(.name): .seconds}) | add) as $seconds |
		$seconds.link > 0 and $seconds."naive-cached" > 0 and $seconds."buffered-again" > 0 and
		all(.rows[]; .skipped or .share == null or
			(.share * .seconds / $seconds[.limit] | . > 0.999 and . < 1.001))'
	cmp data ../data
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
		and all(.rows[]; .name | test("buffered|direct") | not)'
}

test_bench_refuses_what_it_cannot_use() {
	: >empty
	refused 1 'empty is empty' pinstage bench empty --device host
	refused 1 'cannot open absent' pinstage bench absent --device host
	refused 2 "--rows: .*'fast'" pinstage bench --rows link,fast
	refused 2 'one FILE' pinstage bench data data
}
