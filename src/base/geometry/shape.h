/* SPDX-License-Identifier: MIT */
/* The dimensions and pitches of memory. */
#ifndef PS_BASE_GEOMETRY_SHAPE_H
#define PS_BASE_GEOMETRY_SHAPE_H

#include <pinstage/grid.h>
#include <pinstage/shape.h>
#include <stdbool.h>

#define PS_PACKED 1 /* as the unit of a row pitch */

/* Reads a caller's shape and fills in its dimensions, after which only this says if it is linear.
 */
int ps_shape_import(struct pinstage_shape *ours, const struct pinstage_shape *theirs, bool *linear);

/* Checks the pitches, or fills them in, with rows a multiple of the unit. Its size then fits. */
int ps_shape_settle(struct pinstage_shape *shape, uint64_t unit);

/* Both of those, for memory that is there already. */
int ps_shape_import_packed(struct pinstage_shape *ours, const struct pinstage_shape *theirs,
			   bool *linear);

/* One row of so many bytes. */
static inline struct pinstage_shape ps_shape_linear(uint64_t bytes)
{
	return (struct pinstage_shape){
		sizeof(struct pinstage_shape), 1, bytes, 1, 1, bytes, bytes
	};
}

static inline struct pinstage_grid ps_shape_grid(const struct pinstage_shape *shape,
						 uint64_t address)
{
	return (struct pinstage_grid){ .address = address,
				       .element_bytes = shape->element_bytes,
				       .width = shape->width,
				       .height = shape->height,
				       .depth = shape->depth,
				       .row_pitch = shape->row_pitch,
				       .plane_pitch = shape->plane_pitch };
}

static inline uint64_t ps_shape_row_bytes(const struct pinstage_shape *shape)
{
	return shape->width * shape->element_bytes;
}

static inline uint64_t ps_shape_bytes(const struct pinstage_shape *shape)
{
	return shape->depth * shape->plane_pitch;
}

/* The offset just past the last element. */
static inline uint64_t ps_shape_end(const struct pinstage_shape *shape)
{
	return (shape->depth - 1) * shape->plane_pitch + (shape->height - 1) * shape->row_pitch +
	       ps_shape_row_bytes(shape);
}

/* Whether any bytes lie between its elements. */
static inline bool ps_shape_padded(const struct pinstage_shape *shape)
{
	return ps_shape_end(shape) != ps_shape_row_bytes(shape) * shape->height * shape->depth;
}

#endif
