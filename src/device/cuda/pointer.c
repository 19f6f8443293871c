/* SPDX-License-Identifier: MIT */
#include "device/cuda/pointer.h"

#include "base/arith.h"
#include "device/cuda/context.h"

struct allocation {
	CUcontext context; /* none for stream-ordered and virtual memory */
	unsigned int type;
	unsigned int managed;
	int ordinal;
	CUdeviceptr start; /* of virtual memory, the reservation, which can have holes */
	size_t bytes;
};

static CUresult ask(uintptr_t pointer, struct allocation *found)
{
	CUpointer_attribute names[] = {
		CU_POINTER_ATTRIBUTE_CONTEXT,	       CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
		CU_POINTER_ATTRIBUTE_IS_MANAGED,       CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
		CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
	};
	void *values[] = { &found->context, &found->type,  &found->managed,
			   &found->ordinal, &found->start, &found->bytes };

	*found = (struct allocation){ 0 };
	return ps_cu.PointerGetAttributes(PS_COUNT(names), names, values, pointer);
}

/* A registration's range is given as the device sees it, which need not be as the host does. */
bool ps_cuda_is_pinned(const void *data, uint64_t bytes)
{
	struct allocation first, last;

	return ask((uintptr_t)data, &first) == CUDA_SUCCESS && first.type == CU_MEMORYTYPE_HOST &&
	       ask((uintptr_t)data + bytes - 1, &last) == CUDA_SUCCESS &&
	       last.type == CU_MEMORYTYPE_HOST && last.start == first.start;
}

int ps_cuda_pins_address(const void *address)
{
	struct allocation found;
	CUresult result;
	int err;

	if (!ps_cuda_in_use())
		return 0;
	err = ps_cuda_load();
	if (err)
		return err;
	result = ask((uintptr_t)address, &found);
	if (result == CUDA_SUCCESS)
		return found.type == CU_MEMORYTYPE_HOST || found.managed;
	return result == CUDA_ERROR_INVALID_VALUE
		       ? 0
		       : ps_cuda_check(result, "cuda", "cuPointerGetAttributes");
}

static int look_up(uintptr_t pointer, struct allocation *found)
{
	CUresult result = ask(pointer, found);

	if (result != CUDA_SUCCESS && result != CUDA_ERROR_INVALID_VALUE)
		return ps_cuda_check(result, "cuda", "cuPointerGetAttributes");
	if (result != CUDA_SUCCESS || (found->type != CU_MEMORYTYPE_DEVICE && !found->managed))
		return ps_fail(EINVAL,
			       "0x%" PRIxPTR " is not CUDA device memory; wrap host memory with "
			       "pinstage_buffer_wrap_host",
			       pointer);
	return 0;
}

int ps_cuda_find(uintptr_t pointer, struct pinstage_device **device)
{
	struct allocation found;
	int err = ps_cuda_load();

	if (!err)
		err = look_up(pointer, &found);
	if (err)
		return err;
	if (found.context)
		return ps_cuda_wrap(found.context, NULL, device);
	return ps_cuda_open(found.ordinal, device);
}

int ps_cuda_borrow(struct pinstage_device *device, struct ps_memory *memory)
{
	struct allocation first, last;
	int err = look_up(memory->native, &first);

	if (err)
		return err;
	if (!first.managed && first.ordinal != ps_cuda_of(device)->ordinal)
		return ps_fail(EXDEV,
			       "0x%" PRIxPTR " is on cuda:%d, not on %s; pass that device or NULL",
			       memory->native, first.ordinal, device->info.name);
	if (!ps_range_within(memory->native - first.start, memory->bytes, first.bytes) ||
	    (memory->bytes && look_up(memory->native + memory->bytes - 1, &last)))
		return ps_fail(ERANGE,
			       "%" PRIu64 " bytes at 0x%" PRIxPTR
			       " leave the allocation of %zu bytes "
			       "at 0x%llx, or its mapped part; check the size",
			       memory->bytes, memory->native, first.bytes, first.start);
	memory->migrates = first.managed;
	memory->foreign = first.context && first.context != device->context;
	return 0;
}
