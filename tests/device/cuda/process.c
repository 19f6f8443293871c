/* SPDX-License-Identifier: MIT */
/* What the library tells of, and does to, CUDA work that is not its own. */
#include "support/cuda/driver.h"
#include "support/device/native.h"
#include "support/device/standin.h"
#include "support/harness/scope.h"

#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

static void finish_late(void *done)
{
	pause_a_while();
	*(atomic_bool *)done = true;
}

TEST(cuda_process, a_driver_that_nobody_has_initialised_stays_so)
{
	const struct standin_hooks *hooks = require_standin();
	uint64_t calls = hooks->calls();

	OK(pinstage_device_synchronize(NULL));
	CHECK_EQ(pinstage_is_pinned_cuda(&calls), 0);
	/* Calls are counted by name only once the driver has been initialised. */
	CHECK_EQ(hooks->calls(), calls + 2);
	CHECK_EQ(hooks->calls_of("cuDeviceGetCount"), 0);
}

TEST(cuda_process, all_active_gpus_are_waited_for_and_no_context_is_made)
{
	const struct standin_hooks *hooks = require_standin();
	atomic_bool done[2] = { false, false };

	require_cuda();
	OK(pinstage_device_synchronize(NULL));
	CHECK_EQ(hooks->calls_of("cuDevicePrimaryCtxRetain"), 0);
	for (int ordinal = 1; ordinal >= 0; ordinal--) {
		CUcontext context = cuda_retain_primary(ordinal);
		CUstream stream = cuda_make_stream(context);

		CHECK_EQ(hooks->synchronizations(0), 0);
		CU_IN(context, LaunchHostFunc(stream, finish_late, &done[ordinal]));
		OK(pinstage_device_synchronize(NULL));
		CHECK(done[ordinal]);
	}
	CHECK_EQ(hooks->synchronizations(1), 2);
}

TEST(cuda_process, work_on_any_stream_of_a_device_is_waited_for)
{
	require_cuda();
	CUstream stream = native()->make_stream(the_device()).native;

	for (int named = 0; named < 2; named++) {
		atomic_bool done = false;

		CU_HERE(LaunchHostFunc(stream, finish_late, &done));
		OK(pinstage_device_synchronize(named ? the_device() : NULL));
		CHECK(done);
	}
}

TEST(cuda_process, memory_counts_as_pinned_whoever_pinned_it)
{
	require_cuda();
	CUcontext context = cuda_retain_primary(0);
	uint8_t *plain = own_memory(MIB);
	CUdeviceptr managed;
	void *allocated;

	CHECK_EQ(pinstage_is_pinned_cuda(plain), 0);
	CHECK_EQ(pinstage_is_pinned_cuda(NULL), 0);
	CU_IN(context, MemHostRegister(plain, MIB, 0));
	CHECK_EQ(pinstage_is_pinned_cuda(plain + MIB - 1), 1);
	CU_IN(context, MemHostUnregister(plain));
	CHECK_EQ(pinstage_is_pinned_cuda(plain), 0);
	CU_IN(context, MemHostAlloc(&allocated, KIB, 0));
	CHECK_EQ(pinstage_is_pinned_cuda(allocated), 1);
	CU_IN(context, MemFreeHost(allocated));
	CU_IN(context, MemAllocManaged(&managed, KIB, CU_MEM_ATTACH_GLOBAL));
	CHECK_EQ(pinstage_is_pinned_cuda((void *)cuda_own_memory(context, managed)), 1);
	CHECK_EQ(pinstage_is_pinned_cuda(make_pinned(KIB)), 1);
}

TEST(cuda_process, a_child_of_fork_leaves_its_parents_driver_alone)
{
	require_cuda();
	const struct standin_hooks *hooks = standin();
	uint8_t *pinned = make_pinned(KIB);
	pid_t child = fork();
	int status;

	if (child == 0) {
		uint64_t calls = hooks ? hooks->calls() : 0;

		_exit(pinstage_device_synchronize(NULL) || pinstage_is_pinned_cuda(pinned) ||
		      pinstage_device_synchronize(the_device()) != -ECHILD ||
		      (hooks && hooks->calls() != calls));
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
}
