# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# Bad input and wrong usage. Sourced by tests/tool/run.

test_a_bad_path_is_named() {
	refused 1 'cannot open absent: No such file.*check the path' load data absent
	refused 1 'cannot open data/x: Not a directory' load data/x
	refused 1 'cannot open two\?lines' load $'two\nlines'
}

test_a_range_past_the_end_gives_the_size() {
	refused 1 "--offset 9000002 .*data.* $SIZE bytes" load data --offset 9000002
	refused 1 "--length $SIZE .*data.*at most 9000000" load data --offset 1 --length "$SIZE"
	refused 1 "ended after $SIZE bytes" load <(cat data) --length 10m
	refused 1 "ended after $SIZE bytes" load <(cat data) --offset 10m
}

test_an_absent_device_is_named() {
	refused 1 'cuda' pinstage load data --device cuda:99
	refused 1 'opencl' pinstage load data --device opencl:99
}

test_wrong_usage_names_the_option() {
	local wrong
	refused 2 'no command' pinstage
	refused 2 "'lode' is not a command" pinstage lode data
	refused 2 'needs a PATH' pinstage load
	refused 2 '--verif is not an option' load data --verif
	refused 2 '--length needs a value' load data --length
	refused 2 '--json takes no value' load data --json=yes
	refused 2 "--device: 'tpu'" pinstage load data --device tpu
	refused 2 '--route .*auto, buffered, direct, mapped' load data --route fast
	refused 2 '--threads .*1 to 256' load data --threads 0
	refused 2 '--pinned .*at least 64' load data --pinned 4k
	refused 2 'one PATH' pinstage doctor data data
	refused 2 '--verify is not an option' pinstage doctor --verify
	refused 2 "--device: 'tpu'" pinstage doctor --device tpu
	for wrong in -1 1.5 4x 4kk 0x10 1e3 .5k 1.2.3 8E 99999999999999999999; do
		refused 2 "--offset cannot be '$wrong'" load data --offset "$wrong"
	done
}

test_sizes_take_binary_and_decimal_units() {
	local pair
	for pair in 4096=4096 4k=4096 4K=4096 1.5MiB=1572864 2mib=2097152 8MB=8000000 7B=7 0.5k=512; do
		load data --length="${pair%=*}" --json >report
		holds report ".bytes == ${pair#*=}"
	done
}

test_a_path_may_look_like_an_option() {
	mv data ./--json
	pinstage load --device host --out copy -- --json
	cmp ./--json copy
}

test_every_command_has_help_with_examples() {
	local command
	for command in '' load inspect pack unpack batches bench doctor; do
		pinstage ${command:+"$command"} --help >stdout
		grep -q '^Examples:' stdout
	done
}

test_the_version_names_the_back_ends_that_were_built() {
	local version back_ends='opencl host'
	version=$(sed -n 's/.*PINSTAGE_VERSION "\(.*\)"/\1/p' "$here/../../include/pinstage/common.h")
	[[ $(<"$build/flags") != *-DPS_HAVE_CUDA* ]] || back_ends="cuda $back_ends"
	pinstage --version | diff <(printf 'pinstage %s\nback ends: %s\n' "$version" "$back_ends") -
}
