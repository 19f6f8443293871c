/* SPDX-License-Identifier: MIT */
/*
 * Blocks that are put behind work on a device. While the stream is blocked these pools have no idle
 * region to release, which on CUDA would wait for it.
 */
#include "support/device/native.h"
#include "support/device/opencl.h"
#include "support/device/standin.h"
#include "support/files/sample.h"
#include "support/memory/pool.h"

#ifdef PS_HAVE_CUDA
#include "support/cuda/driver.h"
#endif

#include <pinstage/cuda.h>
#include <string.h>
#include <sys/mman.h>

#define SIZE MIB

/* A block of random bytes, on its way into a buffer. */
struct upload {
	struct pinstage_pool *pool;
	struct side_stream side;
	struct pinstage_buffer *buffer;
	const uint8_t *bytes;
	uint8_t *block;
};

static struct upload make_upload(uint64_t budget)
{
	struct upload upload = { .side = native()->make_stream(the_device()) };

	upload.pool = make_pool(budget, 0);
	upload.buffer = make_guarded_buffer(SIZE);
	upload.bytes = make_random(SIZE);
	upload.block = memcpy(get_block(upload.pool, SIZE), upload.bytes, SIZE);
	return upload;
}

static void start_on_blocked_stream(const struct upload *upload)
{
	block_stream(&upload->side);
	OK(pinstage_buffer_write(upload->buffer, 0, upload->block, SIZE, upload->side.stream));
}

/* The block has been put, and is all of the budget that is not out. */
static void check_lent_only_once_uploaded(const struct upload *upload)
{
	struct pinstage_pool *pool = upload->pool;
	struct waiter *waiter;

	FAILS(try_get_block(pool, SIZE, 0), ETIMEDOUT);
	FAILS(try_get_block(pool, 1, A_WHILE), ETIMEDOUT);
	FAILS(pinstage_pool_put(pool, upload->block, NULL), EINVAL);
	FAILS(pinstage_pool_put(pool, upload->block, upload->side.stream), EINVAL);
	CHECK_EQ(pool_info(pool).pending_bytes, SIZE);
	waiter = start_waiter(pool, SIZE, PINSTAGE_FOREVER);
	CHECK(still_waits(waiter));

	unblock_stream();
	CHECK(end_waiter(waiter, 0) == upload->block);
	memset(upload->block, 0, SIZE);
	CHECK_EQ(pool_info(pool).pending_bytes, 0);
	native()->finish(&upload->side);
	CHECK_BUFFER(upload->buffer, 0, upload->bytes, SIZE);
	put_block(pool, upload->block);
}

TEST(pool_pending, a_block_behind_a_stream_waits_for_that_stream_and_holds_up_no_other)
{
	struct upload upload = make_upload(2 * SIZE);
	struct side_stream other_side = native()->make_stream(the_device());
	uint8_t *other = get_block(upload.pool, SIZE);
	struct waiter *waiter = start_waiter(upload.pool, SIZE, PINSTAGE_FOREVER);

	start_on_blocked_stream(&upload);
	OK(pinstage_pool_put(upload.pool, upload.block, upload.side.stream));
	OK(pinstage_pool_put(upload.pool, other, other_side.stream));
	CHECK(end_waiter(waiter, 0) == other);
	check_lent_only_once_uploaded(&upload);
	put_block(upload.pool, other);
}

TEST(pool_pending, a_block_whose_work_is_complete_is_there_for_a_get_or_a_trim_at_once)
{
	struct upload upload = make_upload(4 * SIZE);
	struct pinstage_pool *pool = upload.pool;
	struct pinstage_stream *brief = native()->make_stream(the_device()).stream;
	void *block;

	OK(pinstage_pool_put(pool, upload.block, upload.side.stream));
	native()->finish(&upload.side);
	note_case("work that comes after the put does not count");
	block_stream(&upload.side);
	CHECK(get_block(pool, SIZE) == upload.block);
	unblock_stream();

	OK(pinstage_pool_put(pool, upload.block, upload.side.stream));
	native()->finish(&upload.side);
	OK(pinstage_pool_trim(pool, 0));
	CHECK_EQ(pool_info(pool).held_bytes, 0);

	note_case("the stream is released meanwhile");
	OK(pinstage_pool_put(pool, get_block(pool, 4 * SIZE), brief));
	drop(brief);
	OK(pinstage_pool_get(pool, 4 * SIZE, WAIT_LIMIT, &block));
	put_block(pool, block);
}

