/* SPDX-License-Identifier: MIT */
#include "support/device/opencl.h"

#include "support/harness/check.h"
#include "support/harness/scope.h"

static cl_event blocker;

cl_device_id opencl_find(cl_device_type type)
{
	cl_platform_id platforms[16];
	cl_device_id id;
	cl_uint count;

	if (clGetPlatformIDs(COUNT(platforms), platforms, &count) != CL_SUCCESS)
		return NULL;
	for (cl_uint i = 0; i < count && i < COUNT(platforms); i++)
		if (clGetDeviceIDs(platforms[i], type, 1, &id, NULL) == CL_SUCCESS)
			return id;
	return NULL;
}

cl_device_id opencl_default_device(void)
{
	cl_device_id gpu = opencl_find(CL_DEVICE_TYPE_GPU);

	return gpu ? gpu : opencl_find(CL_DEVICE_TYPE_ALL);
}

cl_context opencl_context_of(const struct pinstage_device *device)
{
	cl_context context;

	OK(pinstage_device_get_opencl(device, &context, NULL));
	return context;
}

static void release_context(void *context)
{
	CL(clReleaseContext(context));
}

cl_context opencl_make_context(void)
{
	cl_device_id id = opencl_default_device();
	cl_context context = clCreateContext(NULL, 1, &id, NULL, NULL, NULL);

	CHECK(context);
	return own(context, release_context);
}

static void release_memory(void *memory)
{
	CL(clReleaseMemObject(memory));
}

cl_mem opencl_own_memory(cl_mem memory)
{
	CHECK(memory);
	return own(memory, release_memory);
}

cl_mem opencl_make_memory(cl_context context, size_t size)
{
	return opencl_own_memory(clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, NULL));
}

static void release_queue(void *queue)
{
	CL(clReleaseCommandQueue(queue));
}

struct side_stream opencl_make_stream(struct pinstage_device *device,
				      cl_command_queue_properties properties)
{
	struct side_stream side = { .device = device };
	cl_context context;
	cl_device_id id;

	OK(pinstage_device_get_opencl(device, &context, &id));
	side.native = clCreateCommandQueue(context, id, properties, NULL);
	CHECK(side.native);
	OK(pinstage_stream_wrap_opencl(device, own(side.native, release_queue), &side.stream));
	own_stream(side.stream);
	return side;
}

uint8_t *opencl_read(const struct side_stream *side, cl_mem memory, size_t size)
{
	uint8_t *bytes = own_memory(size);

	CL(clEnqueueReadBuffer(side->native, memory, CL_TRUE, 0, size, bytes, 0, NULL, NULL));
	return bytes;
}

static struct pinstage_device *make_foreign_device(void)
{
	struct pinstage_device *device;

	OK(pinstage_device_wrap_opencl(opencl_make_context(), NULL, &device));
	return own_device(device);
}

static struct side_stream make_stream(struct pinstage_device *device)
{
	return opencl_make_stream(device, 0);
}

static void block(const struct side_stream *side)
{
	blocker = clCreateUserEvent(opencl_context_of(side->device), NULL);
	CHECK(blocker);
	CL(clEnqueueBarrierWithWaitList(side->native, 1, &blocker, NULL));
}

static void unblock(void)
{
	CL(clSetUserEventStatus(blocker, CL_COMPLETE));
	CL(clReleaseEvent(blocker));
}

static void fill(const struct side_stream *side, struct pinstage_buffer *buffer, uint8_t value)
{
	cl_mem memory;

	OK(pinstage_buffer_get_opencl(buffer, &memory));
	CL(clEnqueueFillBuffer(side->native, memory, &value, 1, 0, pinstage_buffer_size(buffer), 0,
			       NULL, NULL));
}

static void finish(const struct side_stream *side)
{
	CL(clFinish(side->native));
}

const struct native_ops opencl_ops = {
	make_foreign_device, make_stream, block, unblock, fill, finish,
};
