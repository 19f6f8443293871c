# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# What scripts rely on: the options in options.list and the JSON keys in keys.list. A line there is
# a promise for good. Sourced by tests/tool/run.

# listed FILE NAME: the lines under each "[NAME...]" heading that has the name.
listed() {
	awk -v name="$2" '
		/^#/ || !NF { next }
		/^\[/ { heading = ""; in_heading = 1 }
		in_heading { in_heading = !sub(/\]$/, ""); sub(/^\[/, ""); heading = heading " " $0; next }
		index(heading " ", " " name " ") { $1 = $1; print }' "$here/$1" | sort
}

commands() {
	pinstage --help | sed -n '/^Examples:/q; s/^  \([a-z][a-z-]*\) .*/\1/p'
}

# option_kind COMMAND OPTION: from what it says to a wrong value. Nothing, if it is no option.
option_kind() {
	local answer
	answer=$(pinstage "$1" "$2=?" --help 2>&1) || true
	case $answer in
	*'is not an option'*) ;;
	*'takes no value'*) echo "$2 flag" ;;
	*'give whole bytes'*) echo "$2 size" ;;
	*'give a number from '*) echo "$2 number ${answer##* from }" ;;
	*'use one of '*) echo "$2 choice ${answer##* one of }" | tr -d , ;;
	Usage:*) echo "$2 text" ;;
	*) echo "$2 $answer" ;;
	esac
}

test_the_commands_are_those_listed() {
	commands | sort | diff <(listed options.list pinstage) -
}

# Each command is tried with every name in the sources' tables, so none can hide from the help.
test_each_command_takes_just_the_listed_options() {
	local command option
	[[ $(<"$build/flags") != *-fsanitize* ]] || skip "too slow with sanitizers"
	grep -rhoP '\{\s*(\.name = )?"\K[a-z0-9-]+(?=",\s*\.)' "$here/../../tools/pinstage" |
		sed 's/^/--/' | sort -u >names
	for command in $(commands); do
		while read -r option; do
			option_kind "$command" "$option"
		done <names | sort | diff <(listed options.list "$command") -
	done
}

test_the_help_names_each_listed_option() {
	local command option
	for command in $(commands); do
		pinstage "$command" --help | sed '/^Examples:/,/^$/d' >usage
		listed options.list "$command" | while read -r option _; do
			grep -qE -- "$option([ ,]|$)" usage
		done
	done
}

# Prints "PATH TYPE" for every value. jq cannot tell 1.0 from 1, so such numbers become 0.5 first.
json_keys() {
	perl -pe 's/"(?:\\.|[^"\\])*"(*SKIP)(*F)|-?\d+[.e][-+\de]*/0.5/g' | jq -r '
		del(.metadata[]?) | paths as $path | getpath($path) as $value |
		($path | map(if type == "number" then "[]" else "." + . end) | add |
			sub("^.totals.dtypes.[^.]+"; ".totals.dtypes.*")) + " " +
		($value | if type == "number" and . == floor then "integer" else type end)' | sort -u
}

# has_keys NAME [--all]: the JSON on standard input has just the keys listed under the name.
has_keys() {
	json_keys >keys
	listed keys.list "$1" | awk -v name="$1" -v all="${2-}" -f "$here/keys.awk" - keys
}

each_device_load_has_the_listed_keys() {
	load data --length 4k --json | has_keys load
	load data --shape 8,8 --dtype U8 --json | has_keys load-linear
	load data --shape 8,8 --dtype U8 --cast F16 --json | has_keys load-cast
	load data --shape 8,8 --dtype U8 --into pitched --json | has_keys load-pitched
	[[ $device == host ]] || load data --shape 8,8 --dtype U8 --into image --json | has_keys load-image
}

test_tensors_and_batches_have_the_listed_keys() {
	small_model
	slice data 0 64 | npy records.npy '<f4' False 4,4
	load model --tensors --json | has_keys load-tensors
	load model --cast F16 --json | has_keys load-tensors-cast
	pinstage inspect model --json | has_keys inspect --all
	gguf_tensor $'\xff' 0 0 1 | gguf misnamed 1 0
	pinstage inspect misnamed --json | has_keys inspect-not-utf8 --all
	pinstage batches data --device host --record 4k --stride 1m --batch 2 --json | has_keys batches
	pinstage batches records.npy --device host --batch 2 --json | has_keys batches-npy
}

# rows_have_keys DEVICE ROW...
rows_have_keys() {
	local IFS=, name row
	pinstage bench data --device "$1" --size 256k --runs 1 --rows "${*:2}" --json >report
	jq '.rows[] = {}' report | has_keys bench
	perl -ne 'print "$2 $1\n" while /(\{"name": "([^"]*)"[^{}]*\})/g' report >rows
	(($(wc -l <rows) >= $# - 1))
	while IFS=' ' read -r name row; do
		[[ $row != *'"skipped"'* ]] || name=skipped
		has_keys "row:$name" <<<"$row"
	done <rows
}

test_bench_has_the_listed_rows_and_keys() {
	local rows
	mapfile -t rows < <(grep -oP 'row:\K(?!skipped)[a-z0-9-]+' "$here/keys.list" | sort -u)
	rows_have_keys host "${rows[@]}"
}

test_bench_has_the_listed_keys_in_rows_that_need_a_driver() {
	pinstage load /dev/null --device opencl || skip "there is no OpenCL device"
	rows_have_keys opencl volume-image use-host
}

test_doctor_has_the_listed_keys() {
	pinstage doctor --device host --json | has_keys doctor
	[[ -x $build/tests/tool/know-all ]] || skip "make test-programs has not been run"
	"$build/tests/tool/know-all" doctor data --device host --json | has_keys doctor --all
}
