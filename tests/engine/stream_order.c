/* SPDX-License-Identifier: MIT */
/* Transfers before and after the work on the caller's streams. */
#include "support/device/native.h"
#include "support/engine/setup.h"
#include "support/files/pipe.h"
#include "support/harness/scope.h"

#include <string.h>

#define SIZE (2 * MIB + 1)
#define FILL 0x11

/* Submits a transfer behind a fill of its buffer that lasts until the stream is unblocked. */
static struct pinstage_transfer *start_parked(const struct setup *base,
					      const struct side_stream *side, const struct job *job,
					      bool saving)
{
	struct setup setup = *base;
	struct pinstage_transfer *transfer;

	setup.options.after = side->stream;
	block_stream(side);
	native()->fill(side, job->extent.buffer, FILL);
	transfer = (saving ? start_save : start_load)(&setup, &job->extent, 1);
	FAILS(pinstage_transfer_wait(transfer, A_WHILE), ETIMEDOUT);
	CHECK_EQ(transfer_info(transfer).done_bytes, 0);
	return transfer;
}

static void load_after_a_slow_fill(const struct setup *setup)
{
	struct side_stream side = native()->make_stream(the_device());
	struct job job = make_load(setup, SIZE);
	struct pinstage_transfer *transfer = start_parked(setup, &side, &job, false);

	unblock_stream();
	finish(transfer);
	native()->finish(&side);
	CHECK_LOADED(job);
}

TEST(ordering, a_load_overwrites_a_slow_fill_that_was_queued_before_it)
{
	for_each_engine_and_route(SMALL_QUEUE, load_after_a_slow_fill);
}

static void save_after_a_slow_fill(const struct setup *setup)
{
	struct side_stream side = native()->make_stream(the_device());
	struct job job = make_save(SIZE);
	struct pinstage_transfer *transfer = start_parked(setup, &side, &job, true);

	CHECK_EQ(sample_size_now(job.sample), 0);
	unblock_stream();
	finish(transfer);
	CHECK_SAMPLE(job.sample, 0, make_filled(FILL, SIZE), SIZE);
}

TEST(ordering, a_save_writes_a_slow_fill_that_was_queued_before_it)
{
	for_each_engine(SMALL_QUEUE, save_after_a_slow_fill);
}

static void overtake_and_cancel_a_parked_load(const struct setup *setup)
{
	struct side_stream side = native()->make_stream(the_device());
	struct job job = make_load(setup, SIZE), load = make_load(setup, SIZE),
		   save = make_save(SIZE);
	struct pinstage_transfer *parked = start_parked(setup, &side, &job, false);

	/* Unregistering a mapping waits for running work, and so for the blocked stream. */
	if (!setup_maps(setup))
		finish(start_load(setup, &load.extent, 1));
	finish(start_save(setup, &save.extent, 1));
	FAILS(pinstage_transfer_precede(parked, side.stream, 0), ETIMEDOUT);
	pinstage_transfer_cancel(parked);
	FAILS(pinstage_transfer_wait(parked, WAIT_LIMIT), ECANCELED);
	drop(parked);

	unblock_stream();
	native()->finish(&side);
	CHECK_SAVED(save);
	if (!setup_maps(setup))
		CHECK_LOADED(load);
	CHECK_FILLED(job.extent.buffer, 0, FILL, SIZE);
}

TEST(ordering, a_parked_transfer_holds_up_nobody_and_is_cancelled_without_its_stream)
{
	for_each_engine_and_route(ONE_LANE, overtake_and_cancel_a_parked_load);
}

TEST(ordering, work_that_is_queued_after_the_submission_is_not_waited_for)
{
	struct side_stream side = native()->make_stream(the_device());
	struct setup setup = make_setup(ONE_LANE);
	struct pipe *pipe = make_pipe_to_load();
	struct pinstage_extent extent = range(pipe->file, 0, make_guarded_buffer(5), 0, 5);
	struct pinstage_transfer *transfer;

	setup.options.after = side.stream;
	transfer = start_load(&setup, &extent, 1);
	block_stream(&side);
	pipe_write(pipe, "bytes", 5);
	finish(transfer);
	unblock_stream();
	CHECK_BUFFER(extent.buffer, 0, "bytes", 5);
}

static void work_after_transfers(const struct setup *setup)
{
	struct side_stream side = native()->make_stream(the_device());
	struct job load = make_load(setup, SIZE), save = make_save(SIZE);
	struct pinstage_transfer *transfer;
	uint8_t *result = make_pinned(SIZE);

	transfer = start_load(setup, &load.extent, 1);
	for (int round = 0; round < 2; round++) {
		note_case(round ? "once it has ended" : "while it runs");
		OK(pinstage_transfer_precede(transfer, side.stream, round ? 0 : WAIT_LIMIT));
		OK(pinstage_buffer_read(load.extent.buffer, 0, result, SIZE, side.stream));
		native()->finish(&side);
		CHECK_BYTES(result, load.bytes, SIZE);
		memset(result, 0, SIZE);
		finish(transfer);
	}

	note_case("the source of a save is overwritten");
	transfer = start_save(setup, &save.extent, 1);
	OK(pinstage_transfer_precede(transfer, side.stream, WAIT_LIMIT));
	native()->fill(&side, save.extent.buffer, FILL);
	finish(transfer);
	native()->finish(&side);
	CHECK_SAVED(save);
}

TEST(ordering, work_on_a_stream_that_a_transfer_precedes_comes_after_its_copies)
{
	for_each_engine_and_route(SMALL_QUEUE, work_after_transfers);
}

TEST(ordering, a_stream_is_left_alone_if_the_transfer_is_late_or_has_failed)
{
	struct side_stream side = native()->make_stream(the_device());
	struct setup setup = make_setup(SMALL_QUEUE);
	struct pipe *pipe = make_pipe_to_load();
	struct pinstage_extent extent = range(pipe->file, 0, make_guarded_buffer(5), 0, 5);
	struct pinstage_buffer *other = make_guarded_buffer(5);
	struct pinstage_transfer *transfer = start_load(&setup, &extent, 1);

	FAILS(pinstage_transfer_precede(transfer, side.stream, A_WHILE), ETIMEDOUT);
	native()->fill(&side, other, FILL);
	native()->finish(&side);
	CHECK_FILLED(other, 0, FILL, 5);

	pipe_hang_up(pipe);
	FAILS(pinstage_transfer_precede(transfer, side.stream, WAIT_LIMIT), ENODATA);
	FAILS(pinstage_transfer_wait(transfer, 0), ENODATA);
	native()->finish(&side);
}
