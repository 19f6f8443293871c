/* SPDX-License-Identifier: MIT */
/* The options that buffers and images share. */
#ifndef PINSTAGE_MEMORY_H
#define PINSTAGE_MEMORY_H

#include <pinstage/common.h>

PINSTAGE_BEGIN_DECLS

enum pinstage_memory_flag {
	/* What kernels do with it; at most one. A promise to the driver, which may not check it. */
	PINSTAGE_MEMORY_DEVICE_READ_ONLY = 1 << 0,
	PINSTAGE_MEMORY_DEVICE_WRITE_ONLY = 1 << 1,
	/* What the host may do once it is made; at most one. Any other read, write, load or save
	 * gives -EACCES. Copies within the device are always allowed. */
	PINSTAGE_MEMORY_HOST_READ_ONLY = 1 << 2,
	PINSTAGE_MEMORY_HOST_WRITE_ONLY = 1 << 3,
	PINSTAGE_MEMORY_HOST_NO_ACCESS = 1 << 4,
	/* It lives in the data, at the data's pitches. The data, and any region that pins that,
	 * must outlive it, and every use of its handle. Until then it is touched only through it: a
	 * driver may keep a copy. Excludes the next two. */
	PINSTAGE_MEMORY_USE_HOST = 1 << 5,
	/* It starts as a copy of the data. */
	PINSTAGE_MEMORY_COPY_HOST = 1 << 6,
	/* It lives in host memory that the driver allocates, and that kernels can reach. */
	PINSTAGE_MEMORY_ALLOC_HOST = 1 << 7,
	/* For a view: on OpenCL it is a sub-buffer, with a cl_mem of its own. On every back end it
	 * must start at a multiple of the device's alignment, counted from its allocation or wrap.
	 */
	PINSTAGE_MEMORY_SUB_BUFFER = 1 << 8,
	/* For pinstage_image_wrap_cuda(): once that has succeeded, the array goes with the image.
	 */
	PINSTAGE_MEMORY_OWNED = 1 << 9,
};

struct pinstage_memory_options {
	uint64_t struct_size;
	uint64_t flags;	   /* enum pinstage_memory_flag */
	const char *label; /* what errors and reports call it; copied */
	/* For USE_HOST and COPY_HOST, and otherwise all 0. It has the dimensions of what is made.
	 */
	void *data;
	uint64_t data_bytes; /* must reach its last element; if an image uses it, its last pitch */
	uint64_t data_row_pitch;   /* default: a row */
	uint64_t data_plane_pitch; /* default: data_row_pitch * height */
};

PINSTAGE_END_DECLS

#endif
