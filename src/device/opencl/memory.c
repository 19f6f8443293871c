/* SPDX-License-Identifier: MIT */
/* The handle of memory that lies in the caller's data is a watch, for its release. */
#include "device/opencl/memory.h"

#include "base/arith.h"
#include "base/thread.h"
#include "device/opencl/copy.h"
#include "device/opencl/release.h"

#define LARGEST_PIXEL 16

static const struct {
	uint64_t ours;
	cl_mem_flags theirs;
} all_flags[] = {
	{ PINSTAGE_MEMORY_DEVICE_READ_ONLY, CL_MEM_READ_ONLY },
	{ PINSTAGE_MEMORY_DEVICE_WRITE_ONLY, CL_MEM_WRITE_ONLY },
	{ PINSTAGE_MEMORY_HOST_READ_ONLY, CL_MEM_HOST_READ_ONLY },
	{ PINSTAGE_MEMORY_HOST_WRITE_ONLY, CL_MEM_HOST_WRITE_ONLY },
	{ PINSTAGE_MEMORY_HOST_NO_ACCESS, CL_MEM_HOST_NO_ACCESS },
	{ PINSTAGE_MEMORY_USE_HOST, CL_MEM_USE_HOST_PTR },
	{ PINSTAGE_MEMORY_COPY_HOST, CL_MEM_COPY_HOST_PTR },
	{ PINSTAGE_MEMORY_ALLOC_HOST, CL_MEM_ALLOC_HOST_PTR },
};

cl_mem_flags ps_opencl_flags(uint64_t ours, const void *data)
{
	cl_mem_flags flags = ours & PS_DEVICE_ACCESS ? 0 : CL_MEM_READ_WRITE;

	if (!data)
		ours &= ~(uint64_t)PS_WITH_DATA;
	for (size_t i = 0; i < PS_COUNT(all_flags); i++)
		if (ours & all_flags[i].ours)
			flags |= all_flags[i].theirs;
	return flags;
}

/* Unless the caller has had the handle, only our own queued copies can delay the destruction. */
void ps_opencl_release(struct pinstage_device *device, const struct ps_memory *memory)
{
	(void)device;
	if (memory->handle)
		ps_opencl_release_watched(ps_opencl_handle(memory), memory->handle, memory->exposed,
					  PS_NEVER, NULL);
	else
		ps_cl.ReleaseMemObject(ps_opencl_handle(memory));
}

static int watch_data(struct pinstage_device *device, struct ps_memory *memory)
{
	struct ps_opencl_watch *watch = NULL;
	int err = ps_opencl_watch(device, ps_opencl_handle(memory), &watch);

	memory->handle = watch;
	return err;
}

/*
 * Drivers allocate at first use, so its first element is written; or copied away, if it has
 * contents or bars the host. clEnqueueMigrateMemObjects would do for both, but now and then crashes
 * NVIDIA's driver when other threads use the queue.
 */
static int use_first(struct pinstage_device *device, const struct ps_memory *memory)
{
	static const char zeros[LARGEST_PIXEL];
	uint64_t length = memory->image ? memory->shape.element_bytes : 1;
	struct ps_end first = { memory, { 0, length, length } };
	struct ps_copy copy = {
		first, { NULL, { (uintptr_t)zeros, length, length } }, length, 1, 1
	};
	const char *call = "clCreateBuffer";
	struct ps_memory spare = { 0 };
	cl_int status = CL_SUCCESS;

	if (memory->flags & (PS_WITH_DATA | PS_HOST_CANNOT_WRITE)) {
		spare.native = (uintptr_t)ps_cl.CreateBuffer(device->context, CL_MEM_READ_WRITE,
							     LARGEST_PIXEL, NULL, &status);
		spare.whole = spare.native;
		copy.to.memory = &spare;
		copy.from = first;
	}
	if (status == CL_SUCCESS)
		status = ps_opencl_try_copy(device, &copy, &call);
	if (spare.native)
		ps_opencl_release(device, &spare);
	return ps_opencl_check_room(status, &device->info, call, memory->bytes);
}

int ps_opencl_establish(struct pinstage_device *device, struct ps_memory *memory, cl_mem made,
			cl_int status)
{
	int err = ps_opencl_check_room(status, &device->info,
				       memory->image ? "clCreateImage" : "clCreateBuffer",
				       memory->bytes);

	memory->native = (uintptr_t)made;
	memory->handle = NULL;
	/* The buffer of such an image has been through all this. */
	if (err || memory->image == PINSTAGE_IMAGE_1D_BUFFER)
		return err;
	if (memory->flags & PINSTAGE_MEMORY_USE_HOST)
		err = watch_data(device, memory);
	if (!err)
		err = use_first(device, memory);
	if (err)
		ps_opencl_release(device, memory);
	return err;
}

