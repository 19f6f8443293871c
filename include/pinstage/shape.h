/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_SHAPE_H
#define PINSTAGE_SHAPE_H

#include <pinstage/common.h>

PINSTAGE_BEGIN_DECLS

/* Planes of rows of elements. Element (x, y, z) is at z * plane_pitch + y * row_pitch + x * size.
 */
struct pinstage_shape {
	uint64_t struct_size;
	uint64_t element_bytes; /* 0 means 1 */
	uint64_t width;		/* elements in a row. At least 1 */
	uint64_t height;	/* rows in a plane. 0 means 1 */
	uint64_t depth;		/* planes. 0 means 1 */
	uint64_t row_pitch;	/* bytes, at least a row. Default: a row, rounded up to 512 */
	uint64_t plane_pitch;	/* bytes, at least row_pitch * height, which is the default */
};

PINSTAGE_END_DECLS

#endif
