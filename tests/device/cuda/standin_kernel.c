/* SPDX-License-Identifier: MIT */
/* The stand-in's checks of the kernels that it runs. */
#include "support/cuda/fixture.h"
#include "support/device/standin.h"

#include <string.h>

/* Launches one entry of two rows, whose table is at the start of the fixture's device memory. */
static CUmodule launch(CUdeviceptr to, CUdeviceptr from, uint32_t length)
{
	const struct {
		uint64_t to, from, to_stride, from_stride;
		uint32_t length, rows;
		uint64_t position;
	} entry = { to, from, length, length, length, 2, 0 };
	CUfunction kernel;
	CUmodule module;

	CU(ModuleLoadData(&module, ".visible .entry pinstage_scatter(.param .u64 table)"));
	CU(ModuleGetFunction(&kernel, module, "pinstage_scatter"));
	CU(MemcpyHtoDAsync(fixture.device, memcpy(fixture.host, &entry, sizeof(entry)),
			   sizeof(entry), NULL));
	CU(LaunchKernel(kernel, 1, 1, 1, 256, 1, 1, 0, NULL,
			(void *[]){ &fixture.device, &fixture.device, &fixture.device }, NULL));
	return module;
}

static void run(CUdeviceptr to, CUdeviceptr from, uint32_t length)
{
	CUmodule module = launch(to, from, length);

	CU(CtxSynchronize());
	CU(ModuleUnload(module));
}

static void write_past_an_allocation(void)
{
	run(fixture.device + SIZE - 3, fixture.device, 2);
}

static void read_host_memory_that_is_not_mapped(void)
{
	run(fixture.device + KIB, (uintptr_t)fixture.host, 2);
}

static void write_read_only_memory(void)
{
	CUdeviceptr mapped;

	CU(MemHostRegister(fixture.host + SIZE, SIZE,
			   CU_MEMHOSTREGISTER_READ_ONLY | CU_MEMHOSTREGISTER_DEVICEMAP));
	CU(MemHostGetDevicePointer(&mapped, fixture.host + SIZE, 0));
	run(mapped, fixture.device, 2);
}

static void move_a_range_onto_itself(void)
{
	run(fixture.device + KIB + 3, fixture.device + KIB, 2);
}

static void move_nothing(void)
{
	run(fixture.device + KIB, fixture.device, 0);
}

static void unload_too_early(void)
{
	standin()->hold_copies(true);
	cu.ModuleUnload(launch(fixture.device + KIB, fixture.device, 2));
}

TEST(standin, each_mistake_with_the_kernel_aborts_with_its_own_message)
{
	require_standin();
	check_aborts(write_past_an_allocation, "out of bounds");
	check_aborts(read_host_memory_that_is_not_mapped, "out of bounds");
	check_aborts(write_read_only_memory, "registered read-only");
	check_aborts(move_a_range_onto_itself, "overlap");
	check_aborts(move_nothing, "rows of 0 bytes");
	check_aborts(unload_too_early, "with its kernel in flight");
}
