/* SPDX-License-Identifier: MIT */
/* The virtual-memory API. The bytes live with the address range, so mappings cannot alias. */
#include "libcuda/standin.h"

#include <string.h>

static void set_granules(CUdeviceptr address, size_t size, enum granule_state state)
{
	struct allocation *range = memory_require(address, size);
	size_t offset = address - range->address;

	if (range->kind != MEMORY_VIRTUAL || offset % GRANULE || size % GRANULE)
		die("%zu bytes at %#llx are not whole granules of a reservation", size, address);
	if (range->copies)
		die("the mapping is changed with a copy in flight");
	memset(range->granules + offset / GRANULE, (int)state, size / GRANULE);
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *prop,
				       CUmemAllocationGranularity_flags option)
{
	ENTER(MemGetAllocationGranularity, CALL_ANYWHERE);
	(void)option;
	device_require(prop->location.id);
	*granularity = GRANULE;
	return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *ptr, size_t size, size_t alignment, CUdeviceptr addr,
			     unsigned long long flags)
{
	ENTER(MemAddressReserve, CALL_IN_CONTEXT);
	if (alignment || addr || flags)
		die("only the defaults are implemented");
	*ptr = memory_create(MEMORY_VIRTUAL, size)->address;
	set_granules(*ptr, size, GRANULE_UNMAPPED);
	return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size)
{
	ENTER(MemAddressFree, CALL_CLEAN_UP);
	memory_destroy(memory_require(ptr, size));
	return CUDA_SUCCESS;
}

/* A handle is its own size. */
CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
		     const CUmemAllocationProp *prop, unsigned long long flags)
{
	ENTER(MemCreate, CALL_IN_CONTEXT);
	if (flags || size % GRANULE || prop->location.id != context_current()->device)
		return CUDA_ERROR_INVALID_VALUE;
	*handle = size;
	ledger_add(NULL, PHYSICAL_HANDLES, 1);
	return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
	ENTER(MemRelease, CALL_CLEAN_UP);
	(void)handle;
	ledger_add(NULL, PHYSICAL_HANDLES, -1);
	return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
		  unsigned long long flags)
{
	ENTER(MemMap, CALL_IN_CONTEXT);
	if (offset || flags || size != handle)
		return CUDA_ERROR_INVALID_VALUE;
	set_granules(ptr, size, GRANULE_NO_ACCESS);
	return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc *desc, size_t count)
{
	ENTER(MemSetAccess, CALL_IN_CONTEXT);
	if (count != 1 || desc->flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
		die("only full access for one device is implemented");
	set_granules(ptr, size, GRANULE_FRESH);
	return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size)
{
	ENTER(MemUnmap, CALL_CLEAN_UP);
	set_granules(ptr, size, GRANULE_UNMAPPED);
	return CUDA_SUCCESS;
}
