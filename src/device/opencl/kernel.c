/* SPDX-License-Identifier: MIT */
#include "device/opencl/kernel.h"

#include "base/arith.h"
#include "base/embed.h"
#include "device/opencl/commands.h"

/* Always the same, as some drivers compile the kernel anew for each size of work-group. */
#define WORK_ITEMS 64

PS_EMBED(ps_scatter_cl, "src/device/opencl/scatter.cl");

static int build(struct pinstage_device *device, cl_program program)
{
	cl_device_id id = device->id;
	size_t largest = 0;
	cl_kernel kernel;
	cl_int status;
	int err = PS_OPENCL(device, BuildProgram, program, 1, &id, "", NULL, NULL);

	if (err)
		return err;
	kernel = ps_cl.CreateKernel(program, "pinstage_scatter", &status);
	if (status != CL_SUCCESS)
		return ps_opencl_check(status, device->info.name, "clCreateKernel");
	ps_cl.GetKernelWorkGroupInfo(kernel, id, CL_KERNEL_WORK_GROUP_SIZE, sizeof(largest),
				     &largest, NULL);
	((struct ps_opencl_device *)device)->work_items = ps_clamp(largest, 1, WORK_ITEMS);
	device->kernel.function = kernel;
	return 0;
}

static int load(struct pinstage_device *device)
{
	const char *source = ps_scatter_cl;
	cl_int status;
	cl_program program =
		ps_cl.CreateProgramWithSource(device->context, 1, &source, NULL, &status);
	int err = ps_opencl_check(status, device->info.name, "clCreateProgramWithSource");

	if (err)
		return err;
	device->kernel.program = program;
	err = build(device, program);
	if (err)
		ps_cl.ReleaseProgram(program);
	return err;
}

static void unload(struct pinstage_device *device)
{
	ps_cl.ReleaseKernel(device->kernel.function);
	ps_cl.ReleaseProgram(device->kernel.program);
}

static int enqueue(struct pinstage_device *device, const void *what, cl_command_queue stream,
		   cl_event *event)
{
	const struct ps_launch *launch = what;
	const cl_mem buffers[] = { (cl_mem)launch->to, (cl_mem)launch->from,
				   (cl_mem)launch->table };
	size_t local[2] = { ((struct ps_opencl_device *)device)->work_items, 1 };
	size_t global[2] = { local[0] * launch->count, launch->slices };
	cl_kernel kernel = device->kernel.function;
	int err = PS_OPENCL(device, SetKernelArg, kernel, PS_COUNT(buffers), sizeof(cl_ulong),
			    &launch->table_offset);

	for (cl_uint i = 0; !err && i < PS_COUNT(buffers); i++)
		err = PS_OPENCL(device, SetKernelArg, kernel, i, sizeof(cl_mem), &buffers[i]);
	if (err)
		return err;
	return PS_OPENCL(device, EnqueueNDRangeKernel, stream, kernel, 2, NULL, global, local, 0,
			 NULL, event);
}

/* The arguments are part of the kernel object, which every lane shares. */
static int run(struct pinstage_device *device, const struct ps_launch *launch, void *stream)
{
	int err;

	pthread_mutex_lock(&device->kernel.lock);
	err = ps_opencl_enqueue_watched(device, enqueue, launch, stream);
	pthread_mutex_unlock(&device->kernel.lock);
	return err;
}

const struct ps_kernel_ops ps_opencl_kernel = { .load = load, .unload = unload, .run = run };
