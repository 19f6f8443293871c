/* SPDX-License-Identifier: MIT */
/* This file makes regions of the caller's own memory. */
#include "memory/region/registry.h"
#include "os/limits.h"
#include "os/mapping.h"
#include "os/populate.h"

struct adoption {
	struct pinstage_region *region;
	bool maybe_hugetlb; /* Only the slower reading of the mappings can tell for sure. */
};

/* The kernel would not know that a device had dirtied the pages of a file. */
static bool device_may_write(const struct ps_mapping *mapping)
{
	return mapping->writable && !(mapping->shared && mapping->on_disk);
}

static int check_access(const struct ps_mapping *mapping, void *context)
{
	struct adoption *adoption = context;
	struct pinstage_region *region = adoption->region;

	adoption->maybe_hugetlb |= mapping->has_inode && !mapping->on_disk;
	if (!mapping->readable)
		return ps_fail(EFAULT,
			       "the memory at %p cannot be read; check the address and the size",
			       (void *)mapping->pages.data);
	region->writable &= device_may_write(mapping);
	if (!region->writable && !(region->wanted & PINSTAGE_REGION_READ_ONLY))
		return ps_fail(EACCES,
			       "the memory at %p %s; adopt it with PINSTAGE_REGION_READ_ONLY",
			       (void *)mapping->pages.data,
			       mapping->writable ? "maps a file, which a device must not write"
						 : "is not writable");
	return 0;
}

/*
 * Pages that can be written are faulted in for writing even if devices only read them. Else the
 * driver could pin the kernel's page of zeros, and the CPU's first write would go to another.
 */
static int take_in(const struct ps_mapping *mapping, void *context)
{
	struct pinstage_region *region = context;
	bool writing = device_may_write(mapping);
	bool page_cache = mapping->on_disk && !writing,
	     hugetlb = mapping->page_bytes > ps_page_size();
	enum ps_touch write = mapping->on_disk ? PS_TOUCH_COPY : PS_TOUCH_WRITE;
	struct ps_population population = {
		.pages = mapping->pages,
		.touch = writing ? write : PS_TOUCH_READ,
		.unit = mapping->page_bytes,
		.new_bytes = page_cache || hugetlb ? 0 : ps_mapping_absent_bytes(mapping),
		.placement = { .node = PS_NO_NODE, .mapping = mapping->pages.data },
	};
	int err = page_cache ? ps_region_claim(region, PS_ANYWHERE, mapping->pages.bytes) : 0;

	if (!err)
		err = ps_populate(&population);
	return err ? err : ps_mlock_ref_add(&region->mlock_ref, mapping->pages);
}

static int build_region(struct pinstage_region *region, char *data, struct pinstage_device *device)
{
	struct adoption adoption = { .region = region };
	struct ps_pages pages;
	int err;

	if (region->bytes > INT64_MAX || (uintptr_t)data > INT64_MAX - region->bytes)
		return ps_fail(EFAULT,
			       "%s at %p passes the end of memory; check the address and the size",
			       PS_SIZE(region->bytes), (void *)data);
	region->data = data;
	pages = ps_pages_around(data, region->bytes);
	err = ps_mappings_visit(pages, false, check_access, &adoption);
	if (!err)
		err = ps_registry_add(region);
	if (!err)
		err = ps_mappings_visit(pages, adoption.maybe_hugetlb, take_in, region);
	if (!err)
		err = ps_region_lock_pages(region);
	return err ? err : ps_region_attach(region, device);
}

int pinstage_region_adopt(void *data, uint64_t size, const struct pinstage_region_options *options,
			  struct pinstage_region **region)
{
	struct pinstage_region *made = NULL;
	struct pinstage_region_options ours;
	int err;

	if (!data || !region)
		return ps_fail_null("the data and the out-pointer");
	err = ps_region_import_options(&ours, options, PINSTAGE_ORIGIN_ADOPTED);
	if (!err)
		err = ps_region_new(PINSTAGE_ORIGIN_ADOPTED, &ours, size, &made);
	if (!err)
		err = build_region(made, data, ours.device);
	return ps_region_hand_out(made, err, ours.label, region);
}
