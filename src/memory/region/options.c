/* SPDX-License-Identifier: MIT */
/* This file checks a caller's options for a region. */
#include "base/sized.h"
#include "memory/region/region.h"

#define KNOWN_FLAGS                                                                      \
	(PINSTAGE_REGION_STRICT | PINSTAGE_REGION_READ_ONLY | PINSTAGE_REGION_PORTABLE | \
	 PINSTAGE_REGION_DEVICE_MAPPED | PINSTAGE_REGION_FROM_DRIVER |                   \
	 PINSTAGE_REGION_WRITE_COMBINED)

static bool names_node(const struct pinstage_region_options *options)
{
	return options->placement == PINSTAGE_PLACEMENT_BIND ||
	       options->placement == PINSTAGE_PLACEMENT_PREFER;
}

static int check_each(const struct pinstage_region_options *options)
{
	struct pinstage_device *device = options->device;
	int err = ps_check_flags(options->flags, KNOWN_FLAGS, "region");

	if (err)
		return err;
	if (options->pages > PINSTAGE_PAGES_HUGETLB_1G)
		return ps_fail(EINVAL, "unknown pages %u; use one of enum pinstage_pages",
			       options->pages);
	if (options->placement > PINSTAGE_PLACEMENT_INTERLEAVE)
		return ps_fail(EINVAL, "unknown placement %u; use one of enum pinstage_placement",
			       options->placement);
	if (options->node && !names_node(options))
		return ps_fail(EINVAL,
			       "node %u is named without a placement on it; use "
			       "PINSTAGE_PLACEMENT_BIND or PREFER",
			       options->node);
	if (options->reserved)
		return ps_fail(EINVAL, "the region's reserved option must be 0");
	return device ? ps_check(device) : 0;
}

static int check_together(const struct pinstage_region_options *options,
			  enum pinstage_origin origin)
{
	bool from_driver = options->flags & PINSTAGE_REGION_FROM_DRIVER;
	bool chooses = options->pages || options->placement;

	if (origin != PINSTAGE_ORIGIN_ALLOCATED && (from_driver || chooses))
		return ps_fail(EINVAL,
			       "%s has its pages already; drop the choice of pages, placement, "
			       "FROM_DRIVER and WRITE_COMBINED",
			       origin == PINSTAGE_ORIGIN_FILE ? "a file" : "adopted memory");
	if (!from_driver)
		return names_node(options) ? ps_node_check(options->node) : 0;
	if (chooses || (options->flags & PINSTAGE_REGION_READ_ONLY))
		return ps_fail(EINVAL,
			       "the driver's memory allows no %s; drop that, or FROM_DRIVER and "
			       "WRITE_COMBINED",
			       chooses ? "choice of pages or placement" : "READ_ONLY");
	if (!options->device || !options->device->backend->attach_new)
		return ps_fail(EINVAL, "the driver's memory needs a CUDA device; name one, or drop "
				       "FROM_DRIVER and WRITE_COMBINED");
	return 0;
}

int ps_region_import_options(struct pinstage_region_options *ours,
			     const struct pinstage_region_options *theirs,
			     enum pinstage_origin origin)
{
	int err = ps_sized_import(ours, theirs, PS_SIZED(region_options));

	ours->struct_size = sizeof(*ours);
	if (ours->flags & PINSTAGE_REGION_WRITE_COMBINED)
		ours->flags |= PINSTAGE_REGION_FROM_DRIVER;
	if (!err)
		err = check_each(ours);
	return err ? err : check_together(ours, origin);
}

struct ps_placement ps_region_placement(const struct pinstage_region_options *options)
{
	struct ps_placement placement = { .policy = options->placement, .node = PS_NO_NODE };

	if (names_node(options))
		placement.node = (int)options->node;
	else if (placement.policy == PINSTAGE_PLACEMENT_NEAR && options->device)
		placement.node = options->device->info.numa_node;
	return placement;
}
