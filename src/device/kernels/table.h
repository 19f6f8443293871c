/* SPDX-License-Identifier: MIT */
/* The table that tells a kernel which bytes to take, and where to put them. */
#ifndef PS_DEVICE_KERNELS_TABLE_H
#define PS_DEVICE_KERNELS_TABLE_H

#ifndef __OPENCL_VERSION__
#include <stdint.h>
#endif

/*
 * One entry of the table. Its ends are addresses where the back end has pointers, and otherwise
 * count from the start of the launch's two native handles.
 */
struct ps_kernel_entry {
	uint64_t to;
	uint64_t from;
	uint64_t to_stride;
	uint64_t from_stride;
	uint32_t length; /* the bytes of a source row; never 0 */
	uint32_t rows;
	uint64_t position; /* of `to`, in bytes from the start of the caller's buffer */
};

/* Each entry is shared by as many blocks of threads as the largest has slices of this size. */
#define PS_SLICE_BYTES 16384

#endif
