/* SPDX-License-Identifier: MIT */
#include "region/region.h"

#include "base/sized.h"
#include "host/node.h"

#include <stdlib.h>

/* Takes over the pages, also on failure. */
static int adopt(struct ps_pages pages, struct pinstage_device *device, bool read_only,
		 struct pinstage_region **out)
{
	struct pinstage_region *region = calloc(1, sizeof(*region));
	int err = region ? 0 : ps_fail_memory();

	if (!err && device)
		err = ps_device_attach(device, pages.data, pages.bytes, read_only,
				       &region->attachment);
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

int pinstage_region_alloc(uint64_t size, const struct pinstage_region_options *options,
			  struct pinstage_region **region)
{
	struct pinstage_region_options ours;
	struct pinstage_device *device;
	uint64_t fallbacks = 0;
	struct ps_pages pages;
	int err;

	if (!region)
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
		err = ps_pages_pin(&pages, size, device ? device->info.numa_node : PS_NO_NODE,
				   ours.flags & PINSTAGE_REGION_STRICT, &fallbacks);
	if (!err)
		err = adopt(pages, device, false, region);
	if (!err)
		(*region)->fallbacks = fallbacks;
	return err;
}

int ps_region_map_file(int fd, uint64_t offset, uint64_t bytes, struct pinstage_device *device,
		       struct pinstage_region **region)
{
	struct ps_pages pages;
	int err = ps_pages_map_file(&pages, fd, offset, bytes);

	if (err)
		return err;
	return adopt(pages, device->mapping_reader == PS_MAPPING_BY_DMA ? device : NULL, true,
		     region);
}

uint64_t ps_region_pinned_bytes(const struct pinstage_region *region)
{
	bool locked = !(region->fallbacks & PINSTAGE_FALLBACK_LOCK);

	return locked || (region->device && region->device->attach_pins) ? region->pages.bytes : 0;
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
	if (!region->device ||
	    ps_device_detach(region->device, region->pages.data, region->attachment))
		ps_pages_unmap(&region->pages);
	pinstage_device_release(region->device);
	free(region);
}
