/* SPDX-License-Identifier: MIT */
/* The machine that tests/guest/run describes: its settings, and what its kernel says of it. */
#ifndef TESTS_GUEST_MACHINE_H
#define TESTS_GUEST_MACHINE_H

#include "support/harness/check.h"

#include <pinstage.h>

enum {
	NODES = 2,
	EMPTY_NODE = 2,
	CPUS = 5,
	GIGANTIC_NODE = 1
};

#define FIRST_CPU(node) (2 * (node))
#define HUGE_PAGE (2 * MIB)
#define DISK "/dev/nvme0n1"

/* Starts from the settings at boot, in a new cgroup. Fails if the kernel ran out of memory. */
#define GUEST_TEST(suite, name)           \
	static void name##_body(void);    \
	TEST(suite, name)                 \
	{                                 \
		run_guarded(name##_body); \
	}                                 \
	static void name##_body(void)

void run_guarded(void (*body)(void));

/* Bit masks of CPUs and of nodes. Both act on the calling thread. */
void run_on(unsigned cpus);
void set_policy(int mode, unsigned long nodes);

/* Files of the test's cgroup, and of the one above it, which holds nothing else. */
void set_cgroup(const char *file, const char *value);
void set_parent_cgroup(const char *file, const char *value);
uint64_t cgroup_number(const char *file, const char *key);

void set_transparent_pages(const char *mode);

/* Of 2 MiB. The page of 1 GiB is always there. */
void set_hugetlb_pages(unsigned node, unsigned count);
uint64_t free_hugetlb_pages(unsigned node, uint64_t page_bytes);
uint64_t reserved_hugetlb_pages(void);

/* A line of meminfo, such as "MemFree:", in bytes. */
uint64_t node_memory(unsigned node, const char *key);

/* Reads the disk until less than that is free on the node. The cache is owned by the scope. */
void fill_page_cache(unsigned node, uint64_t free_bytes);

/* The stand-in's first device, which sysfs puts on that node. Owned by the scope. */
struct pinstage_device *open_device_on(int node);

#endif
