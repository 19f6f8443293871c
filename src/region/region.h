/* SPDX-License-Identifier: MIT */
#ifndef PS_REGION_REGION_H
#define PS_REGION_REGION_H

#include "device/device.h"
#include "host/pages.h"

#include <pinstage/region.h>

struct pinstage_region {
	struct ps_object object;
	struct ps_pages pages;
	bool strict;
	uint64_t fallbacks;
	struct pinstage_device *device; /* or NULL */
	bool attached;
	void *attachment;
};

/*
 * Allocation in steps, so that several threads can populate the pages in between: the first maps
 * and places them, the second locks and attaches them. If that fails, the region can only be
 * released.
 */
int ps_region_begin(uint64_t bytes, struct pinstage_device *device, bool strict,
		    struct pinstage_region **out);
int ps_region_finish(struct pinstage_region *region);

/*
 * A read-only region of a file's page cache, from an offset that is a multiple of the page size. It
 * is attached if the device reads mappings by DMA. Cold says that it has yet to be read from disk.
 */
int ps_region_map_file(int fd, uint64_t offset, uint64_t bytes, bool cold,
		       struct pinstage_device *device, struct pinstage_region **out);

/* For a region that was allocated. */
uint64_t ps_region_pinned_bytes(const struct pinstage_region *region);

#endif
