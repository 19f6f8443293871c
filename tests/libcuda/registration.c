/* SPDX-License-Identifier: MIT */
/* Host memory that the devices may reach. */
#include "libcuda/standin.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PORTABLE CU_MEMHOSTREGISTER_PORTABLE
#define DEVICEMAP CU_MEMHOSTREGISTER_DEVICEMAP
#define READ_ONLY CU_MEMHOSTREGISTER_READ_ONLY

/* All that the driver promises for a small allocation, which it cuts from a larger one. */
#define SMALL_ALIGNMENT 512

static LIST_HEAD(, registration) registrations;

struct registration *registration_find(uintptr_t address, size_t size)
{
	for (struct registration *r = LIST_FIRST(&registrations); r; r = LIST_NEXT(r, link))
		if (address < r->address + r->size && r->address < address + size)
			return r;
	return NULL;
}

void registration_require(const struct registration *registration, bool writing)
{
	if (writing && registration->flags & READ_ONLY)
		die("the destination is registered read-only");
	if (!(registration->flags & PORTABLE))
		context_require_memory(registration->context, "registration");
}

static size_t alias_stride(const struct registration *registration)
{
	return (registration->size / GRANULE + 2) * GRANULE;
}

static CUdeviceptr alias_here(const struct registration *registration)
{
	return (uintptr_t)registration->aliases + registration->address % (size_t)getpagesize() +
	       (size_t)context_current()->device * alias_stride(registration);
}

struct registration *registration_find_alias(CUdeviceptr pointer)
{
	for (struct registration *r = LIST_FIRST(&registrations); r; r = LIST_NEXT(r, link))
		if (r->aliases && pointer - (uintptr_t)r->aliases < DEVICES * alias_stride(r))
			return r;
	return NULL;
}

uint8_t *registration_resolve(CUdeviceptr pointer, size_t size)
{
	for (struct registration *r = LIST_FIRST(&registrations); r; r = LIST_NEXT(r, link)) {
		size_t offset = pointer - alias_here(r);

		if (!r->aliases || offset >= r->size)
			continue;
		if (size > r->size - offset)
			die("%zu bytes at %#llx are out of bounds", size, pointer);
		return (uint8_t *)r->address + offset;
	}
	return NULL;
}

/* False also where part of the range is not mapped. */
static bool advise(uintptr_t address, size_t size, int advice)
{
	size_t lead = address % (size_t)getpagesize();

	return madvise((void *)(address - lead), lead + size, advice) == 0;
}

/* Pinning faults every page in, and fails past the end of a file or without the right access. */
static bool pin(uintptr_t address, size_t size, bool read_only)
{
	int advice = read_only ? MADV_POPULATE_READ : MADV_POPULATE_WRITE;
	bool kernel_can_tell = advise(0, 0, advice);

	return !kernel_can_tell || advise(address, size, advice);
}

static void add(void *memory, size_t size, unsigned flags, void *mapping)
{
	struct registration *registration = allocate(sizeof(*registration));

	registration->context = context_of_memory();
	registration->address = (uintptr_t)memory;
	registration->size = size;
	registration->flags = flags;
	registration->mapping = mapping;
	if (flags & DEVICEMAP)
		registration->aliases = memory_map(DEVICES * alias_stride(registration), PROT_NONE);
	LIST_INSERT_HEAD(&registrations, registration, link);
	ledger_add(registration->context, mapping ? HOST_ALLOCATIONS : REGISTRATIONS, 1);
}

static void destroy(struct registration *registration)
{
	registration_require(registration, false);
	if (registration->copies)
		die("the memory is %s with a copy in flight",
		    registration->mapping ? "freed" : "unregistered");
	if (registration->textures)
		die("the memory is given up under a live texture object");
	if (!advise(registration->address, registration->size, MADV_NORMAL))
		die("the memory was unmapped while it was registered");
	LIST_REMOVE(registration, link);
	streams_drain(registration->flags & PORTABLE ? NULL : registration->context);
	ledger_add(registration->context, registration->mapping ? HOST_ALLOCATIONS : REGISTRATIONS,
		   -1);
	if (registration->aliases)
		memory_unmap(registration->aliases, DEVICES * alias_stride(registration));
	if (registration->mapping)
		memory_unmap(registration->mapping, registration->size);
	free(registration);
}

