/* SPDX-License-Identifier: MIT */
/*
 * This file allocates regions. The order of calls is mmap, mbind, madvise, populate, mlock,
 * register.
 */
#include "base/arith.h"
#include "base/geometry/shape.h"
#include "memory/region/registry.h"
#include "os/limits.h"
#include "os/memory_budget.h"
#include "os/page_info.h"
#include "os/populate.h"

#include <string.h>

/* cuMemAllocPitch() chooses this unit too, so rows on both sides line up for one straight copy. */
#define PITCH_UNIT 512

/* If the placement is refused, the region goes without one. */
static int reserve_pages(struct pinstage_region *region, enum pinstage_pages kind,
			 struct ps_placement *placement)
{
	uint64_t size = ps_shape_bytes(&region->shape);
	int err = ps_pages_reserve(&region->own, size, kind);

	/* The kernel refuses what is far too large, but does not say by which limit. */
	if (err == -ENOMEM && !ps_pages_are_hugetlb(kind))
		ps_memory_budget_check(*placement, size);
	if (!err)
		err = ps_pages_withhold(&region->own);
	if (err)
		return err;
	region->data = region->own.data;
	region->bytes = region->own.bytes;
	err = ps_node_place(*placement, ps_pages_are_hugetlb(kind), region->data, region->bytes);
	if (err)
		*placement = PS_ANYWHERE;
	return ps_region_tolerate(region, err, PINSTAGE_FALLBACK_PLACEMENT);
}

/* Hugetlb pages have a pool of their own, and are never swapped out. */
static int fill_hugetlb(struct pinstage_region *region,
			const struct pinstage_region_options *options)
{
	struct ps_population population = { .touch = PS_TOUCH_WRITE,
					    .unit = ps_pages_unit(options->pages),
					    .placement = ps_region_placement(options) };
	int err = reserve_pages(region, options->pages, &population.placement);

	population.pages = region->own;
	if (!err && ps_populate(&population))
		err = ps_fail(ENOMEM,
			      "%s of hugetlb pages are free, but not on this node or within the "
			      "cgroup's hugetlb limit; add some there",
			      PS_SIZE(region->bytes));
	region->locked = !err;
	return err;
}

static int fill_ordinary(struct pinstage_region *region,
			 const struct pinstage_region_options *options, enum pinstage_pages kind)
{
	struct ps_population population = { .touch = PS_TOUCH_FRESH,
					    .placement = ps_region_placement(options) };
	int err = reserve_pages(region, kind, &population.placement);

	population.pages = region->own;
	population.new_bytes = region->own.bytes;
	if (!err)
		err = ps_populate(&population);
	if (!err && population.placement.policy == PINSTAGE_PLACEMENT_BIND)
		err = ps_node_gather(population.placement.node, region->data, region->bytes);
	return err;
}

static int check_transparent(const struct pinstage_region *region)
{
	struct pinstage_page_info info = { 0 };
	int err = ps_page_info_sizes(region->data, region->bytes, &info);

	if (!err && info.huge_bytes < ps_round_down(region->bytes, PS_HUGE_PAGE))
		return ps_fail(ENOMEM,
			       "only %s of %s are on transparent huge pages; enable them in "
			       "/sys/kernel/mm/transparent_hugepage, or compact memory",
			       PS_SIZE(info.huge_bytes), PS_SIZE(region->bytes));
	return err;
}

static int fill_pages(struct pinstage_region *region, const struct pinstage_region_options *options)
{
	int err;

	if (!ps_pages_are_hugetlb(options->pages)) {
		err = fill_ordinary(region, options, options->pages);
		if (!err && options->pages == PINSTAGE_PAGES_TRANSPARENT)
			err = ps_region_tolerate(region, check_transparent(region),
						 PINSTAGE_FALLBACK_PAGES);
		return err;
	}
	err = fill_hugetlb(region, options);
	if (!err || ps_region_tolerate(region, err, PINSTAGE_FALLBACK_PAGES))
		return err;
	ps_pages_unmap(&region->own);
	return fill_ordinary(region, options, PINSTAGE_PAGES_AUTO);
}

static int take_from_driver(struct pinstage_region *region, struct pinstage_device *device)
{
	uint64_t size = ps_shape_bytes(&region->shape);
	int err = ps_memory_budget_claim(PS_ANYWHERE, size);

	if (err)
		return err;
	region->bytes = ps_round_up(size, ps_page_size());
	err = ps_region_attach_new(region, device);
	ps_memory_budget_unclaim(size);
	return err;
}

