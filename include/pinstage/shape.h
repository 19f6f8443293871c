/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_SHAPE_H
#define PINSTAGE_SHAPE_H

#include <pinstage/common.h>

PINSTAGE_BEGIN_DECLS

/*
 * A shape lays out planes of rows of elements. A shape whose height and depth are both left 0 is
 * called linear. Element (x, y, z) is at z * plane_pitch + y * row_pitch + x * element_bytes.
 */
struct pinstage_shape {
	uint64_t struct_size;
	uint64_t element_bytes; /* 0 means 1 */
	uint64_t width;		/* elements in a row. At least 1, unless a linear buffer is empty */
	uint64_t height;	/* rows in a plane. 0 means 1 */
	uint64_t depth;		/* planes. 0 means 1 */
	uint64_t row_pitch;   /* bytes, at least a row. Default: a row; an allocation may pad it */
	uint64_t plane_pitch; /* bytes, at least row_pitch * height, which is the default */
};

/*
 * A box has a size in elements, and the corners where it is read and written. The box must lie
 * inside both shapes, whose elements must be the same size. A NULL box is all of the source,
 * written at the target's origin; a linear source then takes the shape of a target that is not, and
 * must fill it exactly.
 *
 * A linear side has no rows of its own: it holds the box packed, from its element x on. If its
 * elements are bytes, it pairs with elements of any size. No image is linear.
 */
struct pinstage_box {
	uint64_t struct_size;
	uint64_t width;	 /* may be 0, which is the only way to make the box empty */
	uint64_t height; /* 0 means 1 */
	uint64_t depth;	 /* 0 means 1 */
	uint64_t source_x;
	uint64_t source_y;
	uint64_t source_z;
	uint64_t target_x;
	uint64_t target_y;
	uint64_t target_z;
};

PINSTAGE_END_DECLS

#endif
