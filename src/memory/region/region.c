/* SPDX-License-Identifier: MIT */
/* This file makes, describes and releases regions of every origin. */
#include "memory/region/region.h"

#include "base/geometry/shape.h"
#include "base/label.h"
#include "base/sized.h"
#include "memory/region/registry.h"
#include "os/memory_budget.h"
#include "os/page_info.h"
#include "source/source.h"

#include <stdlib.h>

int ps_region_new(enum pinstage_origin origin, const struct pinstage_region_options *options,
		  uint64_t size, struct pinstage_region **out)
{
	struct pinstage_region *region;

	if (!size)
		return ps_fail(EINVAL, "a region cannot be empty; ask for at least one byte");
	region = ps_labelled_new(struct pinstage_region, options->label);
	if (!region)
		return ps_fail_memory();
	pthread_mutex_init(&region->lock, NULL);
	region->origin = origin;
	region->wanted = options->flags;
	region->shape = ps_shape_linear(size);
	region->bytes = size;
	region->writable = origin != PINSTAGE_ORIGIN_FILE;
	*out = region;
	return 0;
}

int ps_region_hand_out(struct pinstage_region *region, int err, const char *label,
		       struct pinstage_region **out)
{
	if (err)
		pinstage_region_release(region);
	else
		*out = region;
	return ps_error_label(err, "region", label);
}

int ps_region_tolerate(struct pinstage_region *region, int err, enum pinstage_fallback fallback)
{
	if (!err || (region->wanted & PINSTAGE_REGION_STRICT))
		return err;
	region->fallbacks |= fallback;
	return 0;
}

int ps_region_claim(struct pinstage_region *region, struct ps_placement placement, uint64_t bytes)
{
	int err = ps_memory_budget_claim(placement, bytes);

	region->claimed_bytes += err ? 0 : bytes;
	return err;
}

void ps_region_unclaim(struct pinstage_region *region)
{
	ps_memory_budget_unclaim(region->claimed_bytes);
	region->claimed_bytes = 0;
}

int ps_region_lock_pages(struct pinstage_region *region)
{
	struct ps_pages pages = ps_pages_around(region->data, region->bytes);
	int err = region->locked ? 0 : ps_pages_lock(&pages);

	region->locked = !err;
	if (region->locked)
		ps_region_unclaim(region);
	return ps_region_tolerate(region, err, PINSTAGE_FALLBACK_LOCK);
}

void *pinstage_region_data(const struct pinstage_region *region)
{
	return region && !ps_object_inherited(&region->object) ? region->data : NULL;
}

struct pinstage_region_info ps_region_describe(struct pinstage_region *region)
{
	struct pinstage_region_info info = {
		.bytes = region->bytes,
		.pinned_bytes = region->locked ? region->bytes : 0,
		.flags = region->wanted & PINSTAGE_REGION_READ_ONLY,
		.label = region->label,
		.origin = region->origin,
		.locked = region->locked,
		.grid = ps_shape_grid(&region->shape, (uintptr_t)region->data),
	};

	pthread_mutex_lock(&region->lock);
	info.fallbacks = region->fallbacks;
	for (const struct ps_attachment *attachment = region->attachments; attachment;
	     attachment = attachment->next) {
		info.devices++;
		if (attachment->device->attach_pins)
			info.pinned_bytes = region->bytes;
		if (attachment->device->backend->attach_has_flags)
			info.flags = attachment->registration.flags;
	}
	pthread_mutex_unlock(&region->lock);
	return info;
}

int pinstage_region_query(const struct pinstage_region *region, struct pinstage_region_info *info)
{
	struct pinstage_region_info ours;
	int err = ps_check(region);

	if (err)
		return err;
	ours = ps_region_describe(ps_mutable(region));
	if (region->file)
		err = ps_region_check_file(region);
	if (!err)
		err = ps_sized_export(info, &ours, PS_SIZED(region_info));
	return ps_error_label(err, "region", region->label);
}

int pinstage_region_query_pages(const struct pinstage_region *region,
				struct pinstage_page_info *info)
{
	struct pinstage_page_info ours = { 0 };
	int err = ps_check(region);

	if (err)
		return err;
	err = ps_page_info_sizes(region->data, region->bytes, &ours);
	if (!err) {
		ps_page_info_nodes(region->data, region->bytes, &ours);
		err = ps_sized_export(info, &ours, PS_SIZED(page_info));
	}
	return ps_error_label(err, "region", region->label);
}

static void release_parent(void *region)
{
	pinstage_region_release(region);
}

int pinstage_buffer_wrap_region(struct pinstage_region *region, struct pinstage_buffer **buffer)
{
	int err = ps_check(region);

	if (err)
		return err;
	if (region->writable)
		err = pinstage_buffer_wrap_host(NULL, region->data, ps_shape_bytes(&region->shape),
						buffer);
	else
		err = ps_fail(EACCES, "memory that is not writable, or maps a file, cannot be a "
				      "buffer; copy from it with pinstage_buffer_write");
	if (!err) {
		ps_object_hold(&region->object);
		(*buffer)->memory.shape = region->shape;
		(*buffer)->memory.linear = !region->pitched;
		(*buffer)->parent = region;
		(*buffer)->release_parent = release_parent;
	}
	return ps_error_label(err, "region", region->label);
}

void pinstage_region_release(struct pinstage_region *region)
{
	if (!region || !ps_object_drop(&region->object))
		return;
	/* The address may be another region's as soon as it is unmapped or, if adopted, unlisted.
	 */
	if (region->origin != PINSTAGE_ORIGIN_ADOPTED)
		ps_registry_remove(region);
	if (ps_region_detach_all(region) && !region->abandoned)
		ps_pages_unmap(&region->own);
	ps_mlock_ref_release(region->mlock_ref);
	ps_registry_remove(region);
	ps_region_unclaim(region);
	pinstage_file_release(region->file);
	pthread_mutex_destroy(&region->lock);
	free(region);
}
