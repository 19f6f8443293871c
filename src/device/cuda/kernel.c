/* SPDX-License-Identifier: MIT */
#include "device/cuda/kernel.h"

#include "device/cuda/context.h"
#include "device/kernels/embed.h"

#define THREADS 256

PS_EMBED(ps_scatter_ptx, "src/device/cuda/ptx/scatter.ptx");
PS_EMBED(ps_cast_ptx, "src/device/cuda/ptx/cast.ptx");
PS_EMBED(ps_measure_ptx, "src/device/cuda/ptx/measure.ptx");
PS_EMBED(ps_pack_ptx, "src/device/cuda/ptx/pack.ptx");
PS_EMBED(ps_unpack_ptx, "src/device/cuda/ptx/unpack.ptx");

/* Each kernel is a module of its own, so that the driver compiles only those that are used. */
static const struct {
	const char *name;
	const char *ptx;
} modules[PS_KERNELS] = {
	[PS_KERNEL_SCATTER] = { "pinstage_scatter", ps_scatter_ptx },
	[PS_KERNEL_CAST] = { "pinstage_cast", ps_cast_ptx },
	[PS_KERNEL_MEASURE] = { "pinstage_measure", ps_measure_ptx },
	[PS_KERNEL_PACK] = { "pinstage_pack", ps_pack_ptx },
	[PS_KERNEL_UNPACK] = { "pinstage_unpack", ps_unpack_ptx },
};

static void unload(struct pinstage_device *device, const struct ps_kernel *kernel)
{
	PS_CUDA_TRY(device, ModuleUnload, kernel->program);
}

static int load(struct pinstage_device *device, enum ps_kernel_id id)
{
	struct ps_kernel *kernel = &device->kernels[id];
	CUfunction function = NULL;
	CUmodule module = NULL;
	int err = PS_CUDA(device, ModuleLoadData, &module, modules[id].ptx);

	if (err)
		return err;
	kernel->program = module;
	err = PS_CUDA(device, ModuleGetFunction, &function, module, modules[id].name);
	if (err)
		unload(device, kernel);
	else
		kernel->function = function;
	return err;
}

static int run(struct pinstage_device *device, const struct ps_launch *launch, void *stream)
{
	CUdeviceptr table = launch->table + launch->table_offset;
	CUdeviceptr parameters = launch->table + launch->parameters_offset;
	CUdeviceptr status = launch->table + launch->status_offset;
	void *arguments[] = { &table, &parameters, &status };

	return PS_CUDA(device, LaunchKernel, device->kernels[launch->kernel].function,
		       launch->count, launch->slices, 1, THREADS, 1, 1, 0, stream, arguments, NULL);
}

const struct ps_kernel_ops ps_cuda_kernel = {
	.load_waits = true,
	.load = load,
	.unload = unload,
	.run = run,
};
