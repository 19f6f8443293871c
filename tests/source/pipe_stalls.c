/* SPDX-License-Identifier: MIT */
/* Pipes that stop in the middle of a piece, which is then cut there and taken up again. */
#include "support/engine/setup.h"
#include "support/files/pipe.h"
#include "support/harness/scope.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define ROW UINT64_C(40000)
#define ROWS UINT64_C(6)
#define PITCH (ROW + 24)
#define SIZE (ROWS * ROW)

/* Packed in the pipe, pitched and swapped in the buffer. */
static struct pinstage_extent swapped_box(const struct pipe *pipe, struct pinstage_buffer *buffer)
{
	struct pinstage_extent box = range(pipe->file, 0, buffer, 0, ROW);

	box.rows = ROWS;
	box.buffer_row_stride = PITCH;
	box.conversion = PINSTAGE_CONVERT_SWAP32;
	return box;
}

static uint8_t *as_in_the_buffer(const uint8_t *packed)
{
	uint8_t *pitched = make_filled(GUARD, ROWS * PITCH);

	for (uint64_t i = 0; i < SIZE; i++)
		pitched[i / ROW * PITCH + i % ROW] = packed[i ^ 3];
	return pitched;
}

static void load_in_fits(const struct setup *setup)
{
	const uint64_t stops[] = {
		4, 1001, ROW, ROW + 8, 2 * ROW + 2, 3 * ROW + 400, 5 * ROW, SIZE
	};
	const uint8_t *bytes = make_random(SIZE);
	struct pipe *pipe = make_pipe_to_load();
	struct pinstage_extent box = swapped_box(pipe, make_guarded_buffer(ROWS * PITCH));
	struct pinstage_transfer *transfer = start_load(setup, &box, 1);

	for (uint64_t i = 0, sent = 0; i < COUNT(stops); sent = stops[i++]) {
		note_case("stopped at %zu", (size_t)stops[i]);
		pipe_write(pipe, bytes + sent, stops[i] - sent);
		if (stops[i] % 4)
			FAILS(pinstage_transfer_wait(transfer, A_WHILE), ETIMEDOUT);
		else
			EVENTUALLY(transfer_info(transfer).done_bytes == stops[i]);
	}
	finish(transfer);
	CHECK_BUFFER(box.buffer, 0, as_in_the_buffer(bytes), ROWS * PITCH);
}

TEST(stalls, what_a_pipe_has_given_arrives_without_waiting_for_the_rest)
{
	for_each_engine(ONE_LANE, load_in_fits);
}

static void save_in_fits(const struct setup *setup)
{
	const uint8_t *bytes = make_random(SIZE);
	struct pipe *pipe = make_pipe_to_save();
	struct pinstage_extent box =
		swapped_box(pipe, make_buffer_holding(as_in_the_buffer(bytes), ROWS * PITCH));
	struct pinstage_transfer *transfer;

	CHECK_LE(0, fcntl(pipe->far_end, F_SETPIPE_SZ, 4096));
	transfer = start_save(setup, &box, 1);
	for (uint64_t taken = 0; taken < SIZE; taken += SIZE / 8) {
		EVENTUALLY(transfer_info(transfer).done_bytes >= (taken ? taken : 1));
		CHECK_BYTES(pipe_read(pipe, SIZE / 8), bytes + taken, SIZE / 8);
	}
	finish(transfer);
}

TEST(stalls, a_save_goes_on_exactly_where_a_full_pipe_stopped_it)
{
	for_each_engine(ONE_LANE, save_in_fits);
}

TEST(stalls, a_save_to_a_terminal_that_nobody_reads_can_be_cancelled)
{
	struct setup setup = make_setup(ONE_LANE);
	struct job job = make_save(MIB);
	struct pinstage_transfer *transfer;
	int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);

	if (master < 0)
		skip("needs a pseudo-terminal");
	CHECK_EQ(unlockpt(own_descriptor(master)), 0);
	job.extent.file = open_file(ptsname(master), PINSTAGE_FILE_WRITE);
	transfer = start_save(&setup, &job.extent, 1);
	EVENTUALLY(transfer_info(transfer).done_bytes > 0);
	pinstage_transfer_cancel(transfer);
	FAILS(pinstage_transfer_wait(transfer, WAIT_LIMIT), ECANCELED);
}
