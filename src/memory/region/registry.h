/* SPDX-License-Identifier: MIT */
/* The registry lists the regions of callers and pools by address. No two regions overlap. */
#ifndef PS_MEMORY_REGION_REGISTRY_H
#define PS_MEMORY_REGION_REGISTRY_H

#include "memory/region/region.h"

/* Gives -EEXIST if the region overlaps another. Its range must not change from here on. */
int ps_registry_add(struct pinstage_region *region);

/* Does nothing if the region is not listed. */
void ps_registry_remove(struct pinstage_region *region);

/* Returns whether a range lies in anonymous memory that children of fork() do not get. */
bool ps_registry_withheld(const char *data, uint64_t bytes);

#endif
