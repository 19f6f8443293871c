/* SPDX-License-Identifier: MIT */
/* The handle of a buffer is the host memory that it has allocated or registered, if any. */
#include "device/cuda/memory.h"

#include "base/arith.h"
#include "device/cuda/context.h"
#include "device/cuda/pointer.h"

/* The widest access that a kernel can make, and so what a pitch must suit. */
#define WIDEST_ACCESS 16

int ps_cuda_explain_room(struct pinstage_device *device, int err, uint64_t bytes)
{
	size_t available, total;

	if (err != -ENOMEM || PS_CUDA_TRY(device, MemGetInfo, &available, &total) != CUDA_SUCCESS)
		return err;
	return ps_fail(ENOMEM,
		       "%s does not fit on %s, which has %s free; free some or load it in parts",
		       PS_SIZE(bytes), device->info.name, PS_SIZE(available));
}

static int alloc_pitched(struct pinstage_device *device, struct ps_memory *memory,
			 CUdeviceptr *pointer)
{
	struct pinstage_shape *shape = &memory->shape;
	size_t pitch = 0;
	int err = PS_CUDA(device, MemAllocPitch, pointer, &pitch, ps_shape_row_bytes(shape),
			  shape->height * shape->depth, WIDEST_ACCESS);

	if (err)
		return err;
	shape->row_pitch = pitch;
	shape->plane_pitch = pitch * shape->height;
	memory->bytes = ps_shape_bytes(shape);
	return 0;
}

static int alloc_on_device(struct pinstage_device *device, struct ps_memory *memory, bool any_pitch)
{
	CUdeviceptr pointer = 0;
	int err;

	if (any_pitch && memory->shape.row_pitch <= ps_cuda_of(device)->max_pitch)
		err = alloc_pitched(device, memory, &pointer);
	else
		err = PS_CUDA(device, MemAlloc, &pointer, memory->bytes);
	memory->native = pointer;
	return ps_cuda_explain_room(device, err, memory->bytes);
}

/* Data that is pinned already, as in a region, is used as it is. */
static int pin(struct pinstage_device *device, struct ps_memory *memory, char *data)
{
	CUresult result;

	if (ps_cuda_is_pinned(data, memory->bytes))
		return 0;
	result = PS_CUDA_TRY(device, MemHostRegister, data, memory->bytes,
			     CU_MEMHOSTREGISTER_DEVICEMAP);
	if (result == CUDA_SUCCESS)
		memory->handle = data;
	if (result == CUDA_ERROR_INVALID_VALUE)
		return ps_fail(
			EACCES,
			"CUDA cannot pin the data at %p for writing; if it is read-only, put it "
			"in a region that is READ_ONLY and DEVICE_MAPPED first",
			(void *)data);
	return ps_cuda_check(result, device->info.name, "cuMemHostRegister");
}

static int alloc_on_host(struct pinstage_device *device, struct ps_memory *memory, char *data)
{
	CUdeviceptr pointer = 0;
	CUresult result;
	int err = data ? pin(device, memory, data)
		       : PS_CUDA(device, MemHostAlloc, &memory->handle, memory->bytes,
				 CU_MEMHOSTALLOC_DEVICEMAP);

	if (err)
		return err;
	result = PS_CUDA_TRY(device, MemHostGetDevicePointer, &pointer,
			     data ? data : memory->handle, 0);
	if (result == CUDA_ERROR_INVALID_VALUE && !memory->handle)
		return ps_fail(EINVAL,
			       "the data is pinned where kernels on %s cannot reach it; make its "
			       "region with PINSTAGE_REGION_DEVICE_MAPPED",
			       device->info.name);
	err = ps_cuda_check(result, device->info.name, "cuMemHostGetDevicePointer");
	if (err) {
		ps_cuda_free(device, memory);
		memory->handle = NULL;
	}
	memory->native = pointer;
	memory->migrates = true;
	return err;
}

int ps_cuda_alloc(struct pinstage_device *device, struct ps_memory *memory,
		  const struct ps_alloc_params *params)
{
	if (memory->flags & PS_IN_HOST_MEMORY)
		return alloc_on_host(device, memory, params->data);
	return alloc_on_device(device, memory, params->any_pitch);
}

void ps_cuda_free(struct pinstage_device *device, const struct ps_memory *memory)
{
	if (memory->flags & PINSTAGE_MEMORY_ALLOC_HOST)
		PS_CUDA_TRY(device, MemFreeHost, memory->handle);
	else if (!(memory->flags & PINSTAGE_MEMORY_USE_HOST))
		PS_CUDA_TRY(device, MemFree, memory->native);
	else if (memory->handle)
		PS_CUDA_TRY(device, MemHostUnregister, memory->handle);
}
