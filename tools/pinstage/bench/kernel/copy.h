/* SPDX-License-Identifier: MIT */
/* A kernel that copies bytes. */
#ifndef BENCH_KERNEL_COPY_H
#define BENCH_KERNEL_COPY_H

#include "bench/kernel/kernel.h"

extern const struct kernel_source copy_source;

/* Both addresses must be multiples of 16; the length can be any. Profiles as kernel_run() does. */
int copy_run(struct kernel *kernel, struct pinstage_buffer *to, struct kernel_argument from,
	     uint64_t bytes, double *profiled_seconds);

/*
 * Drivers leave some compiling and loading to the first launch. This function makes a launch of the
 * size that so many bytes need, and leaves the buffer unchanged.
 */
int copy_warm_up(struct kernel *kernel, struct pinstage_buffer *buffer, uint64_t bytes);

#endif
