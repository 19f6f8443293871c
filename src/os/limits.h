/* SPDX-License-Identifier: MIT */
/* What the machine and the process's cgroups (version 1 or 2) leave to this process. */
#ifndef PS_OS_LIMITS_H
#define PS_OS_LIMITS_H

#include <stdint.h>

/* The root is "" for the running system, or a directory that holds a proc and a sys. */

/* CPUs' worth of time that the quota allows, rounded up. UINT64_MAX if there is no quota. */
uint64_t ps_cpu_quota(const char *root);

/* The limit that kills, and the limit that throttles. UINT64_MAX if there is none. */
uint64_t ps_cgroup_memory_limit(const char *root);
uint64_t ps_cgroup_memory_high(const char *root);

/*
 * Memory that can be taken without swapping, throttling or a kill, counting the page cache and slab
 * that can be dropped: by the cgroups' reckoning, by the machine's, and the lesser of the two.
 */
uint64_t ps_cgroup_memory_available(const char *root);
uint64_t ps_machine_memory_available(const char *root);
uint64_t ps_memory_available(const char *root);

/* CPUs that this thread can keep busy, given its affinity and the quota. At least 1. */
unsigned int ps_cpus_usable(void);

/* How many more descriptors the process may open. */
uint64_t ps_descriptors_free(void);

uint64_t ps_memory_total(void);

uint64_t ps_page_size(void);

#endif
