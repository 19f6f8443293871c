/* SPDX-License-Identifier: MIT */
/* The options that buffers and images share. */
#ifndef PINSTAGE_MEMORY_H
#define PINSTAGE_MEMORY_H

#include <pinstage/common.h>

PINSTAGE_BEGIN_DECLS

enum pinstage_memory_flag {
	/* These flags say what kernels do with the memory; give at most one. The flag is a promise
	 * to the driver, which may not check it. */
	PINSTAGE_MEMORY_DEVICE_READ_ONLY = 1 << 0,
	PINSTAGE_MEMORY_DEVICE_WRITE_ONLY = 1 << 1,
	/* These flags say what the host may do once the memory is made; give at most one. Any other
	 * read, write, load or save gives -EACCES. Copies within the device are always allowed. */
	PINSTAGE_MEMORY_HOST_READ_ONLY = 1 << 2,
	PINSTAGE_MEMORY_HOST_WRITE_ONLY = 1 << 3,
	PINSTAGE_MEMORY_HOST_NO_ACCESS = 1 << 4,
	/* The buffer or image lives in the data, at the data's pitches. The data, and any region
	 * that pins the data, must outlive the object and every use of its handle. Until then,
	 * touch the data only through the object, since a driver may keep a copy. This flag
	 * excludes the next two. */
	PINSTAGE_MEMORY_USE_HOST = 1 << 5,
	/* The memory starts as a copy of the data. */
	PINSTAGE_MEMORY_COPY_HOST = 1 << 6,
	/* The memory is host memory that the driver allocates, and that kernels can reach. */
	PINSTAGE_MEMORY_ALLOC_HOST = 1 << 7,
	/* On OpenCL the view is a sub-buffer, with a cl_mem of its own. On every back end such a
	 * view must start at a multiple of the device's alignment, counted from its allocation or
	 * wrap. */
	PINSTAGE_MEMORY_SUB_BUFFER = 1 << 8,
	/* Once pinstage_image_wrap_cuda() has succeeded, the image owns the array. */
	PINSTAGE_MEMORY_OWNED = 1 << 9,
};

struct pinstage_memory_options {
	uint64_t struct_size;
	uint64_t flags;	   /* enum pinstage_memory_flag */
	const char *label; /* the memory's name in errors and reports; copied */
	/* The data is for USE_HOST and COPY_HOST, and otherwise these members are 0. The data has
	 * the dimensions of the new buffer or image. */
	void *data;
	/* The size must reach the data's last element, or for an image that lives in the data, the
	 * end of the last plane. */
	uint64_t data_bytes;
	uint64_t data_row_pitch;   /* default: a row */
	uint64_t data_plane_pitch; /* default: data_row_pitch * height */
};

PINSTAGE_END_DECLS

#endif
