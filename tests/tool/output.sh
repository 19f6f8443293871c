# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# Where --out writes, and what it leaves when it cannot. Sourced by tests/tool/run.

test_the_output_may_be_the_input() {
	slice data 10 "$SIZE" >expected
	load data --offset 10 --out data
	cmp expected data
}

test_every_output_replaces_a_link_and_keeps_its_target() {
	local command
	small_model
	for command in 'load data --out' 'load model --tensors --out' 'load model --save' \
		'batches data --record 1m --stride 4m --batch 2 --out'; do
		echo blob >target
		ln -sf target link
		# shellcheck disable=SC2086 # several words
		pinstage $command link --device host
		[[ ! -L link && $(cat target) == blob ]]
		mv link expected
		ln -s target link
		# shellcheck disable=SC2086 # several words
		pinstage $command link --device host --follow-symlinks
		[[ -L link ]]
		cmp expected target
	done
}

test_a_followed_link_stays_and_its_target_keeps_its_mode() {
	mkdir deep
	install -m 640 /dev/null deep/target
	ln -s target deep/link
	ln -s deep/new dangling
	load data --out deep/link --follow-symlinks
	load data --out dangling --follow-symlinks
	cmp data deep/target
	cmp data deep/new
	[[ -L deep/link && -L dangling && $(stat -c %a deep/target) == 640 ]]
}

test_standard_output_is_written_from_its_position_and_results_move_aside() {
	local name
	for name in - /dev/stdout; do
		{
			echo before
			load data --out $name --json 2>report
			echo after
		} >copy
		cat <(echo before) data <(echo after) | cmp - copy
		holds report ".bytes == $SIZE"
	done
	cp data appended
	load data --out - >>appended
	cat data data | cmp - appended
}

test_a_fifo_is_written_as_it_is() {
	mkfifo fifo
	cmp data fifo &
	load data --out fifo
	wait $!
	[[ -p fifo ]]
}

test_a_failed_write_leaves_the_old_file_and_nothing_else() {
	echo old >copy
	(
		ulimit -f 1000
		refused 1 'cannot write copy at offset .*ulimit -f' load data --out copy
	)
	[[ $(cat copy) == old && $(find . -type f | wc -l) == 4 ]]
}

test_an_output_that_cannot_be_written_is_named() {
	refused 1 'nowhere/copy: No such file' load data --out nowhere/copy
	refused 1 'Is a directory' load data --out .
	refused 1 'cannot write /dev/full .*No space' load data --out /dev/full
}

test_a_reader_that_leaves_is_an_error() {
	{ load data --out - 2>stderr || echo $? >status; } | head -c 1 >/dev/null
	grep -q 'cannot write standard output.*Broken pipe' stderr
	[[ $(cat status) == 1 ]]
}

test_a_report_that_cannot_be_written_is_an_error() {
	load data --json >/dev/full 2>stderr && return 1
	grep -q 'cannot write standard output' stderr
}

test_an_open_descriptor_is_written_and_not_replaced() {
	echo before >log
	{
		load data --out /dev/fd/3
		echo after >&3
	} 3>>log
	cat <(echo before) data <(echo after) | cmp - log
}
