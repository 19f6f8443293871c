/* SPDX-License-Identifier: MIT */
/* Host memory that the devices may reach. */
#include "libcuda/standin.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static LIST_HEAD(, registration) registrations;

struct registration *registration_find(uintptr_t address, size_t size)
{
	for (struct registration *r = LIST_FIRST(&registrations); r; r = LIST_NEXT(r, link))
		if (address < r->address + r->size && r->address < address + size)
			return r;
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

CUresult cuMemHostRegister(void *p, size_t bytesize, unsigned Flags)
{
	bool read_only = Flags & CU_MEMHOSTREGISTER_READ_ONLY;
	bool pinned = bytesize && pin((uintptr_t)p, bytesize, read_only);
	struct registration *registration;

	ENTER(MemHostRegister, CALL_IN_CONTEXT);
	if (registration_find((uintptr_t)p, bytesize))
		die("%zu bytes at %p overlap another registration", bytesize, p);
	if (read_only && settings.refuse_read_only)
		return CUDA_ERROR_NOT_SUPPORTED;
	if (!pinned)
		return CUDA_ERROR_INVALID_VALUE;
	registration = allocate(sizeof(*registration));
	registration->context = context_current();
	registration->address = (uintptr_t)p;
	registration->size = bytesize;
	registration->flags = Flags;
	LIST_INSERT_HEAD(&registrations, registration, link);
	ledger_add(registration->context, REGISTRATIONS, 1);
	return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *p)
{
	ENTER(MemHostUnregister, CALL_CLEAN_UP);
	struct registration *registration = registration_find((uintptr_t)p, 1);

	if (!registration || registration->address != (uintptr_t)p)
		die("%p is not the start of a registration", p);
	context_require(registration->context, "registration");
	if (registration->copies)
		die("the memory is unregistered with a copy in flight");
	if (!advise(registration->address, registration->size, MADV_NORMAL))
		die("the memory was unmapped while it was registered");
	LIST_REMOVE(registration, link);
	streams_drain(registration->context);
	ledger_add(registration->context, REGISTRATIONS, -1);
	free(registration);
	return CUDA_SUCCESS;
}
