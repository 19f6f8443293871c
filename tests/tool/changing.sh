# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# Files that are written while the command has them open. Sourced by tests/tool/run.

# grow_and_load_tensors FILE OPTION...: the file grows after it is opened, and before it is loaded.
# The command opens the FIFO of --out after its inputs, and waits there to open that of --save.
grow_and_load_tensors() {
	rm -f first second
	mkfifo first second
	{ exec 3<first && echo more >>"$1" && cat second >/dev/null && cat <&3 >copy; } &
	load "$@" --out first --save second
}

# grow_and_load OPTION...: "data" grows while --verify copies the FIFO that follows it.
grow_and_load() {
	rm -f pause
	mkfifo pause
	{ exec 3>pause && echo more >>data; } &
	load data pause --verify --out copy "$@"
}

test_a_file_that_is_written_during_a_load_is_refused_unless_it_is_growing() {
	refused 1 'data has been written since .* give --growing' grow_and_load
	[[ ! -e copy ]]
	cp data expected
	grow_and_load --growing
	cmp expected copy
	refused 2 '--immutable cannot go with --growing' load data --immutable --growing
}

test_a_tensor_file_that_is_written_during_a_load_is_refused_unless_it_is_growing() {
	printf abcd | npy t.npy '|u1' False 4
	refused 1 't.npy has been written since .* give --growing' grow_and_load_tensors t.npy
	wait $!
	grow_and_load_tensors t.npy --growing
	wait $!
	[[ $(cat copy) == abcd ]]
}

# The first byte out shows that the loader is made, and the pipe holds up the later batches.
grow_and_take_batches() {
	rm -f pipe
	mkfifo pipe
	{ dd bs=1 count=1 status=none && echo more >>data && cat; } <pipe >copy &
	batches data --record 4k --batch 256 --prefetch 1 --out pipe "$@"
}

test_a_file_that_is_written_during_an_epoch_is_refused_unless_it_is_growing() {
	truncate -s 8M data
	refused 1 'data has been written since .* give --growing' grow_and_take_batches
	wait $!
	grow_and_take_batches --growing
	wait $!
	slice data 0 8388608 | cmp - copy
}
