/* SPDX-License-Identifier: MIT */
/* What a kernel needs to index a buffer. This header also compiles as CUDA and as OpenCL C. */
#ifndef PINSTAGE_GRID_H
#define PINSTAGE_GRID_H

#ifdef __OPENCL_VERSION__
#define PINSTAGE_GRID_U64 ulong
#else
#include <stdint.h>
#define PINSTAGE_GRID_U64 uint64_t
#endif

/*
 * Kernels take a grid by value, so it has no struct_size and will never grow. Every default of the
 * shape is filled in.
 */
struct pinstage_grid {
	/* A pointer on CUDA and the host. On OpenCL, an offset into the cl_mem, which is 0 except
	 * in a view that is no sub-buffer. 0 for the pixels of an image. */
	PINSTAGE_GRID_U64 address;
	PINSTAGE_GRID_U64 element_bytes;
	PINSTAGE_GRID_U64 width; /* 0 if the buffer is empty */
	PINSTAGE_GRID_U64 height;
	PINSTAGE_GRID_U64 depth;
	PINSTAGE_GRID_U64 row_pitch;
	PINSTAGE_GRID_U64 plane_pitch;
};

#undef PINSTAGE_GRID_U64

/* The address of an element, as an integer. */
#define PINSTAGE_GRID_AT(grid, x, y, z)                                       \
	((grid).address + (z) * (grid).plane_pitch + (y) * (grid).row_pitch + \
	 (x) * (grid).element_bytes)

#endif
