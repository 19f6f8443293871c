/* SPDX-License-Identifier: MIT */
/* Device memory, and copies of it, as back ends see them. */
#ifndef PS_DEVICE_MEMORY_H
#define PS_DEVICE_MEMORY_H

#include "base/geometry/box.h"
#include "base/geometry/shape.h"

#include <pinstage/image.h>

#define PS_DEVICE_ACCESS (PINSTAGE_MEMORY_DEVICE_READ_ONLY | PINSTAGE_MEMORY_DEVICE_WRITE_ONLY)
#define PS_HOST_ACCESS                                                      \
	(PINSTAGE_MEMORY_HOST_READ_ONLY | PINSTAGE_MEMORY_HOST_WRITE_ONLY | \
	 PINSTAGE_MEMORY_HOST_NO_ACCESS)
#define PS_HOST_CANNOT_WRITE (PINSTAGE_MEMORY_HOST_READ_ONLY | PINSTAGE_MEMORY_HOST_NO_ACCESS)
#define PS_ACCESS (PS_DEVICE_ACCESS | PS_HOST_ACCESS)
#define PS_WITH_DATA (PINSTAGE_MEMORY_USE_HOST | PINSTAGE_MEMORY_COPY_HOST)
#define PS_IN_HOST_MEMORY (PINSTAGE_MEMORY_USE_HOST | PINSTAGE_MEMORY_ALLOC_HOST)

/* An image is addressed as if its pixels were packed, which is what its shape says. */
struct ps_memory {
	uintptr_t native; /* a pointer, a CUdeviceptr, a CUarray or a cl_mem */
	uint64_t origin;  /* where a view starts in that */
	/* The outermost object that holds it, and where it starts there; 0 and its address if there
	 * are pointers. A back end sets these only for a caller's handle that is part of another.
	 */
	uintptr_t whole;
	uint64_t position;
	uint64_t bytes;
	uint64_t flags; /* enum pinstage_memory_flag */
	struct pinstage_shape shape;
	struct pinstage_format format;
	enum pinstage_image_type image; /* 0 for a buffer */
	bool linear;
	bool migrates; /* managed or host memory, which the driver may fill with the CPU */
	bool foreign;  /* of another context, which copies reach and kernels may not */
	bool exposed;  /* set for its release: the caller was given its handle, or that of a part */
	void *handle;  /* the back end's */
};

/* What else an allocation needs to know. */
struct ps_alloc_params {
	bool any_pitch; /* the back end may choose the pitches, and correct shape and size */
	/* For USE_HOST; and for COPY_HOST, if the back end is to do that. A buffer's has its
	 * pitches. */
	char *data;
	struct pinstage_shape data_shape;
	const struct ps_memory *store; /* of a 1D_BUFFER image */
};

/* One end of a copy. Without memory it is the host's, and the offset is an address. */
struct ps_end {
	const struct ps_memory *memory;
	struct ps_layout at;
};

struct ps_copy {
	struct ps_end to, from;
	uint64_t length; /* of a row */
	uint64_t rows;
	uint64_t planes;
};

/* The corner of a copy in an image: pixels, rows and planes. */
struct ps_corner {
	uint64_t x, y, z;
};

static inline struct ps_copy ps_copy_of(const struct ps_box *box, struct ps_end to,
					struct ps_end from)
{
	return (struct ps_copy){ to, from, box->length, box->rows, box->planes };
}

static inline bool ps_copy_straight(const struct ps_copy *copy)
{
	return copy->rows == 1 && copy->planes == 1;
}

static inline bool ps_end_is_image(const struct ps_end *end)
{
	return end->memory && end->memory->image;
}

static inline bool ps_copy_linear(const struct ps_copy *copy)
{
	return ps_copy_straight(copy) && !ps_end_is_image(&copy->to) &&
	       !ps_end_is_image(&copy->from);
}

static inline bool ps_end_is_1d_array(const struct ps_end *end)
{
	return end->memory && end->memory->image == PINSTAGE_IMAGE_1D_ARRAY;
}

/* These two are for memory that is known by pointers. */
static inline uintptr_t ps_memory_address(const struct ps_memory *memory)
{
	return memory->native + memory->origin;
}

static inline uintptr_t ps_end_address(const struct ps_end *end)
{
	return (end->memory ? ps_memory_address(end->memory) : 0) + end->at.offset;
}

static inline struct ps_corner ps_end_corner(const struct ps_end *end)
{
	const struct pinstage_shape *shape = &end->memory->shape;

	return (struct ps_corner){ end->at.offset % shape->row_pitch / shape->element_bytes,
				   end->at.offset / shape->row_pitch % shape->height,
				   end->at.offset / shape->plane_pitch };
}

#endif
