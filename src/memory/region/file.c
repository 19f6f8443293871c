/* SPDX-License-Identifier: MIT */
/* This file makes regions of a file's page cache. */
#include "source/source.h"

#include "base/arith.h"
#include "base/thread.h"
#include "memory/region/registry.h"
#include "os/limits.h"
#include "os/populate.h"

static int map_range(struct pinstage_region *region, struct pinstage_file *file, uint64_t offset)
{
	uint64_t lead = offset % ps_page_size();
	int err = ps_file_map(file, offset - lead, lead + region->bytes, &region->own);

	if (err)
		return err;
	ps_object_hold(&file->object);
	region->file = file;
	region->file_end = offset + region->bytes;
	region->data = region->own.data + lead;
	region->wanted |= PINSTAGE_REGION_READ_ONLY;
	return ps_pages_withhold(&region->own);
}

static int check_range(struct pinstage_file *file, uint64_t offset, uint64_t size)
{
	uint64_t end;

	if (ps_file_sequential(file))
		return ps_fail(ESPIPE,
			       "%s is sequential and cannot be mapped; load it into a region",
			       file->name);
	if (!file->readable)
		return ps_fail(EBADF,
			       "%s is not open for reading; open it without PINSTAGE_FILE_WRITE",
			       file->name);
	return ps_file_check_range(file, offset, ps_add(offset, size, &end) ? end : UINT64_MAX);
}

int ps_region_check_file(const struct pinstage_region *region)
{
	return ps_file_check_version(region->file, region->mapped_at, region->bytes,
				     region->file_end);
}

/* Cached pages count as available until they are pinned, so the whole range needs room. */
static int build_region(struct pinstage_region *region, struct pinstage_file *file, uint64_t offset,
			struct pinstage_device *device)
{
	struct ps_population population = { .touch = PS_TOUCH_READ, .placement = PS_ANYWHERE };
	int changed, err = ps_file_watch_version(file, ps_now());

	region->mapped_at = ps_now();
	if (!err)
		err = map_range(region, file, offset);
	if (err)
		return err;
	population.pages = region->own;
	err = ps_region_claim(region, PS_ANYWHERE, region->own.bytes);
	if (!err)
		err = ps_populate(&population);
	if (!err)
		err = ps_region_lock_pages(region);
	if (!err)
		err = ps_region_attach(region, device);
	if (!err)
		err = ps_registry_add(region);
	changed = ps_region_check_file(region);
	return changed ? changed : err;
}

int pinstage_region_map_file(struct pinstage_file *file, uint64_t offset, uint64_t size,
			     const struct pinstage_region_options *options,
			     struct pinstage_region **region)
{
	struct pinstage_region *made = NULL;
	struct pinstage_region_options ours;
	int err = region ? ps_check(file) : ps_fail_null("the out-pointer");

	if (err)
		return err;
	err = ps_region_import_options(&ours, options, PINSTAGE_ORIGIN_FILE);
	if (!err)
		err = ps_region_new(PINSTAGE_ORIGIN_FILE, &ours, size, &made);
	if (!err)
		err = check_range(file, offset, size);
	if (!err)
		err = build_region(made, file, offset, ours.device);
	return ps_region_hand_out(made, err, ours.label, region);
}

int ps_region_map_window(struct pinstage_file *file, uint64_t offset, uint64_t size, bool cold,
			 struct pinstage_device *device, struct pinstage_region **out)
{
	const struct pinstage_region_options options = { 0 };
	bool by_dma = device->mapping_reader == PS_MAPPING_BY_DMA;
	struct pinstage_region *region = NULL;
	int err = ps_region_new(PINSTAGE_ORIGIN_FILE, &options, size, &region);

	if (!err)
		err = map_range(region, file, offset);
	/* The driver faults in what it registers, but should not wait for a disk to do so. */
	if (!err && (cold || !by_dma))
		err = ps_touch(region->own, PS_TOUCH_READ);
	if (!err && by_dma)
		err = ps_region_attach(region, device);
	return ps_region_hand_out(region, err, NULL, out);
}
