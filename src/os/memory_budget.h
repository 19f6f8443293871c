/* SPDX-License-Identifier: MIT */
/*
 * Room for pages that are about to be touched. Touching more than the machine, a cgroup or a bound
 * node can hold kills the process, so the question comes first.
 */
#ifndef PS_OS_MEMORY_BUDGET_H
#define PS_OS_MEMORY_BUDGET_H

#include "os/node.h"

uint64_t ps_memory_budget(struct ps_placement placement);

/* -ENOMEM, naming the limit, unless so many bytes fit. */
int ps_memory_budget_check(struct ps_placement placement, uint64_t bytes);

/* The same for any node, and cheap for small sizes. */
int ps_memory_budget_check_amortised(uint64_t bytes);

/* As ps_memory_budget_check(), but earlier claims count too. Give one up once the kernel no longer
 * calls it available.
 */
int ps_memory_budget_claim(struct ps_placement placement, uint64_t bytes);
void ps_memory_budget_unclaim(uint64_t bytes);

#endif
