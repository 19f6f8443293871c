/* SPDX-License-Identifier: MIT */
/* Streams of green contexts. */
#include "support/cuda/driver.h"
#include "support/device/native.h"
#include "support/device/standin.h"
#include "support/loader/fixture.h"
#include "support/memory/pool.h"

#define SIZE (MIB + 77)

TEST(cuda_green, a_driver_of_cuda_12_0_loads_and_takes_ordinary_streams)
{
	struct setup setup;

	require_standin()->play_cuda_12_0();
	setup = make_setup(SMALL_QUEUE);
	setup.options.after = native()->make_stream(the_device()).stream;
	load_and_check(&setup, SIZE);
	CHECK_EQ(standin()->calls_of("cuStreamGetGreenCtx"), 0);
}

#if CUDA_VERSION >= 12050

static struct {
#define X(name, version) PFN_cu##name##_v##version name;
	STANDIN_GREEN_FUNCTIONS(X)
#undef X
} driver;

struct green {
	CUgreenCtx handle;
	CUcontext context;
	CUstream native;
	struct pinstage_stream *stream;
};

static void *look_up_or_skip(const char *name, int version)
{
	void *function = NULL;

	if (cu.GetProcAddress(name, &function, version, CU_GET_PROC_ADDRESS_DEFAULT, NULL) ||
	    !function)
		skip("needs a driver with green contexts");
	return function;
}

static void destroy_green(void *handle)
{
	CHECK_EQ(driver.GreenCtxDestroy(handle), CUDA_SUCCESS);
}

static struct green make_green(int ordinal)
{
	CUdevResource all, part;
	CUdevResourceDesc description;
	struct green green = { 0 };
	unsigned groups = 1;
	CUdevice device;

	require_cuda();
#define X(name, version) \
	driver.name = (PFN_cu##name##_v##version)look_up_or_skip("cu" #name, version);
	STANDIN_GREEN_FUNCTIONS(X)
#undef X
	the_device();
	CU(DeviceGet(&device, ordinal));
	if (driver.DeviceGetDevResource(device, &all, CU_DEV_RESOURCE_TYPE_SM) ||
	    driver.DevSmResourceSplitByCount(&part, &groups, &all, NULL, 0, 8) ||
	    driver.DevResourceGenerateDesc(&description, &part, 1) ||
	    driver.GreenCtxCreate(&green.handle, description, device, CU_GREEN_CTX_DEFAULT_STREAM))
		skip("needs a GPU that can be divided into green contexts");
	own(green.handle, destroy_green);
	CHECK_EQ(driver.CtxFromGreenCtx(&green.context, green.handle), CUDA_SUCCESS);
	return green;
}

static void destroy_stream(void *object)
{
	struct green *green = object;

	CU_IN(green->context, StreamDestroy(green->native));
}

/* The driver has two ways to make such a stream. */
static struct green *wrap_green_stream(bool by_handle)
{
	struct green *green = own_memory(sizeof(*green));

	*green = make_green(0);
	if (by_handle) {
		CHECK_EQ(driver.GreenCtxStreamCreate(&green->native, green->handle,
						     CU_STREAM_NON_BLOCKING, 0),
			 CUDA_SUCCESS);
		own(green, destroy_stream);
	} else {
		green->native = cuda_make_stream(green->context);
	}
	OK(pinstage_stream_wrap_cuda(the_device(), green->native, &green->stream));
	own_stream(green->stream);
	return green;
}

/* Makes the stream wait for an ordinary one that is blocked. */
static void hold_back(const struct green *green, const struct side_stream *side)
{
	CUevent event;

	block_stream(side);
	CU_HERE(EventCreate(&event, CU_EVENT_DISABLE_TIMING));
	CU_HERE(EventRecord(event, side->native));
	CU_IN(green->context, StreamWaitEvent(green->native, event, 0));
	CU_HERE(EventDestroy(event));
}

static void order_a_load(bool by_handle)
{
	struct green *green = wrap_green_stream(by_handle);
	struct side_stream side = native()->make_stream(the_device());
	struct setup setup = make_setup(SMALL_QUEUE);
	struct job job = make_load(&setup, SIZE);
	struct pinstage_buffer *copy = make_guarded_buffer(SIZE);
	uint8_t *early = make_pinned(SIZE), *result = make_pinned(SIZE);
	struct pinstage_transfer *transfer;

	load_and_check(&setup, SIZE);
	hold_back(green, &side);
	OK(pinstage_buffer_write(job.extent.buffer, 0, early, SIZE, green->stream));
	setup.options.after = green->stream;
	transfer = start_load(&setup, &job.extent, 1);
	FAILS(pinstage_transfer_wait(transfer, A_WHILE), ETIMEDOUT);
	unblock_stream();
	OK(pinstage_transfer_precede(transfer, green->stream, WAIT_LIMIT));
	OK(pinstage_buffer_copy(copy, job.extent.buffer, &SIZED(pinstage_box, .width = SIZE),
				green->stream));
	OK(pinstage_buffer_read(copy, 0, result, SIZE, green->stream));
	CU_IN(green->context, StreamSynchronize(green->native));
	CHECK_BYTES(result, job.bytes, SIZE);
	finish(transfer);
}

TEST(cuda_green, transfers_and_copies_are_ordered_against_its_stream)
{
	order_a_load(false);
	order_a_load(true);
}

TEST(cuda_green, a_block_waits_for_its_stream_and_the_pool_outlives_the_context)
{
	struct side_stream side = native()->make_stream(the_device());
	struct pinstage_pool *pool = make_pool(MIB, 0);
	size_t scope = scope_open();
	struct green *green = wrap_green_stream(true);
	uint8_t *block = get_block(pool, MIB);

	hold_back(green, &side);
	OK(pinstage_pool_put(pool, block, green->stream));
	FAILS(try_get_block(pool, MIB, A_WHILE), ETIMEDOUT);
	unblock_stream();
	OK(pinstage_device_synchronize(NULL));
	CU_IN(green->context, StreamQuery(green->native));
	scope_close(scope);
	EVENTUALLY(pool_info(pool).pending_bytes == 0);
}

TEST(cuda_green, batches_go_back_behind_green_and_ordinary_streams_in_turn)
{
	struct pinstage_stream *streams[] = { wrap_green_stream(true)->stream,
					      native()->make_stream(the_device()).stream };
	struct setup setup = make_setup(SMALL_QUEUE);
	struct pinstage_field field = make_field(KIB, 32);
	struct loader_fixture fixture =
		make_loader_fixture(&setup, &field, 1, LOADER(.batch_size = 1));

	for (uint64_t i = 0; i < 24; i++) {
		struct pinstage_batch *batch = take(&fixture);

		check_batch(&fixture, batch, 0, i);
		OK(pinstage_batch_put(batch, streams[i % 3 == 0]));
	}
}

TEST(cuda_green, its_stream_is_refused_on_any_context_but_its_own_primary)
{
	struct pinstage_stream *stream;
	CUstream native_stream = cuda_make_stream(make_green(0).context);

	FAILS(pinstage_stream_wrap_cuda(native()->make_foreign_device(), native_stream, &stream),
	      EXDEV);
	if (standin())
		FAILS(pinstage_stream_wrap_cuda(open_device("cuda:1"), native_stream, &stream),
		      EXDEV);
}

#endif
