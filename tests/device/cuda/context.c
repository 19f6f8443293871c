/* SPDX-License-Identifier: MIT */
/* The caller's own CUDA contexts and streams. */
#include "support/cuda/driver.h"
#include "support/device/native.h"
#include "support/device/standin.h"
#include "support/engine/scatter.h"
#include "support/engine/setup.h"
#include "support/harness/scope.h"

#include <string.h>

#define SIZE (2 * MIB + 1)

static bool primary_is_active(void)
{
	unsigned flags;
	int active;

	CU(DevicePrimaryCtxGetState(0, &flags, &active));
	return active;
}

TEST(cuda_context, a_device_opened_by_name_is_the_primary_context_of_that_gpu)
{
	struct pinstage_device_info info;
	char model[256];
	size_t memory;

	require_cuda();
	info = device_info(the_device());
	CU(DeviceGetName(model, sizeof(model), 0));
	CU(DeviceTotalMem(&memory, 0));
	CHECK(strcmp(info.name, "cuda:0") == 0 && strcmp(info.model, model) == 0);
	CHECK_EQ(info.memory_bytes, memory);
	CHECK(cuda_context_of(the_device()) == cuda_retain_primary(0));
}

TEST(cuda_context, a_wrapped_primary_context_is_retained_and_any_other_is_left_to_itself)
{
	struct pinstage_device *device;
	struct setup setup;
	CUcontext primary;
	size_t scope = scope_open();

	require_cuda();
	primary = cuda_retain_primary(0);
	OK(pinstage_device_wrap_cuda(primary, &device));
	own_device(device);
	drop(primary);
	CHECK(primary_is_active());
	setup = make_setup_on(device, SMALL_QUEUE);
	round_trip(&setup, alloc_buffer(device, SIZE), make_sample(SIZE));
	scope_close(scope);
	CHECK(!primary_is_active());

	device = native()->make_foreign_device();
	CHECK(strcmp(device_info(device).name, "cuda:0") == 0);
	setup = make_setup_on(device, SMALL_QUEUE);
	round_trip(&setup, alloc_buffer(device, SIZE), make_sample(SIZE));
	CHECK(!primary_is_active());
	FAILS(pinstage_device_wrap_cuda(NULL, &device), EINVAL);
}

static CUcontext callers_context;

static void check_thread_is_as_found(void)
{
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
	CUcontext current;

	CU(CtxGetCurrent(&current));
	CHECK(current == callers_context);
	CU(ThreadExchangeStreamCaptureMode(&mode));
	CHECK_EQ(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

static void use_everything(const struct setup *base)
{
	struct side_stream side = native()->make_stream(the_device());
	struct setup setup = *base;
	struct job job = make_load(&setup, SIZE);
	struct pinstage_transfer *transfer;
	struct pinstage_buffer *buffer;
	CUdeviceptr pointer;

	check_thread_is_as_found();
	setup.options.after = side.stream;
	transfer = start_load(&setup, &job.extent, 1);
	OK(pinstage_transfer_precede(transfer, side.stream, WAIT_LIMIT));
	OK(pinstage_buffer_read(job.extent.buffer, 0, make_pinned(SIZE), SIZE, side.stream));
	native()->finish(&side);
	finish(transfer);
	check_thread_is_as_found();
	OK(pinstage_buffer_get_cuda(job.extent.buffer, &pointer));
	OK(pinstage_buffer_wrap_cuda(NULL, pointer, SIZE, &buffer));
	own_buffer(buffer);
	FAILS(pinstage_buffer_alloc(the_device(), device_info(the_device()).max_buffer_bytes + 1,
				    &buffer),
	      ENOMEM);
	check_thread_is_as_found();
}

TEST(cuda_context, the_callers_current_context_is_left_as_it_was_found)
{
	require_cuda();
	CUcontext contexts[] = { NULL, cuda_make_context() };

	for (size_t i = 0; i < COUNT(contexts); i++) {
		callers_context = contexts[i];
		CU(CtxSetCurrent(callers_context));
		for_each_engine_and_route(SMALL_QUEUE, use_everything);
		release_the_device();
		check_thread_is_as_found();
	}
	CU(CtxSetCurrent(NULL));
}

TEST(cuda_context, null_is_the_legacy_stream_and_a_stream_of_another_context_is_refused)
{
	struct side_stream legacy = { 0 };
	struct setup setup;
	struct job job;
	uint8_t *result;

	require_cuda();
	legacy.device = the_device();
	OK(pinstage_stream_wrap_cuda(the_device(), NULL, &legacy.stream));
	setup = make_setup(SMALL_QUEUE);
	setup.options.after = own_stream(legacy.stream);
	job = make_load(&setup, SIZE);
	result = make_pinned(SIZE);
	native()->fill(&legacy, job.extent.buffer, 0x11);
	OK(pinstage_transfer_precede(start_load(&setup, &job.extent, 1), legacy.stream,
				     WAIT_LIMIT));
	OK(pinstage_buffer_read(job.extent.buffer, 0, result, SIZE, legacy.stream));
	native()->finish(&legacy);
	CHECK_BYTES(result, job.bytes, SIZE);

	FAILS(pinstage_stream_wrap_cuda(the_device(), cuda_make_stream(cuda_make_context()),
					&legacy.stream),
	      EXDEV);
}

TEST(cuda_context, scattered_extents_reach_memory_of_another_context_without_a_kernel)
{
	struct pinstage_buffer *buffer;
	struct setup setup;

	require_cuda();
	setup = make_setup(SMALL_QUEUE);
	OK(pinstage_buffer_wrap_cuda(the_device(), cuda_make_memory(cuda_make_context(), MIB), MIB,
				     &buffer));
	own_buffer(buffer);
	for (int saving = 0; saving < 2; saving++) {
		struct scatter *scatter = make_scatter(&setup, saving, 200);

		scatter_add_file(scatter, MIB);
		scatter_add_store(scatter, store_of(buffer));
		scatter_fill(scatter, (struct mix){ .length = 100 });
		scatter_run(scatter);
	}
	CHECK(!standin() || !standin()->calls_of("cuLaunchKernel"));
}
