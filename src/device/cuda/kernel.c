/* SPDX-License-Identifier: MIT */
#include "device/cuda/kernel.h"

#include "base/embed.h"
#include "device/cuda/context.h"

#define THREADS 256

PS_EMBED(ps_scatter_ptx, "src/device/cuda/scatter.ptx");

static void unload(struct pinstage_device *device)
{
	PS_CUDA_TRY(device, ModuleUnload, device->kernel.program);
}

static int load(struct pinstage_device *device)
{
	CUfunction function = NULL;
	CUmodule module = NULL;
	int err = PS_CUDA(device, ModuleLoadData, &module, ps_scatter_ptx);

	if (err)
		return err;
	device->kernel.program = module;
	err = PS_CUDA(device, ModuleGetFunction, &function, module, "pinstage_scatter");
	if (err)
		unload(device);
	else
		device->kernel.function = function;
	return err;
}

static int run(struct pinstage_device *device, const struct ps_launch *launch, void *stream)
{
	CUdeviceptr table = launch->table + launch->table_offset;
	void *parameters[] = { &table };

	return PS_CUDA(device, LaunchKernel, device->kernel.function, launch->count, launch->slices,
		       1, THREADS, 1, 1, 0, stream, parameters, NULL);
}

const struct ps_kernel_ops ps_cuda_kernel = {
	.load_waits = true,
	.load = load,
	.unload = unload,
	.run = run,
};