CUresult cuMemHostRegister(void *p, size_t bytesize, unsigned Flags)
{
	bool pinned = bytesize && pin((uintptr_t)p, bytesize, Flags & READ_ONLY);

	ENTER(MemHostRegister, CALL_IN_CONTEXT);
	if (Flags & ~(unsigned)(PORTABLE | DEVICEMAP | READ_ONLY))
		die("flags %#x are not implemented", Flags);
	if (registration_find((uintptr_t)p, bytesize)) {
		if (!settings.expect_overlaps)
			die("%zu bytes at %p overlap another registration", bytesize, p);
		return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
	}
	if (Flags & READ_ONLY && settings.refuse_read_only)
		return CUDA_ERROR_NOT_SUPPORTED;
	if (!pinned)
		return CUDA_ERROR_INVALID_VALUE;
	if (bytesize > settings.max_registration_bytes)
		return CUDA_ERROR_OUT_OF_MEMORY;
	add(p, bytesize, Flags, NULL);
	return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *p)
{
	ENTER(MemHostUnregister, CALL_CLEAN_UP);
	struct registration *registration = registration_find((uintptr_t)p, 1);

	if (!registration || registration->mapping || registration->address != (uintptr_t)p)
		die("%p is not the start of a registration", p);
	destroy(registration);
	return settings.fail_unregistering ? completion_result() : CUDA_SUCCESS;
}

/* Every other small allocation, beginning with the first, does not start on a page. */
CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags)
{
	static unsigned small_ones;
	uint8_t *mapping;

	ENTER(MemHostAlloc, CALL_IN_CONTEXT);
	if (Flags & ~(unsigned)(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP |
				CU_MEMHOSTALLOC_WRITECOMBINED))
		die("flags %#x are not implemented", Flags);
	if (!bytesize)
		return CUDA_ERROR_INVALID_VALUE;
	if (bytesize / (size_t)getpagesize() > (size_t)sysconf(_SC_PHYS_PAGES))
		return CUDA_ERROR_OUT_OF_MEMORY;
	mapping = memory_map(bytesize, PROT_READ | PROT_WRITE);
	*pp = mapping + (bytesize < GRANULE && small_ones++ % 2 == 0 ? SMALL_ALIGNMENT : 0);
	add(memset(*pp, STANDIN_POISON, bytesize), bytesize, Flags, mapping);
	return CUDA_SUCCESS;
}

static struct registration *require_host_allocation(const void *p)
{
	struct registration *registration = registration_find((uintptr_t)p, 1);

	if (!registration || !registration->mapping)
		die("%p did not come from cuMemHostAlloc", p);
	return registration;
}

CUresult cuMemFreeHost(void *p)
{
	ENTER(MemFreeHost, CALL_CLEAN_UP);
	struct registration *registration = require_host_allocation(p);

	if (registration->address != (uintptr_t)p)
		die("%p is not the start of an allocation", p);
	destroy(registration);
	return settings.fail_unregistering ? completion_result() : CUDA_SUCCESS;
}

CUresult cuMemHostGetFlags(unsigned *pFlags, void *p)
{
	ENTER(MemHostGetFlags, CALL_IN_CONTEXT);
	struct registration *registration = require_host_allocation(p);

	registration_require(registration, false);
	*pFlags = registration->flags;
	return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *pdptr, void *p, unsigned Flags)
{
	ENTER(MemHostGetDevicePointer, CALL_IN_CONTEXT);
	struct registration *registration = registration_find((uintptr_t)p, 1);

	if (Flags || !registration || !registration->aliases)
		return CUDA_ERROR_INVALID_VALUE;
	registration_require(registration, false);
	*pdptr = alias_here(registration) + ((uintptr_t)p - registration->address);
	return CUDA_SUCCESS;
}
