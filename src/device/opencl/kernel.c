/* SPDX-License-Identifier: MIT */
#include "device/opencl/kernel.h"

#include "base/arith.h"
#include "base/error.h"
#include "device/kernels/embed.h"
#include "device/opencl/commands.h"

#define MAX_FILES 8

PS_EMBED(ps_dialect_h, "src/device/kernels/dialect.h");
PS_EMBED(ps_table_h, "src/device/kernels/table.h");
PS_EMBED(ps_thread_h, "src/device/kernels/thread.h");
PS_EMBED(ps_scatter_c, "src/device/kernels/scatter.c");
PS_EMBED(ps_cast_h, "src/device/kernels/cast.h");
PS_EMBED(ps_numbers_h, "src/device/kernels/numbers.h");
PS_EMBED(ps_stages_h, "src/device/kernels/stages.h");
PS_EMBED(ps_cast_c, "src/device/kernels/cast.c");
PS_EMBED(ps_block_h, "src/device/kernels/block.h");
PS_EMBED(ps_group_h, "src/device/kernels/group.h");
PS_EMBED(ps_elements_h, "src/device/kernels/elements.h");
PS_EMBED(ps_measure_c, "src/device/kernels/measure.c");
PS_EMBED(ps_pack_c, "src/device/kernels/pack.c");
PS_EMBED(ps_unpack_c, "src/device/kernels/unpack.c");

/* Each kernel is a program of its own, so that the driver compiles only those that are used. */
static const struct program {
	const char *name;
	/* A kernel's groups have one size, as some drivers compile it anew for each. */
	size_t work_items;
	const char *files[MAX_FILES]; /* in the order of their inclusion, and then NULL */
} programs[PS_KERNELS] = {
	[PS_KERNEL_SCATTER] = { "pinstage_scatter",
				64,
				{ ps_dialect_h, ps_table_h, ps_thread_h, ps_scatter_c } },
	[PS_KERNEL_CAST] = { "pinstage_cast",
			     256,
			     { ps_dialect_h, ps_table_h, ps_thread_h, ps_cast_h, ps_numbers_h,
			       ps_stages_h, ps_cast_c } },
	[PS_KERNEL_MEASURE] = { "pinstage_measure",
				256,
				{ ps_dialect_h, ps_block_h, ps_group_h, ps_elements_h,
				  ps_measure_c } },
	[PS_KERNEL_PACK] = { "pinstage_pack",
			     256,
			     { ps_dialect_h, ps_block_h, ps_group_h, ps_elements_h, ps_pack_c } },
	[PS_KERNEL_UNPACK] = { "pinstage_unpack",
			       256,
			       { ps_dialect_h, ps_block_h, ps_group_h, ps_unpack_c } },
};

static bool has_ieee_floats(const struct pinstage_device *device, cl_device_info precision)
{
	const cl_device_fp_config needed = CL_FP_DENORM | CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST;
	cl_device_fp_config config = 0;

	ps_cl.GetDeviceInfo(device->id, precision, sizeof(config), &config, NULL);
	return (config & needed) == needed;
}

static bool is_little_endian(const struct pinstage_device *device)
{
	cl_bool little_endian = CL_FALSE;

	ps_cl.GetDeviceInfo(device->id, CL_DEVICE_ENDIAN_LITTLE, sizeof(little_endian),
			    &little_endian, NULL);
	return little_endian;
}

/* OpenCL lets a device lack doubles, flush subnormal floats, and have either byte order. */
static bool runs_exactly(const struct pinstage_device *device, enum ps_kernel_id id)
{
	if (id == PS_KERNEL_CAST && !(has_ieee_floats(device, CL_DEVICE_SINGLE_FP_CONFIG) &&
				      has_ieee_floats(device, CL_DEVICE_DOUBLE_FP_CONFIG)))
		return false;
	return id == PS_KERNEL_SCATTER || is_little_endian(device);
}

static int build(struct pinstage_device *device, enum ps_kernel_id id)
{
	struct ps_kernel *kernel = &device->kernels[id];
	cl_device_id device_id = device->id;
	size_t largest = 0;
	cl_kernel function;
	cl_int status;
	int err = PS_OPENCL(device, BuildProgram, kernel->program, 1, &device_id, "", NULL, NULL);

	if (err)
		return err;
	function = ps_cl.CreateKernel(kernel->program, programs[id].name, &status);
	if (status != CL_SUCCESS)
		return ps_opencl_check(status, device->info.name, "clCreateKernel");
	ps_cl.GetKernelWorkGroupInfo(function, device_id, CL_KERNEL_WORK_GROUP_SIZE,
				     sizeof(largest), &largest, NULL);
	((struct ps_opencl_device *)device)->work_items[id] =
		ps_clamp(largest, 1, programs[id].work_items);
	kernel->function = function;
	return 0;
}

static int load(struct pinstage_device *device, enum ps_kernel_id id)
{
	struct ps_kernel *kernel = &device->kernels[id];
	struct program program = programs[id];
	cl_uint count = 0;
	cl_int status;
	int err;

	if (!runs_exactly(device, id))
		return ps_fail(ENOTSUP, "%s cannot run %s exactly; the lanes do its work",
			       device->info.name, program.name);
	while (program.files[count])
		count++;
	kernel->program =
		ps_cl.CreateProgramWithSource(device->context, count, program.files, NULL, &status);
	err = ps_opencl_check(status, device->info.name, "clCreateProgramWithSource");
	if (err)
		return err;
	err = build(device, id);
	if (err)
		ps_cl.ReleaseProgram(kernel->program);
	return err;
}

static void unload(struct pinstage_device *device, const struct ps_kernel *kernel)
{
	(void)device;
	ps_cl.ReleaseKernel(kernel->function);
	ps_cl.ReleaseProgram(kernel->program);
}

static int enqueue(struct pinstage_device *device, const void *what, cl_command_queue stream,
		   cl_event *event)
{
	const struct ps_launch *launch = what;
	const cl_mem buffers[] = { (cl_mem)launch->to, (cl_mem)launch->from,
				   (cl_mem)launch->table };
	const cl_ulong offsets[] = { launch->table_offset, launch->parameters_offset,
				     launch->status_offset };
	size_t local[2] = { ((struct ps_opencl_device *)device)->work_items[launch->kernel], 1 };
	size_t global[2] = { local[0] * launch->count, launch->slices };
	cl_kernel kernel = device->kernels[launch->kernel].function;
	cl_uint argument = 0;
	int err = 0;

	for (size_t i = 0; !err && i < PS_COUNT(buffers); i++)
		err = PS_OPENCL(device, SetKernelArg, kernel, argument++, sizeof(cl_mem),
				&buffers[i]);
	for (size_t i = 0; !err && i < PS_COUNT(offsets); i++)
		err = PS_OPENCL(device, SetKernelArg, kernel, argument++, sizeof(cl_ulong),
				&offsets[i]);
	if (err)
		return err;
	return PS_OPENCL(device, EnqueueNDRangeKernel, stream, kernel, 2, NULL, global, local, 0,
			 NULL, event);
}

/* The arguments are part of the kernel object, which every lane shares. */
static int run(struct pinstage_device *device, const struct ps_launch *launch, void *stream)
{
	struct ps_kernel *kernel = &device->kernels[launch->kernel];
	int err;

	pthread_mutex_lock(&kernel->lock);
	err = ps_opencl_enqueue_watched(device, enqueue, launch, stream);
	pthread_mutex_unlock(&kernel->lock);
	return err;
}

const struct ps_kernel_ops ps_opencl_kernel = {
	.stalls_link = true,
	.load = load,
	.unload = unload,
	.run = run,
};
