/* SPDX-License-Identifier: MIT */
/* A driver that fails, refuses or is slow, which only the stand-in does on request. */
#include "support/cuda/driver.h"
#include "support/device/native.h"
#include "support/device/standin.h"
#include "support/engine/setup.h"
#include "support/harness/scope.h"

#include <unistd.h>

#define SIZE (2 * MIB + 1)

static void fail_on_the_device(const struct setup *setup, bool saving, const char *function,
			       enum standin_failure failure)
{
	size_t scope = scope_open();
	struct job job = saving ? make_save(SIZE) : make_load(setup, SIZE);
	struct pinstage_transfer *transfer;

	note_case("%s, %s fails %s", saving ? "save" : "load", function,
		  failure == STANDIN_FAIL_ONCE ? "once" : "for good");
	standin()->fail(function, setup_maps(setup) ? 1 : 3, failure);
	transfer = (saving ? start_save : start_load)(setup, &job.extent, 1);
	FAILS(pinstage_transfer_wait(transfer, WAIT_LIMIT), EIO);
	MENTIONS(failure == STANDIN_FAIL_ONCE ? "CUDA_ERROR_UNKNOWN"
					      : "CUDA_ERROR_ILLEGAL_ADDRESS");
	CHECK_EQ(standin()->copies_in_flight(), 0);
	CHECK(standin()->recover());
	scope_close(scope);
}

static void fail_in_every_way(const struct setup *setup)
{
	for (int saving = 0; saving <= (setup->options.route == PINSTAGE_ROUTE_AUTO); saving++) {
		const char *copy = saving ? "cuMemcpyDtoHAsync" : "cuMemcpyHtoDAsync";

		fail_on_the_device(setup, saving, copy, STANDIN_FAIL_ONCE);
		fail_on_the_device(setup, saving, "cuEventRecord", STANDIN_FAIL_ONCE);
		fail_on_the_device(setup, saving, copy, STANDIN_FAIL_STICKY);
		fail_on_the_device(setup, saving, "cuEventQuery", STANDIN_FAIL_STICKY);
	}
	load_and_check(setup, SIZE);
}

TEST(cuda_errors, a_device_error_fails_the_transfer_with_the_drivers_code)
{
	require_standin();
	for_each_engine_and_route(SMALL_QUEUE, fail_in_every_way);
}

TEST(cuda_errors, a_full_device_is_reported_with_what_was_asked_and_what_is_free)
{
	struct pinstage_buffer *buffer;

	require_standin()->set_memory(10 * MIB);
	alloc_buffer(the_device(), 7 * MIB);
	FAILS(pinstage_buffer_alloc(the_device(), 4 * MIB, &buffer), ENOMEM);
	MENTIONS_NUMBER(4 * MIB);
	MENTIONS_NUMBER(3 * MIB);
	FAILS(pinstage_buffer_load(the_device(), "/dev/zero", &buffer), ENOMEM);
	alloc_buffer(the_device(), 3 * MIB);
}

TEST(cuda_errors, the_mapped_route_gives_way_where_the_driver_refuses_the_page_cache)
{
	struct pinstage_queue_options strict = SMALL_QUEUE;
	struct pinstage_transfer_info info;
	struct setup setup;
	struct job job;

	require_standin()->refuse_read_only(true);
	setup = make_setup(SMALL_QUEUE);
	setup.options.route = PINSTAGE_ROUTE_MAPPED;
	info = load_and_check(&setup, SIZE);
	CHECK_EQ(info.buffered_bytes, SIZE);
	CHECK_EQ(info.fallbacks, PINSTAGE_FALLBACK_MAPPED);

	strict.flags = PINSTAGE_QUEUE_STRICT;
	setup.queue = make_setup(strict).queue;
	job = make_load(&setup, SIZE);
	FAILS(try_load(&setup, &job.extent, 1), ENOTSUP);
}

/* Gives a load whose one copy has been queued, and cannot start. */
static struct pinstage_transfer *start_held_load(const struct setup *setup, const struct job *job)
{
	struct pinstage_transfer *transfer;

	standin()->hold_copies(true);
	transfer = start_load(setup, &job->extent, 1);
	EVENTUALLY(standin()->copies_in_flight() > 0);
	return transfer;
}

static struct setup make_mapped_setup(uint64_t file_flags)
{
	struct setup setup;

	require_standin();
	setup = make_setup(SMALL_QUEUE);
	setup.options.route = PINSTAGE_ROUTE_MAPPED;
	setup.file_flags = file_flags;
	return setup;
}

TEST(cuda_errors, a_mapping_that_shrinks_under_a_copy_is_an_error_and_no_stream_follows_it)
{
	struct setup setup = make_mapped_setup(0);
	struct side_stream side = native()->make_stream(the_device());
	struct job job = make_load(&setup, 512 * KIB);
	struct pinstage_transfer *transfer = start_held_load(&setup, &job);

	FAILS(pinstage_transfer_precede(transfer, side.stream, A_WHILE), ETIMEDOUT);
	CHECK_EQ(ftruncate(job.sample->fd, 5000), 0);
	standin()->hold_copies(false);
	FAILS(pinstage_transfer_precede(transfer, side.stream, WAIT_LIMIT), ENODATA);
	FAILS(pinstage_transfer_wait(transfer, 0), ENODATA);
	MENTIONS(job.sample->path);
}

static void precede_a_held_copy(const struct setup *setup)
{
	struct side_stream side = native()->make_stream(the_device());
	struct job job = make_load(setup, setup_maps(setup) ? 512 * KIB : 4 * KIB);
	struct pinstage_transfer *transfer = start_held_load(setup, &job);
	CUcontext context = cuda_context_of(the_device());

	OK(pinstage_transfer_precede(transfer, side.stream, WAIT_LIMIT));
	pinstage_transfer_cancel(transfer);
	FAILS(pinstage_transfer_wait(transfer, A_WHILE), ETIMEDOUT);
	CU(CtxPushCurrent(context));
	CHECK_EQ(cu.StreamQuery(side.native), CUDA_ERROR_NOT_READY);
	CU(CtxPopCurrent(&context));
	standin()->hold_copies(false);
	native()->finish(&side);
	CHECK_LOADED(job);
	finish(transfer);
}

TEST(cuda_errors, once_the_last_copy_is_queued_a_stream_can_wait_for_it_and_cancel_is_too_late)
{
	require_standin();
	for_each_engine(SMALL_QUEUE, precede_a_held_copy);
}

TEST(cuda_errors, a_stream_can_wait_for_a_queued_copy_from_the_mapping_of_an_immutable_file)
{
	struct setup setup = make_mapped_setup(PINSTAGE_FILE_IMMUTABLE);

	precede_a_held_copy(&setup);
}

static void cancel_with_held_copies(const struct setup *setup)
{
	struct job job = make_load(setup, SIZE);
	struct pinstage_transfer *transfer;

	if (setup_maps(setup))
		return;
	transfer = start_held_load(setup, &job);
	pinstage_transfer_cancel(transfer);
	FAILS(pinstage_transfer_wait(transfer, A_WHILE), ETIMEDOUT);
	standin()->hold_copies(false);
	FAILS(pinstage_transfer_wait(transfer, WAIT_LIMIT), ECANCELED);
	CHECK_EQ(standin()->copies_in_flight(), 0);
}

TEST(cuda_errors, a_cancelled_transfer_ends_only_when_its_copies_are_over)
{
	require_standin();
	for_each_engine_and_route(ONE_LANE, cancel_with_held_copies);
}
