/* SPDX-License-Identifier: MIT */
/* Device memory: addresses that fault on the CPU, with the bytes kept elsewhere. */
#include "libcuda/standin.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static LIST_HEAD(, allocation) allocations;

static size_t granules_in(size_t size)
{
	return (size + GRANULE - 1) / GRANULE;
}

void *memory_map(size_t size, int protection)
{
	void *memory = mmap(NULL, size + GRANULE, protection,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED)
		die("cannot map %zu bytes", size);
	madvise(memory, size + GRANULE, MADV_DONTFORK);
	return memory;
}

void memory_unmap(void *memory, size_t size)
{
	munmap(memory, size + GRANULE);
}

struct allocation *memory_create(enum memory_kind kind, size_t size)
{
	struct allocation *allocation = allocate(sizeof(*allocation) + granules_in(size));

	allocation->kind = kind;
	allocation->size = size;
	allocation->device = context_current()->device;
	allocation->backing = memory_map(size, PROT_READ | PROT_WRITE);
	if (kind != MEMORY_POOLED && kind != MEMORY_VIRTUAL)
		allocation->context = context_of_memory();
	if (kind == MEMORY_MANAGED) {
		allocation->address = (uintptr_t)allocation->backing;
		memory_bytes(allocation, allocation->address, size);
	} else {
		allocation->address = (uintptr_t)memory_map(size, PROT_NONE);
	}
	LIST_INSERT_HEAD(&allocations, allocation, link);
	ledger_add(allocation->context, kind == MEMORY_ARRAY ? ARRAYS : ALLOCATIONS, 1);
	return allocation;
}

void memory_destroy(struct allocation *allocation)
{
	if (allocation->copies)
		die("the memory is freed with a copy in flight");
	if (allocation->textures)
		die("the memory is freed under a live texture object");
	LIST_REMOVE(allocation, link);
	streams_drain(context_current());
	ledger_add(allocation->context, allocation->kind == MEMORY_ARRAY ? ARRAYS : ALLOCATIONS,
		   -1);
	if (allocation->kind != MEMORY_MANAGED)
		memory_unmap((void *)(uintptr_t)allocation->address, allocation->size);
	memory_unmap(allocation->backing, allocation->size);
	free(allocation);
}

struct allocation *memory_find(CUdeviceptr address)
{
	struct allocation *allocation = LIST_FIRST(&allocations);

	while (allocation && address - allocation->address >= allocation->size)
		allocation = LIST_NEXT(allocation, link);
	return allocation;
}

struct allocation *memory_require(CUdeviceptr address, size_t size)
{
	struct allocation *allocation = memory_find(address);

	if (!allocation || size > allocation->size - (address - allocation->address))
		die("%zu bytes at %#llx are out of bounds", size, address);
	if (allocation->kind != MEMORY_MANAGED && allocation->device != context_current()->device)
		die("wrong context: the memory is on device %d", allocation->device);
	return allocation;
}

uint8_t *memory_bytes(struct allocation *allocation, CUdeviceptr address, size_t size)
{
	size_t offset = address - allocation->address;

	for (size_t i = offset / GRANULE; i < granules_in(offset + size); i++) {
		size_t rest = allocation->size - i * GRANULE;

		if (allocation->granules[i] > GRANULE_USED)
			die("%zu bytes at %#llx are not all mapped and accessible", size, address);
		if (allocation->granules[i] == GRANULE_FRESH)
			memset(allocation->backing + i * GRANULE, STANDIN_POISON,
			       rest < GRANULE ? rest : GRANULE);
		allocation->granules[i] = GRANULE_USED;
	}
	return allocation->backing + offset;
}

size_t memory_free_bytes(void)
{
	size_t used = 0;

	for (struct allocation *a = LIST_FIRST(&allocations); a; a = LIST_NEXT(a, link))
		if (a->device == context_current()->device)
			used += a->size;
	return used < settings.memory_bytes ? settings.memory_bytes - used : 0;
}

static CUresult take(enum memory_kind kind, size_t size, CUdeviceptr *address)
{
	if (!size)
		return CUDA_ERROR_INVALID_VALUE;
	if (size > memory_free_bytes())
		return CUDA_ERROR_OUT_OF_MEMORY;
	*address = memory_create(kind, size)->address;
	return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free, size_t *total)
{
	ENTER(MemGetInfo, CALL_IN_CONTEXT);
	*free = memory_free_bytes();
	*total = settings.memory_bytes;
	return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
	ENTER(MemAlloc, CALL_IN_CONTEXT);
	return take(MEMORY_PLAIN, bytesize, dptr);
}

CUresult cuMemAllocPitch(CUdeviceptr *dptr, size_t *pPitch, size_t WidthInBytes, size_t Height,
			 unsigned ElementSizeBytes)
{
	size_t pitch =
		(WidthInBytes + TEXTURE_ALIGNMENT - 1) / TEXTURE_ALIGNMENT * TEXTURE_ALIGNMENT;
	size_t size;

	ENTER(MemAllocPitch, CALL_IN_CONTEXT);
	if (ElementSizeBytes != 4 && ElementSizeBytes != 8 && ElementSizeBytes != 16)
		die("elements of %u bytes are not of 4, 8 or 16", ElementSizeBytes);
	if (__builtin_mul_overflow(pitch, Height, &size))
		die("%zu rows of %zu bytes overflow", Height, pitch);
	if (size > memory_free_bytes())
		return CUDA_ERROR_OUT_OF_MEMORY;
	if (pitch > (size_t)settings.max_pitch)
		return CUDA_ERROR_INVALID_VALUE;
	*pPitch = pitch;
	return take(MEMORY_PLAIN, size, dptr);
}

CUresult cuMemAllocManaged(CUdeviceptr *dptr, size_t bytesize, unsigned flags)
{
	ENTER(MemAllocManaged, CALL_IN_CONTEXT);
	(void)flags;
	return take(MEMORY_MANAGED, bytesize, dptr);
}

CUresult cuMemAllocAsync(CUdeviceptr *dptr, size_t bytesize, CUstream hStream)
{
	ENTER(MemAllocAsync, CALL_IN_CONTEXT);
	stream_submit_marker(hStream);
	return take(MEMORY_POOLED, bytesize, dptr);
}

CUresult cuMemFree(CUdeviceptr dptr)
{
	ENTER(MemFree, CALL_CLEAN_UP);
	struct allocation *allocation = memory_require(dptr, 0);

	if (allocation->address != dptr || allocation->kind == MEMORY_VIRTUAL)
		die("%#llx did not come from an allocator", dptr);
	if (allocation->context)
		context_require_memory(allocation->context, "memory");
	memory_destroy(allocation);
	return CUDA_SUCCESS;
}
