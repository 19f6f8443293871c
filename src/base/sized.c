/* SPDX-License-Identifier: MIT */
#include "base/sized.h"

#include "base/arith.h"
#include "base/error.h"

#include <string.h>

/* No struct will grow this large, so a larger size is an uninitialised one. */
#define LARGEST_STRUCT 16384

static int size_of(const void *theirs, const struct ps_sized *type, uint64_t *size)
{
	memcpy(size, theirs, sizeof(*size));
	if (*size < type->first_size || *size > LARGEST_STRUCT || *size % sizeof(*size))
		return ps_fail(EINVAL, "struct_size is %" PRIu64 "; set it to sizeof(struct %s)",
			       *size, type->name);
	return 0;
}

int ps_sized_import(void *ours, const void *theirs, const struct ps_sized *type)
{
	const unsigned char *bytes = theirs;
	uint64_t size;
	int err;

	memset(ours, 0, type->size);
	if (!theirs)
		return 0;
	err = size_of(theirs, type, &size);
	if (err)
		return err;
	for (uint64_t i = type->size; i < size; i++)
		if (bytes[i])
			return ps_fail(E2BIG,
				       "struct %s sets a field at byte %" PRIu64
				       " that this library does not know; use a newer one",
				       type->name, i);
	memcpy(ours, theirs, ps_min(size, type->size));
	return 0;
}

int ps_sized_import_nth(void *ours, const void *array, uint64_t index, const struct ps_sized *type,
			const char *kind)
{
	const char *theirs;
	uint64_t size;

	memcpy(&size, array, sizeof(size));
	theirs = (const char *)array + index * size;
	if (memcmp(theirs, &size, sizeof(size)) != 0)
		return ps_fail(EINVAL,
			       "%s %" PRIu64 ": its struct_size differs from that of the first",
			       kind, index);
	return ps_sized_import(ours, theirs, type);
}

int ps_sized_export(void *theirs, const void *ours, const struct ps_sized *type)
{
	uint64_t size;
	int err;

	if (!theirs)
		return ps_fail(EINVAL, "the struct %s must not be NULL", type->name);
	err = size_of(theirs, type, &size);
	if (err)
		return err;
	memset(theirs, 0, size);
	memcpy(theirs, ours, ps_min(size, type->size));
	memcpy(theirs, &size, sizeof(size));
	return 0;
}

int ps_sized_export_nth(void *array, uint64_t index, const void *ours, const struct ps_sized *type)
{
	uint64_t size;
	int err = size_of(array, type, &size);

	if (err)
		return err;
	return ps_sized_export(memcpy((char *)array + index * size, &size, sizeof(size)), ours,
			       type);
}

int ps_check_flags(uint64_t flags, uint64_t known, const char *name)
{
	if (flags & ~known)
		return ps_fail(EINVAL, "unknown %s flags 0x%" PRIx64 "; use a newer library", name,
			       flags & ~known);
	return 0;
}
