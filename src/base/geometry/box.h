/* SPDX-License-Identifier: MIT */
/* The geometry of an extent: planes of rows of bytes, laid out once in a file and once in memory.
 */
#ifndef PS_BASE_GEOMETRY_BOX_H
#define PS_BASE_GEOMETRY_BOX_H

#include <stdbool.h>
#include <stdint.h>

struct ps_layout {
	uint64_t offset;
	uint64_t row_stride;
	uint64_t plane_stride;
};

struct ps_box {
	uint64_t length; /* of a row */
	uint64_t rows;
	uint64_t planes;
	struct ps_layout file;
	struct ps_layout memory;
};

/* Bytes that lie in a row on both sides, and how many such rows follow each other in a plane. */
struct ps_run {
	uint64_t file_offset;
	uint64_t memory_offset;
	uint64_t length;
	uint64_t rows;
};

static inline uint64_t ps_layout_at(const struct ps_layout *side, uint64_t column, uint64_t row,
				    uint64_t plane)
{
	return side->offset + plane * side->plane_stride + row * side->row_stride + column;
}

/*
 * Fills in what was left zero, and folds rows that touch on both sides into longer ones, and planes
 * into one. False if the box's size or either end overflows. All that follows takes only boxes that
 * have passed.
 */
bool ps_box_normalise(struct ps_box *box);

static inline uint64_t ps_box_bytes(const struct ps_box *box)
{
	return box->length * box->rows * box->planes;
}

static inline bool ps_box_straight(const struct ps_box *box)
{
	return box->rows == 1 && box->planes == 1;
}

/* The offset just past the last byte on one side. */
static inline uint64_t ps_box_end(const struct ps_box *box, const struct ps_layout *side)
{
	return ps_layout_at(side, box->length, box->rows - 1, box->planes - 1);
}

/* Whether, on one side, every row starts at or after the end of the one before. */
bool ps_box_ascends(const struct ps_box *box, const struct ps_layout *side);

/* Whether its two sides, both ascending and counted from one place, have a byte in common. */
bool ps_box_overlaps(const struct ps_box *box);

/* The rest of the row that holds the box's nth byte, counting as if the box were packed. */
struct ps_run ps_box_run(const struct ps_box *box, uint64_t nth);

#endif
