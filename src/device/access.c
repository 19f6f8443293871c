/* SPDX-License-Identifier: MIT */
#include "device/access.h"

#include "base/arith.h"
#include "base/sized.h"

/* By bit. */
static const char *const names[] = {
	"DEVICE_READ_ONLY", "DEVICE_WRITE_ONLY",
	"HOST_READ_ONLY",   "HOST_WRITE_ONLY",
	"HOST_NO_ACCESS",   "USE_HOST",
	"COPY_HOST",	    "ALLOC_HOST",
	"SUB_BUFFER",	    "OWNED",
};

/* Of each set, at most one. */
static const uint64_t rivals[] = { PS_DEVICE_ACCESS, PS_HOST_ACCESS, PS_WITH_DATA,
				   PS_IN_HOST_MEMORY };

static const char *first_name(uint64_t flags)
{
	return names[__builtin_ctzll(flags)];
}

int ps_access_check_flags(uint64_t flags, uint64_t useful)
{
	int err = ps_check_flags(flags, (UINT64_C(1) << PS_COUNT(names)) - 1, "memory");

	if (!err && (flags & ~useful))
		return ps_fail(EINVAL,
			       "PINSTAGE_MEMORY_%s has no meaning in this call; leave it out",
			       first_name(flags & ~useful));
	for (size_t i = 0; !err && i < PS_COUNT(rivals); i++) {
		uint64_t set = flags & rivals[i];
		uint64_t others = set & (set - 1);

		if (others)
			return ps_fail(
				EINVAL,
				"PINSTAGE_MEMORY_%s contradicts PINSTAGE_MEMORY_%s; choose one",
				first_name(set), first_name(others));
	}
	return err;
}

int ps_access_import(struct pinstage_memory_options *ours,
		     const struct pinstage_memory_options *theirs, uint64_t useful)
{
	int err = ps_sized_import(ours, theirs, PS_SIZED(memory_options));

	if (!err)
		err = ps_access_check_flags(ours->flags, useful);
	if (err || (ours->flags & PS_WITH_DATA) ||
	    !(ours->data || ours->data_bytes || ours->data_row_pitch || ours->data_plane_pitch))
		return err;
	return ps_fail(EINVAL, "the options describe data, which only new memory with "
			       "PINSTAGE_MEMORY_USE_HOST or PINSTAGE_MEMORY_COPY_HOST takes");
}

static int inherit_one(uint64_t *flags, uint64_t parents, uint64_t set)
{
	uint64_t own = *flags & set, theirs = parents & set;

	if (!own)
		*flags |= theirs;
	else if (theirs && own != theirs && own != PINSTAGE_MEMORY_HOST_NO_ACCESS)
		return ps_fail(
			EINVAL,
			"PINSTAGE_MEMORY_%s contradicts the memory's own PINSTAGE_MEMORY_%s; "
			"leave it out",
			first_name(own), first_name(theirs));
	return 0;
}

int ps_access_inherit(uint64_t *flags, uint64_t parents)
{
	int err = inherit_one(flags, parents, PS_DEVICE_ACCESS);

	return err ? err : inherit_one(flags, parents, PS_HOST_ACCESS);
}

int ps_access_check_host(uint64_t flags, enum ps_direction direction)
{
	bool writing = direction == PS_TO_DEVICE;
	uint64_t bars =
		flags & PS_HOST_ACCESS &
		~(writing ? PINSTAGE_MEMORY_HOST_WRITE_ONLY : PINSTAGE_MEMORY_HOST_READ_ONLY);

	if (!bars)
		return 0;
	return ps_fail(
		EACCES,
		"the host may not %s memory that is PINSTAGE_MEMORY_%s; make it without that "
		"flag, or copy through another buffer",
		writing ? "write" : "read", first_name(bars));
}
