/* SPDX-License-Identifier: MIT */
/*
 * The memory guard says whether there is room for pages that are about to be touched. Touching more
 * than the machine, a cgroup or a bound node can hold kills the process, so the guard is asked
 * first.
 */
#ifndef PS_OS_MEMORY_BUDGET_H
#define PS_OS_MEMORY_BUDGET_H

#include "os/node.h"

uint64_t ps_memory_budget(struct ps_placement placement);

/* Gives -ENOMEM, naming the limit, unless so many bytes fit. */
int ps_memory_budget_check(struct ps_placement placement, uint64_t bytes);

/* Makes the same check for any node, and is cheap for small sizes. */
int ps_memory_budget_check_amortised(uint64_t bytes);

/* Makes the same check while other threads touch the pages and lower the count. */
int ps_memory_budget_check_remaining(struct ps_placement placement, const _Atomic uint64_t *bytes);

/*
 * Makes the same check, but counts earlier claims too. The caller gives a claim up once the kernel
 * no longer counts its bytes as available.
 */
int ps_memory_budget_claim(struct ps_placement placement, uint64_t bytes);
void ps_memory_budget_unclaim(uint64_t bytes);

#endif