#ifdef PS_HAVE_CUDA
static void put_behind_a_cuda_event(bool record_again)
{
	struct upload upload = make_upload(SIZE);
	CUcontext context = cuda_context_of(the_device());
	CUstream idle = cuda_make_stream(context);
	CUevent event;

	note_case(record_again ? "recorded again" : "destroyed");
	CU_IN(context, EventCreate(&event, CU_EVENT_DISABLE_TIMING));
	start_on_blocked_stream(&upload);
	CU_IN(context, EventRecord(event, upload.side.native));
	OK(pinstage_pool_put_cuda(upload.pool, upload.block, event));
	FAILS(pinstage_pool_put_cuda(upload.pool, upload.block, event), EINVAL);
	if (record_again)
		CU_IN(context, EventRecord(event, idle));
	else
		CU_IN(context, EventDestroy(event));
	check_lent_only_once_uploaded(&upload);
	if (record_again)
		CU_IN(context, EventDestroy(event));
}

TEST(pool_pending, a_cuda_event_counts_as_it_was_even_if_destroyed_or_recorded_again)
{
	require_cuda();
	put_behind_a_cuda_event(false);
	put_behind_a_cuda_event(true);
}

/* No stream is blocked, so that the test runs under compute-sanitizer too. */
TEST(pool_pending, a_block_comes_back_from_behind_a_cuda_event)
{
	struct upload upload;
	CUcontext context;
	CUevent event;
	void *block;

	require_cuda();
	upload = make_upload(SIZE);
	context = cuda_context_of(the_device());
	CU_IN(context, EventCreate(&event, CU_EVENT_DISABLE_TIMING));
	OK(pinstage_buffer_write(upload.buffer, 0, upload.block, SIZE, upload.side.stream));
	CU_IN(context, EventRecord(event, upload.side.native));
	OK(pinstage_pool_put_cuda(upload.pool, upload.block, event));
	CU_IN(context, EventDestroy(event));
	OK(pinstage_pool_get(upload.pool, SIZE, WAIT_LIMIT, &block));
	CHECK(block == upload.block);
	memset(block, 0, SIZE);
	native()->finish(&upload.side);
	CHECK_BUFFER(upload.buffer, 0, upload.bytes, SIZE);
	put_block(upload.pool, block);
}
#endif

TEST(pool_pending, an_opencl_event_is_retained_and_its_queue_flushed)
{
	struct upload upload;
	cl_event event;

	require_backend(PINSTAGE_BACKEND_OPENCL);
	upload = make_upload(SIZE);
	start_on_blocked_stream(&upload);
	CL(clEnqueueMarkerWithWaitList(upload.side.native, 0, NULL, &event));
	OK(pinstage_pool_put_opencl(upload.pool, upload.block, event));
	FAILS(pinstage_pool_put_opencl(upload.pool, upload.block, event), EINVAL);
	CL(clReleaseEvent(event));
	check_lent_only_once_uploaded(&upload);
}

static void fail_behind_an_opencl_event(const struct upload *upload)
{
	struct waiter *waiter;
	cl_context context;
	cl_event event;

	OK(pinstage_device_get_opencl(the_device(), &context, NULL));
	event = clCreateUserEvent(context, NULL);
	CHECK(event);
	OK(pinstage_pool_put_opencl(upload->pool, upload->block, event));
	waiter = start_waiter(upload->pool, SIZE, PINSTAGE_FOREVER);
	CL(clSetUserEventStatus(event, CL_OUT_OF_RESOURCES));
	CL(clReleaseEvent(event));
	end_waiter(waiter, EIO);
}