int ps_opencl_alloc(struct pinstage_device *device, struct ps_memory *memory,
		    const struct ps_alloc_params *params)
{
	cl_int status;
	cl_mem made =
		ps_cl.CreateBuffer(device->context, ps_opencl_flags(memory->flags, params->data),
				   memory->bytes, params->data, &status);

	return ps_opencl_establish(device, memory, made, status);
}

#define ASK(device, memory, name, value) \
	PS_OPENCL(device, GetMemObjectInfo, memory, name, sizeof(__typeof__(*(value))), value, NULL)

int ps_opencl_inspect(struct pinstage_device *device, struct ps_memory *memory,
		      cl_mem_object_type *type)
{
	cl_mem theirs = ps_opencl_handle(memory);
	cl_mem_flags flags = 0;
	cl_context context;
	int err = ASK(device, theirs, CL_MEM_TYPE, type);

	if (!err && (*type == CL_MEM_OBJECT_BUFFER) != !memory->image)
		return ps_fail(EINVAL, "the cl_mem is %s; wrap it with pinstage_%s_wrap_opencl",
			       memory->image ? "a buffer" : "an image",
			       memory->image ? "buffer" : "image");
	if (!err)
		err = ASK(device, theirs, CL_MEM_CONTEXT, &context);
	if (!err)
		err = ps_opencl_check_context(device, context, "cl_mem");
	if (!err)
		err = ASK(device, theirs, CL_MEM_FLAGS, &flags);
	for (size_t i = 0; i < PS_COUNT(all_flags); i++)
		if (flags & all_flags[i].theirs)
			memory->flags |= all_flags[i].ours & PS_ACCESS;
	return err;
}

int ps_opencl_locate(struct pinstage_device *device, struct ps_memory *memory, cl_mem buffer)
{
	cl_mem above = NULL;
	int err = ASK(device, buffer, CL_MEM_ASSOCIATED_MEMOBJECT, &above);

	memory->whole = (uintptr_t)(above ? above : buffer);
	return err ? err : ASK(device, buffer, CL_MEM_OFFSET, &memory->position);
}

static bool is_part(const struct ps_memory *memory)
{
	return memory->whole && memory->whole != memory->native;
}

/* A part keeps its buffer from being deleted, but gives no right to use that handle. */
static int retain_whole(struct pinstage_device *device, const struct ps_memory *memory)
{
	int err = is_part(memory) ? PS_OPENCL(device, RetainMemObject, (cl_mem)memory->whole) : 0;

	if (err)
		ps_opencl_release(device, memory);
	return err;
}

int ps_opencl_retain(struct pinstage_device *device, const struct ps_memory *memory)
{
	int err = PS_OPENCL(device, RetainMemObject, ps_opencl_handle(memory));

	return err ? err : retain_whole(device, memory);
}

void ps_opencl_give_back(struct pinstage_device *device, const struct ps_memory *memory)
{
	ps_opencl_release(device, memory);
	if (is_part(memory))
		ps_cl.ReleaseMemObject((cl_mem)memory->whole);
}

int ps_opencl_borrow(struct pinstage_device *device, struct ps_memory *memory)
{
	cl_mem_object_type type;
	int err = ps_opencl_inspect(device, memory, &type);

	if (!err)
		err = ASK(device, ps_opencl_handle(memory), CL_MEM_SIZE, &memory->bytes);
	if (!err)
		err = ps_opencl_locate(device, memory, ps_opencl_handle(memory));
	return err ? err : ps_opencl_retain(device, memory);
}

/* Sub-buffers do not nest, so each is cut from the outermost buffer. */
int ps_opencl_divide(struct pinstage_device *device, struct ps_memory *memory)
{
	cl_buffer_region range = { memory->position, memory->bytes };
	cl_int status;
	cl_mem made =
		ps_cl.CreateSubBuffer((cl_mem)memory->whole, ps_opencl_flags(memory->flags, NULL),
				      CL_BUFFER_CREATE_TYPE_REGION, &range, &status);

	memory->native = (uintptr_t)made;
	memory->origin = 0;
	if (status != CL_SUCCESS)
		return ps_opencl_check(status, device->info.name, "clCreateSubBuffer");
	return retain_whole(device, memory);
}
