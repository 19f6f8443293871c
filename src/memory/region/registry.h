/* SPDX-License-Identifier: MIT */
/* The regions that callers and pools hold, by address. No two overlap. */
#ifndef PS_MEMORY_REGION_REGISTRY_H
#define PS_MEMORY_REGION_REGISTRY_H

#include "memory/region/region.h"

/* -EEXIST if it overlaps another. Its memory must not change from here on. */
int ps_registry_add(struct pinstage_region *region);

/* Does nothing if it is not there. */
void ps_registry_remove(struct pinstage_region *region);

/* Whether a range lies in anonymous memory that children of fork() do not get. */
bool ps_registry_withheld(const char *data, uint64_t bytes);

#endif
