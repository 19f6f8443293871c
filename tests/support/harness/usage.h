/* SPDX-License-Identifier: MIT */
/* What the process holds. */
#ifndef TESTS_SUPPORT_HARNESS_USAGE_H
#define TESTS_SUPPORT_HARNESS_USAGE_H

#include <stddef.h>
#include <stdint.h>

struct usage {
	int threads; /* without those that the kernel starts for io_uring */
	int descriptors;
	int64_t mapped_bytes; /* by the library and the tests, not by drivers or malloc */
	int64_t locked_bytes;
};

struct usage usage_now(void);

/* Waits until the process holds no more than it did: threads take a moment to go. */
void check_usage_returns(struct usage before);

/* For the wrappers of mmap and munmap. */
void usage_count_mapping(size_t length, int sign);

#endif
