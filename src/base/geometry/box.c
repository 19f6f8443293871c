/* SPDX-License-Identifier: MIT */
#include "base/geometry/box.h"

#include "base/arith.h"

static bool find_end(const struct ps_box *box, const struct ps_layout *side, uint64_t *end)
{
	uint64_t last_row, last_plane;

	*end = side->offset;
	if (!box->length)
		return true;
	return ps_multiply(box->rows - 1, side->row_stride, &last_row) &&
	       ps_multiply(box->planes - 1, side->plane_stride, &last_plane) &&
	       ps_add(*end, last_row, end) && ps_add(*end, last_plane, end) &&
	       ps_add(*end, box->length, end);
}

static bool complete_side(const struct ps_box *box, struct ps_layout *side)
{
	uint64_t end;

	if (!side->row_stride)
		side->row_stride = box->length;
	if (!side->plane_stride && box->planes > 1 &&
	    !ps_multiply(side->row_stride, box->rows, &side->plane_stride))
		return false;
	return find_end(box, side, &end) && end <= INT64_MAX;
}

/* Makes one row of a plane whose rows touch, and rows of the planes. */
static void fold(struct ps_box *box)
{
	if (box->rows > 1 &&
	    (box->file.row_stride != box->length || box->memory.row_stride != box->length))
		return;
	box->length *= box->rows;
	box->rows = box->planes;
	box->planes = 1;
	box->file.row_stride = box->file.plane_stride;
	box->memory.row_stride = box->memory.plane_stride;
}

static bool planes_touch(const struct ps_box *box, const struct ps_layout *side)
{
	uint64_t plane;

	return ps_multiply(side->row_stride, box->rows, &plane) && plane == side->plane_stride;
}

bool ps_box_normalise(struct ps_box *box)
{
	uint64_t bytes;

	if (!box->rows || !box->length)
		box->rows = 1;
	if (!box->planes || !box->length)
		box->planes = 1;
	if (!ps_multiply(box->length, box->rows, &bytes) ||
	    !ps_multiply(bytes, box->planes, &bytes) || !complete_side(box, &box->file) ||
	    !complete_side(box, &box->memory))
		return false;
	if (planes_touch(box, &box->file) && planes_touch(box, &box->memory)) {
		box->rows *= box->planes;
		box->planes = 1;
	}
	fold(box);
	fold(box);
	return true;
}

bool ps_box_ascends(const struct ps_box *box, const struct ps_layout *side)
{
	uint64_t plane = (box->rows - 1) * side->row_stride + box->length;

	return (box->rows == 1 || side->row_stride >= box->length) &&
	       (box->planes == 1 || side->plane_stride >= plane);
}

struct ps_run ps_box_run(const struct ps_box *box, uint64_t nth)
{
	uint64_t column = 0, row = 0, plane = 0;

	/* Most small boxes are taken whole, and dividing costs more than all the rest. */
	if (nth) {
		column = nth % box->length;
		row = nth / box->length % box->rows;
		plane = nth / box->length / box->rows;
	}
	return (struct ps_run){
		.file_offset = ps_layout_at(&box->file, column, row, plane),
		.memory_offset = ps_layout_at(&box->memory, column, row, plane),
		.length = box->length - column,
		.rows = column ? 1 : box->rows - row,
	};
}

/* Whichever side is behind moves on a row, so each row meets those that it could overlap. */
bool ps_box_overlaps(const struct ps_box *box)
{
	uint64_t bytes = ps_box_bytes(box), in_file = 0, in_memory = 0;

	if (ps_box_end(box, &box->file) <= box->memory.offset ||
	    ps_box_end(box, &box->memory) <= box->file.offset)
		return false;
	while (in_file < bytes && in_memory < bytes) {
		uint64_t file = ps_box_run(box, in_file).file_offset;
		uint64_t memory = ps_box_run(box, in_memory).memory_offset;

		if (file + box->length <= memory)
			in_file += box->length;
		else if (memory + box->length <= file)
			in_memory += box->length;
		else
			return true;
	}
	return false;
}
