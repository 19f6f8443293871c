/* SPDX-License-Identifier: MIT */
/* The dimensions and pitches of memory. */
#ifndef PS_BASE_SHAPE_H
#define PS_BASE_SHAPE_H

#include <pinstage/shape.h>

/* Reads and checks a caller's shape, and fills in what was left zero. Its size then fits. */
int ps_shape_import(struct pinstage_shape *ours, const struct pinstage_shape *theirs);

/* One row of so many bytes. */
static inline struct pinstage_shape ps_shape_linear(uint64_t bytes)
{
	return (struct pinstage_shape){
		sizeof(struct pinstage_shape), 1, bytes, 1, 1, bytes, bytes
	};
}

static inline uint64_t ps_shape_bytes(const struct pinstage_shape *shape)
{
	return shape->depth * shape->plane_pitch;
}

#endif
