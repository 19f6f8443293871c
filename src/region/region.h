/* SPDX-License-Identifier: MIT */
#ifndef PS_REGION_REGION_H
#define PS_REGION_REGION_H

#include "device/device.h"
#include "host/pages.h"

#include <pinstage/region.h>

struct pinstage_region {
	struct ps_object object;
	struct ps_pages pages;
	uint64_t fallbacks;
	struct pinstage_device *device; /* that it is attached to, if any */
	void *attachment;
};

/*
 * A read-only region of a file's page cache, from an offset that is a multiple of the page size. It
 * is attached if the device reads mappings by DMA.
 */
int ps_region_map_file(int fd, uint64_t offset, uint64_t bytes, struct pinstage_device *device,
		       struct pinstage_region **region);

/* For a region that was allocated. */
uint64_t ps_region_pinned_bytes(const struct pinstage_region *region);

#endif