/* A copy cannot span two registrations, so the only other way is the driver's own memory. */
static int use_driver_memory(struct pinstage_region *region,
			     const struct pinstage_region_options *options)
{
	int err;

	ps_pages_unmap(&region->own);
	region->locked = false;
	region->fallbacks = PINSTAGE_FALLBACK_REGISTER |
			    (options->pages ? PINSTAGE_FALLBACK_PAGES : 0) |
			    (options->placement ? PINSTAGE_FALLBACK_PLACEMENT : 0);
	err = take_from_driver(region, options->device);
	if (err)
		return ps_fail(-err, "CUDA would neither register nor allocate %s: %s",
			       PS_SIZE(region->bytes), pinstage_last_error());
	memset(region->data, 0, region->bytes);
	return 0;
}

static int build_region(struct pinstage_region *region,
			const struct pinstage_region_options *options)
{
	struct pinstage_device *device = options->device;
	int err;

	if (options->flags & PINSTAGE_REGION_FROM_DRIVER)
		return take_from_driver(region, device);
	err = fill_pages(region, options);
	if (!err)
		err = ps_region_lock_pages(region);
	if (err || !device)
		return err;
	err = ps_region_attach(region, device);
	if (err && device->backend->attach_new && !(options->flags & PINSTAGE_REGION_STRICT))
		return use_driver_memory(region, options);
	return err;
}

static int make_region(struct pinstage_shape shape, const struct pinstage_region_options *options,
		       bool internal, struct pinstage_region **out)
{
	struct pinstage_region *region = NULL;
	int err =
		ps_region_new(PINSTAGE_ORIGIN_ALLOCATED, options, ps_shape_bytes(&shape), &region);

	if (!err) {
		region->shape = shape;
		region->internal = internal;
		err = build_region(region, options);
	}
	if (!err)
		err = ps_registry_add(region);
	return ps_region_hand_out(region, err, NULL, out);
}

int ps_region_alloc_internal(uint64_t size, const struct pinstage_region_options *options,
			     struct pinstage_region **out)
{
	return make_region(ps_shape_linear(size), options, true, out);
}

static int import_shape(struct pinstage_shape *ours, const struct pinstage_shape *theirs)
{
	bool linear;
	int err = ps_shape_import(ours, theirs, &linear);

	if (!err && !ours->width)
		return ps_fail(EINVAL, "a region cannot be empty; give it a width of at least 1");
	return err ? err : ps_shape_settle(ours, PITCH_UNIT);
}

/* The caller's shape decides the region's size if there is one. */
static int alloc_region(uint64_t size, const struct pinstage_shape *pitched,
			const struct pinstage_region_options *options, struct pinstage_region **out)
{
	struct pinstage_shape shape = ps_shape_linear(size);
	struct pinstage_region_options ours;
	int err = ps_region_import_options(&ours, options, PINSTAGE_ORIGIN_ALLOCATED);

	if (!err && pitched)
		err = import_shape(&shape, pitched);
	if (!err)
		err = make_region(shape, &ours, false, out);
	if (!err)
		(*out)->pitched = pitched && (pitched->height || pitched->depth);
	return ps_error_label(err, "region", ours.label);
}

int pinstage_region_alloc(uint64_t size, const struct pinstage_region_options *options,
			  struct pinstage_region **region)
{
	return region ? alloc_region(size, NULL, options, region) : ps_fail_null("the out-pointer");
}

int pinstage_region_create(const struct pinstage_shape *shape,
			   const struct pinstage_region_options *options,
			   struct pinstage_region **region)
{
	if (!shape || !region)
		return ps_fail_null("the shape and the out-pointer");
	return alloc_region(0, shape, options, region);
}

int ps_region_begin(uint64_t bytes, struct pinstage_device *device, struct pinstage_region **out)
{
	const struct pinstage_region_options options = { .device = device };
	struct ps_placement placement = ps_region_placement(&options);
	struct pinstage_region *region = NULL;
	int err = ps_region_new(PINSTAGE_ORIGIN_ALLOCATED, &options, bytes, &region);

	if (!err)
		err = reserve_pages(region, PINSTAGE_PAGES_AUTO, &placement);
	if (!err)
		err = ps_region_claim(region, placement, bytes);
	return ps_region_hand_out(region, err, NULL, out);
}

int ps_region_finish(struct pinstage_region *region, struct pinstage_device *device)
{
	int err = ps_region_lock_pages(region);

	ps_region_unclaim(region);
	region->divisible = region->internal = true;
	return err ? err : ps_region_attach(region, device);
}
