/* SPDX-License-Identifier: MIT */
/* These functions say what the machine and the cgroups (version 1 or 2) leave to this process. */
#ifndef PS_OS_LIMITS_H
#define PS_OS_LIMITS_H

#include <stdint.h>

/* The root is "" for the running system, or a directory that holds a proc and a sys. */

/* Returns how many CPUs' time the quota allows, rounded up, or UINT64_MAX if there is no quota. */
uint64_t ps_cpu_quota(const char *root);

/* These two return the limit that kills and the limit that throttles, or UINT64_MAX for none. */
uint64_t ps_cgroup_memory_limit(const char *root);
uint64_t ps_cgroup_memory_high(const char *root);

/*
 * These three return the memory that can be taken without swapping, throttling or a kill: by the
 * cgroups' reckoning, by the machine's, and the lesser of the two. Page cache and slab that can be
 * dropped count as available.
 */
uint64_t ps_cgroup_memory_available(const char *root);
uint64_t ps_machine_memory_available(const char *root);
uint64_t ps_memory_available(const char *root);

/* Returns how many CPUs this thread can keep busy, given its affinity and the quota: at least 1. */
unsigned int ps_cpus_usable(void);

/* Returns how many more descriptors the process may open. */
uint64_t ps_descriptors_free(void);

uint64_t ps_memory_total(void);

uint64_t ps_page_size(void);

#endif
