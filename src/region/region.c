/* SPDX-License-Identifier: MIT */
#include "region/region.h"

#include "base/sized.h"
#include "host/node.h"

#include <stdlib.h>

/* Takes over the pages, also on failure. */
static int adopt(struct ps_pages pages, struct pinstage_device *device,
		 struct pinstage_region **out)
{
	struct pinstage_region *region = calloc(1, sizeof(*region));
	int err = region ? ps_pages_withhold(&pages) : ps_fail_memory();

	if (err) {
		free(region);
		ps_pages_unmap(&pages);
		return err;
	}
	ps_object_init(&region->object);
	region->pages = pages;
	region->device = device;
	if (device)
		ps_object_hold(&device->object);
	*out = region;
	return 0;
}

static int hand_over(struct pinstage_region *region, int err, struct pinstage_region **out)
{
	if (err)
		pinstage_region_release(region);
	else
		*out = region;
	return err;
}

static int tolerate(struct pinstage_region *region, int err, enum pinstage_fallback fallback)
{
	if (!err || region->strict)
		return err;
	region->fallbacks |= fallback;
	return 0;
}

static int attach(struct pinstage_region *region, bool read_only)
{
	int err = ps_device_attach(region->device, region->pages.data, region->pages.bytes,
				   read_only, &region->attachment);

	region->attached = !err;
	return err;
}

int ps_region_begin(uint64_t bytes, struct pinstage_device *device, bool strict,
		    struct pinstage_region **out)
{
	struct pinstage_region *region;
	struct ps_pages pages;
	int err = ps_pages_reserve(&pages, bytes);

	if (!err)
		err = adopt(pages, device, &region);
	if (err)
		return err;
	region->strict = strict;
	if (device && device->info.numa_node != PS_NO_NODE)
		err = tolerate(region,
			       ps_node_prefer(device->info.numa_node, pages.data, pages.bytes),
			       PINSTAGE_FALLBACK_PLACEMENT);
	return hand_over(region, err, out);
}

int ps_region_finish(struct pinstage_region *region)
{
	int err = tolerate(region, ps_pages_lock(&region->pages), PINSTAGE_FALLBACK_LOCK);

	return err || !region->device ? err : attach(region, false);
}

int pinstage_region_alloc(uint64_t size, const struct pinstage_region_options *options,
			  struct pinstage_region **out)
{
	struct pinstage_region_options ours;
	struct pinstage_region *region;
	struct pinstage_device *device;
	int err;

	if (!out)
		return ps_fail_null("the out-pointer");
	if (!size)
		return ps_fail(EINVAL, "a region cannot be empty; ask for at least one byte");
	err = ps_sized_import(&ours, sizeof(ours), options, "pinstage_region_options");
	device = ours.device;
	if (!err)
		err = ps_check_flags(ours.flags, PINSTAGE_REGION_STRICT, "region");
	if (!err && device)
		err = ps_check(device);
	if (!err)
		err = ps_region_begin(size, device, ours.flags & PINSTAGE_REGION_STRICT, &region);
	if (err)
		return err;
	ps_pages_populate(region->pages.data, region->pages.bytes);
	return hand_over(region, ps_region_finish(region), out);
}

int ps_region_map_file(int fd, uint64_t offset, uint64_t bytes, bool cold,
		       struct pinstage_device *device, struct pinstage_region **out)
{
	bool by_dma = device->mapping_reader == PS_MAPPING_BY_DMA;
	struct pinstage_region *region;
	struct ps_pages pages;
	int err = ps_pages_map_file(&pages, fd, offset, bytes);

	if (!err)
		err = adopt(pages, device, &region);
	if (err)
		return err;
	/* The driver faults in what it registers, but should not wait for a disk to do so. */
	if (cold || !by_dma)
		err = ps_pages_read_in(&pages);
	if (!err && by_dma)
		err = attach(region, true);
	return hand_over(region, err, out);
}

uint64_t ps_region_pinned_bytes(const struct pinstage_region *region)
{
	bool locked = !(region->fallbacks & PINSTAGE_FALLBACK_LOCK);

	return locked || (region->attached && region->device->attach_pins) ? region->pages.bytes
									   : 0;
}

void *pinstage_region_data(const struct pinstage_region *region)
{
	return region && !ps_object_inherited(&region->object) ? region->pages.data : NULL;
}

int pinstage_region_query(const struct pinstage_region *region, struct pinstage_region_info *info)
{
	struct pinstage_region_info ours = { 0 };
	int err = ps_check(region);

	if (err)
		return err;
	ours.bytes = region->pages.bytes;
	ours.pinned_bytes = ps_region_pinned_bytes(region);
	ours.fallbacks = region->fallbacks;
	return ps_sized_export(info, &ours, sizeof(ours), "pinstage_region_info");
}

void pinstage_region_release(struct pinstage_region *region)
{
	if (!region || !ps_object_drop(&region->object))
		return;
	if (!region->attached ||
	    ps_device_detach(region->device, region->pages.data, region->attachment))
		ps_pages_unmap(&region->pages);
	pinstage_device_release(region->device);
	free(region);
}
