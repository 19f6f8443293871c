/* SPDX-License-Identifier: MIT */
/*
 * The host memory that buffers, images and regions' OpenCL wraps live in. No two may share a byte:
 * OpenCL leaves that undefined, and on CUDA the first to go would take the registration with it.
 */
#ifndef PS_DEVICE_HOST_RANGES_H
#define PS_DEVICE_HOST_RANGES_H

#include <stdint.h>
#include <sys/queue.h>

struct ps_host_range {
	uintptr_t start;
	uint64_t bytes; /* 0 unless it has been taken */
	LIST_ENTRY(ps_host_range) link;
};

/* -EEXIST if it overlaps another. */
int ps_host_range_claim(struct ps_host_range *host_range, const void *data, uint64_t bytes);

/* Also for one that was never taken. */
void ps_host_range_release(struct ps_host_range *host_range);

#endif
