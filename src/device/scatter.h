/* SPDX-License-Identifier: MIT */
/* The library's one kernel, which makes many small copies within a device at once. */
#ifndef PS_DEVICE_SCATTER_H
#define PS_DEVICE_SCATTER_H

#include <stdint.h>

/*
 * A row of the kernel's table, as scatter.ptx and scatter.cl read it. Its ends are addresses where
 * the back end has pointers, and otherwise count from the start of the launch's two native handles.
 */
struct ps_scatter_entry {
	uint64_t to;
	uint64_t from;
	uint64_t to_stride;
	uint64_t from_stride;
	uint32_t length; /* of a row; never 0 */
	uint32_t rows;
};

/* Each entry is shared by as many blocks of threads as the largest has slices of this size. */
#define PS_SLICE_BYTES 16384

struct ps_launch {
	uintptr_t to, from; /* native handles, on a back end without pointers */
	uintptr_t table;    /* a native handle */
	uint64_t table_offset;
	uint32_t count;
	uint32_t slices;
};

#endif
