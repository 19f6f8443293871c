/* SPDX-License-Identifier: MIT */
/* The test's own mappings, which are owned by the scope, and what the kernel says of any memory. */
#ifndef TESTS_SUPPORT_MEMORY_MAPPINGS_H
#define TESTS_SUPPORT_MEMORY_MAPPINGS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE ((uint64_t)getpagesize())

uint64_t round_up_to(uint64_t size, uint64_t unit);

/* The bytes of all the pages that a range touches. */
uint64_t page_span(const void *data, uint64_t size);

uint64_t more_than_the_machine_has(void);

/* From the start of a file, or anonymous if fd is -1. Untouched. */
uint8_t *map_memory(uint64_t size, int protection, int flags, int fd);
uint8_t *map_private(uint64_t size);

/* By the system call, because sanitizers turn mlock() into nothing. False if it is refused. */
bool lock_memory(const void *data, uint64_t size);

/* Whether the process could lock so much more now. */
bool can_lock(uint64_t size);

/* From /proc/self/smaps. */
struct smaps {
	/* Of the pages that the range touches. */
	uint64_t mapped, writable, locked, withheld_from_children;
	/* Of the whole of each mapping that it touches. */
	uint64_t resident, anonymous, transparent_huge;
	uint64_t page_bytes; /* larger than PAGE only for hugetlb */
};

struct smaps smaps_of(const void *data, uint64_t size);

#endif
