/* SPDX-License-Identifier: MIT */
/* A context that a sticky error ends. */
#include "support/cuda/kernels.h"
#include "support/device/loss.h"
#include "support/device/standin.h"
#include "support/engine/setup.h"
#include "support/harness/scope.h"
#include "support/harness/usage.h"

static const char trap_ptx[] = ".version 6.3\n"
			       ".target sm_50\n"
			       ".address_size 64\n"
			       ".visible .entry trap_if(.param .u32 armed)\n"
			       "{\n"
			       "	.reg .u32 %value;\n"
			       "	.reg .pred %armed;\n"
			       "	ld.param.u32 %value, [armed];\n"
			       "	setp.ne.u32 %armed, %value, 0;\n"
			       "	@%armed trap;\n"
			       "	ret;\n"
			       "}\n";

static CUfunction trap_if;

/* The library never unmaps what the driver has not let go of. */
static void forget_what_stays_mapped(void)
{
	usage_count_mapping((size_t)usage_now().mapped_bytes, -1);
}

/* A host function blocks the stream, and those that are queued behind it are skipped. */
static void stall_the_standin(const struct side_stream *side)
{
	standin()->hold_copies(true);
	block_stream(side);
}

static const char *lose_the_standin(const struct side_stream *side)
{
	(void)side;
	standin()->lose();
	unblock_stream();
	return "CUDA_ERROR_ILLEGAL_ADDRESS (700); the context is lost";
}

static void lose_a_played_context(void)
{
	lose_the_device(&(struct loss){ native()->make_stream(the_device()), stall_the_standin,
					true, lose_the_standin });
}

TEST(cuda_lost, every_waiter_fails_with_the_drivers_code_and_all_is_released)
{
	require_standin();
	lose_a_played_context();
}

TEST(cuda_lost, memory_that_the_driver_then_fails_to_unregister_stays_mapped)
{
	require_standin()->fail_unregistering();
	lose_a_played_context();
	CHECK(usage_now().mapped_bytes > 0);
	forget_what_stays_mapped();
}

static void launch_trap(CUstream stream, unsigned armed)
{
	CU_HERE(LaunchKernel(trap_if, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){ &armed }, NULL));
}

static void set_the_trap(const struct side_stream *side)
{
	block_stream(side);
	launch_trap(side->native, 1);
}

static const char *spring_the_trap(const struct side_stream *side)
{
	const char *name;
	CUresult result;

	CU(CtxPushCurrent(cuda_context_of(side->device)));
	unblock_stream();
	result = cu.StreamSynchronize(side->native);
	cu.CtxPopCurrent(&(CUcontext){ NULL });
	CHECK(result != CUDA_SUCCESS);
	CU(GetErrorName(result, &name));
	return name;
}

/*
 * A suite of its own, to be left out under a tool that reports faults of the GPU. The module and
 * the stream cannot be destroyed afterwards, and go with the context.
 */
TEST(cuda_trap, a_kernel_that_traps_fails_every_waiter)
{
	struct side_stream side;
	struct pinstage_transfer *running;
	struct setup setup;
	CUmodule module;
	CUstream stream;
	struct job job;

	require_kernels();
	CU_HERE(ModuleLoadData(&module, trap_ptx));
	CU_HERE(ModuleGetFunction(&trap_if, module, "trap_if"));
	CU_HERE(StreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	/* A kernel's first launch can wait for the whole device, and so for a blocked stream. */
	launch_trap(stream, 0);
	CU_HERE(StreamSynchronize(stream));
	side = (struct side_stream){ .native = stream, .device = the_device() };
	OK(pinstage_stream_wrap_cuda(side.device, stream, &side.stream));
	own_stream(side.stream);

	setup = make_setup(SMALLEST_QUEUE);
	job = make_load(&setup, 8 * MIB);
	running = start_endless_load(&setup, &job);
	lose_the_device(&(struct loss){ side, set_the_trap, false, spring_the_trap });
	FAILS(pinstage_transfer_wait(running, WAIT_LIMIT), EIO);
	MENTIONS("the context is lost");
	scope_close(0);
	forget_what_stays_mapped();
}
