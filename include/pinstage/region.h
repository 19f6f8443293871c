/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_REGION_H
#define PINSTAGE_REGION_H

#include <pinstage/common.h>

PINSTAGE_BEGIN_DECLS

enum pinstage_region_flag {
	/* Fail where the region would otherwise report a fallback. */
	PINSTAGE_REGION_STRICT = 1 << 0,
};

struct pinstage_region_options {
	uint64_t struct_size;
	uint64_t flags;			/* enum pinstage_region_flag */
	struct pinstage_device *device; /* place it on this device's node and attach it there */
};

struct pinstage_region_info {
	uint64_t struct_size;
	uint64_t bytes;	       /* the size asked for, rounded up to a base page */
	uint64_t pinned_bytes; /* bytes if it is locked or the CUDA driver pinned it, else 0 */
	uint64_t fallbacks;    /* PINSTAGE_FALLBACK_LOCK and PINSTAGE_FALLBACK_PLACEMENT */
};

/*
 * Allocates zeroed, page-aligned, page-locked host memory, on huge pages where the system has
 * them. Attaching it to a device registers it with CUDA, or wraps it for OpenCL and keeps the wrap
 * mapped. Children of fork() do not inherit the memory.
 *
 * The region is owned by the caller. -EINVAL: size 0. -ENOMEM: more than is available.
 */
PINSTAGE_API int pinstage_region_alloc(uint64_t size, const struct pinstage_region_options *options,
				       struct pinstage_region **region);

/* Borrowed: it lives as long as the region. NULL for NULL. */
PINSTAGE_API void *pinstage_region_data(const struct pinstage_region *region);

PINSTAGE_API int pinstage_region_query(const struct pinstage_region *region,
				       struct pinstage_region_info *info);

/* No copy may still be using the memory. On CUDA this waits for running kernels. */
PINSTAGE_API void pinstage_region_release(struct pinstage_region *region);

PINSTAGE_END_DECLS

#endif