static void fail_behind_a_cuda_stream(const struct upload *upload)
{
	start_on_blocked_stream(upload);
	OK(pinstage_pool_put(upload->pool, upload->block, upload->side.stream));
	standin()->fail("cuEventQuery", 1, STANDIN_FAIL_STICKY);
	unblock_stream();
	FAILS(try_get_block(upload->pool, SIZE, PINSTAGE_FOREVER), EIO);
	CHECK(standin()->recover());
}

TEST(pool_pending, a_block_behind_failed_work_is_never_lent_again_and_nobody_waits_for_it)
{
	struct upload upload;
	uint8_t *other;

	if (!on_backend(PINSTAGE_BACKEND_OPENCL) && !standin())
		skip("needs work that fails: on OpenCL or the stand-in");
	upload = make_upload(2 * SIZE);
	other = get_block(upload.pool, SIZE);
	(standin() ? fail_behind_a_cuda_stream : fail_behind_an_opencl_event)(&upload);
	FAILS(try_get_block(upload.pool, SIZE, PINSTAGE_FOREVER), EIO);
	FAILS(pinstage_pool_put(upload.pool, upload.block, NULL), EINVAL);

	put_block(upload.pool, other);
	CHECK(get_block(upload.pool, SIZE) == other);
	FAILS(try_get_block(upload.pool, 1, WAIT_LIMIT), EIO);
	put_block(upload.pool, other);

	note_case("it outlives the pool");
	drop(upload.pool);
	CHECK_BYTES(upload.block, upload.bytes, SIZE);
	CHECK_EQ(munmap(upload.block, SIZE), 0);
}

TEST(pool_pending, after_a_put_that_the_driver_fails_the_block_is_still_the_callers)
{
	const char *const functions[] = { "cuEventCreate", "cuEventRecord" };
	const struct standin_hooks *hooks = require_standin();

	for (size_t i = 0; i < COUNT(functions); i++) {
		struct upload upload = make_upload(SIZE);

		note_case("%s", functions[i]);
		hooks->fail(functions[i], 1, STANDIN_FAIL_ONCE);
		FAILS(pinstage_pool_put(upload.pool, upload.block, upload.side.stream), EIO);
		CHECK(hooks->recover());
		CHECK_EQ(pool_info(upload.pool).pending_bytes, 0);
		FAILS(try_get_block(upload.pool, 1, 0), ETIMEDOUT);
		start_on_blocked_stream(&upload);
		OK(pinstage_pool_put(upload.pool, upload.block, upload.side.stream));
		check_lent_only_once_uploaded(&upload);
	}
}

static atomic_bool stream_was_unblocked;

static void *unblock_in_a_while(void *unused)
{
	usleep(A_WHILE / 1000);
	stream_was_unblocked = true;
	unblock_stream();
	return unused;
}

static void end_the_pool_while_blocked(bool release_first)
{
	struct upload upload = make_upload(SIZE);
	pthread_t opener;

	note_case(release_first ? "by the last put" : "by the release");
	start_on_blocked_stream(&upload);
	if (release_first)
		drop(upload.pool);
	stream_was_unblocked = false;
	CHECK_EQ(pthread_create(&opener, NULL, unblock_in_a_while, NULL), 0);
	OK(pinstage_pool_put(upload.pool, upload.block, upload.side.stream));
	if (!release_first)
		drop(upload.pool);
	CHECK(stream_was_unblocked);
	CHECK_EQ(pthread_join(opener, NULL), 0);
	native()->finish(&upload.side);
	CHECK_BUFFER(upload.buffer, 0, upload.bytes, SIZE);
}

TEST(pool_pending, the_end_of_a_pool_waits_for_the_work_that_blocks_are_behind)
{
	if (on_real_gpu())
		skip("releases memory under running work, which a GPU's driver waits for anyway");
	end_the_pool_while_blocked(false);
	end_the_pool_while_blocked(true);
}
