/* SPDX-License-Identifier: MIT */
#include "base/sized.h"

#include "base/error.h"

#include <string.h>

/* No struct will grow this large, so a larger size is an uninitialised one. */
#define LARGEST_STRUCT 16384

static int size_of(const void *theirs, size_t least, const char *name, uint64_t *size)
{
	memcpy(size, theirs, sizeof(*size));
	if (*size < least || *size > LARGEST_STRUCT || *size % sizeof(*size))
		return ps_fail(EINVAL, "struct_size is %" PRIu64 "; set it to sizeof(struct %s)",
			       *size, name);
	return 0;
}

int ps_sized_import(void *ours, size_t our_size, const void *theirs, const char *name)
{
	const unsigned char *bytes = theirs;
	uint64_t size;
	int err;

	memset(ours, 0, our_size);
	if (!theirs)
		return 0;
	err = size_of(theirs, our_size, name, &size);
	if (err)
		return err;
	for (uint64_t i = our_size; i < size; i++)
		if (bytes[i])
			return ps_fail(E2BIG,
				       "struct %s sets a field at byte %" PRIu64
				       " that this library does not know; use a newer one",
				       name, i);
	memcpy(ours, theirs, our_size);
	return 0;
}

int ps_sized_import_nth(void *ours, size_t our_size, const void *array, uint64_t index,
			const char *name, const char *kind)
{
	const char *theirs;
	uint64_t size;

	memcpy(&size, array, sizeof(size));
	theirs = (const char *)array + index * size;
	if (memcmp(theirs, &size, sizeof(size)) != 0)
		return ps_fail(EINVAL,
			       "%s %" PRIu64 ": its struct_size differs from that of the first",
			       kind, index);
	return ps_sized_import(ours, our_size, theirs, name);
}

int ps_sized_export(void *theirs, const void *ours, size_t our_size, const char *name)
{
	uint64_t size;
	int err;

	if (!theirs)
		return ps_fail(EINVAL, "the struct %s must not be NULL", name);
	err = size_of(theirs, our_size, name, &size);
	if (err)
		return err;
	memset(theirs, 0, size);
	memcpy(theirs, ours, our_size);
	memcpy(theirs, &size, sizeof(size));
	return 0;
}

int ps_sized_export_nth(void *array, uint64_t index, const void *ours, size_t our_size,
			const char *name)
{
	uint64_t size;
	int err = size_of(array, our_size, name, &size);

	if (err)
		return err;
	return ps_sized_export(memcpy((char *)array + index * size, &size, sizeof(size)), ours,
			       our_size, name);
}

int ps_check_flags(uint64_t flags, uint64_t known, const char *name)
{
	if (flags & ~known)
		return ps_fail(EINVAL, "unknown %s flags 0x%" PRIx64 "; use a newer library", name,
			       flags & ~known);
	return 0;
}
