/* SPDX-License-Identifier: MIT */
#include "tensor/chunks/parts.h"

#include <stdlib.h>

/* On one axis, so many of the box's rows, from this one on, lie in this chunk of the grid. */
struct span {
	uint64_t row;
	uint64_t count;
	uint64_t chunk;
};

/* A part is what lies in one chunk. Its numbers count elements. */
struct part {
	struct span spans[PINSTAGE_TENSOR_MAX_RANK];
	uint64_t counts[PINSTAGE_TENSOR_MAX_RANK];
	uint64_t file_strides[PINSTAGE_TENSOR_MAX_RANK];
};

static bool is_picked(const struct ps_chunk_box *box, uint32_t axis)
{
	return box->picks && axis == box->pick_axis;
}

/* Returns where on its axis of the array a row of the box lies. */
static uint64_t place_of(const struct ps_chunk_box *box, uint32_t axis, uint64_t row)
{
	if (box->picks && axis == box->pick_axis)
		row = box->picks[row].key;
	return box->starts[axis] + row * box->steps[axis];
}

static struct span span_from(const struct ps_chunk_box *box, uint32_t axis, uint64_t row)
{
	uint64_t size = box->array->layout.chunk_shape[axis], place = place_of(box, axis, row);
	uint64_t left = box->counts[axis] - row;
	struct span span = { row, 1, place / size };

	if (!is_picked(box, axis))
		span.count = ps_min(left, (size - 1 - place % size) / box->steps[axis] + 1);
	else
		while (span.count < left &&
		       place_of(box, axis, row + span.count) / size == span.chunk)
			span.count++;
	return span;
}

/* Goes on to the next chunk in C order, and returns false after the last. */
static bool next_part(const struct ps_chunk_box *box, struct part *part)
{
	for (uint32_t axis = box->array->layout.rank; axis--;) {
		uint64_t row = part->spans[axis].row + part->spans[axis].count;

		part->spans[axis] = span_from(box, axis, row < box->counts[axis] ? row : 0);
		if (row < box->counts[axis])
			return true;
	}
	return false;
}

static bool takes_whole_chunk(const struct ps_chunk_box *box, const struct part *part)
{
	const struct ps_chunk_layout *layout = &box->array->layout;

	for (uint32_t axis = 0; axis < layout->rank; axis++) {
		uint64_t size = layout->chunk_shape[axis];

		if (part->spans[axis].count !=
		    ps_min(size, layout->shape[axis] - part->spans[axis].chunk * size))
			return false;
	}
	return !box->picks;
}

/* Any picks of the part follow each other, both in the array and in memory. */
static int add_part(const struct ps_chunk_box *box, struct part *part,
		    struct pinstage_extent extent, struct ps_extents *extents)
{
	struct ps_chunked_array *array = box->array;
	const struct ps_dtype *delivered = box->cast ? box->cast : array->layout.dtype;
	struct ps_tensor_slice slice = { .dtype = array->layout.dtype,
					 .cast = box->cast,
					 .rank = array->layout.rank,
					 .counts = part->counts,
					 .file_strides = part->file_strides,
					 .memory_strides = box->memory_strides };
	uint64_t chunk = 0, position = 0;

	for (uint32_t axis = 0; axis < slice.rank; axis++) {
		struct span span = part->spans[axis];
		uint64_t stride = array->chunk_strides[axis];

		chunk = chunk * array->grid[axis] + span.chunk;
		slice.first +=
			place_of(box, axis, span.row) % array->layout.chunk_shape[axis] * stride;
		position += (is_picked(box, axis) ? box->picks[span.row].value : span.row) *
			    box->memory_strides[axis];
		part->counts[axis] = span.count;
		part->file_strides[axis] = span.count > 1 ? box->steps[axis] * stride : stride;
	}
	if (!ps_dtype_bytes(delivered, position, &position))
		return ps_fail_divided(delivered);
	extent.file = takes_whole_chunk(box, part) ? &array->passing.base : &array->keeping.base;
	extent.file_offset = chunk << extent.file->chunk_shift;
	extent.buffer_offset += position;
	return ps_tensor_slice_add(&slice, &extent, extents);
}

static int add_picks(const struct ps_chunk_box *box, struct part *part,
		     const struct pinstage_extent *pattern, struct ps_extents *extents)
{
	struct span all = part->spans[box->pick_axis], *run = &part->spans[box->pick_axis];
	int err = 0;

	for (; !err && run->row < all.row + all.count; run->row += run->count) {
		const struct ps_keyed *first = &box->picks[run->row];

		run->count = 1;
		while (run->row + run->count < all.row + all.count &&
		       first[run->count].key == first->key + run->count &&
		       first[run->count].value == first->value + run->count)
			run->count++;
		err = add_part(box, part, *pattern, extents);
	}
	*run = all;
	return err;
}

/* Returns the number of chunks that the box touches, as if its picks were all in one. */
static uint64_t count_chunks(const struct ps_chunk_box *box)
{
	const struct ps_chunk_layout *layout = &box->array->layout;
	uint64_t chunks = 1;

	for (uint32_t axis = 0; axis < layout->rank; axis++) {
		uint64_t size = layout->chunk_shape[axis], count = box->counts[axis];

		if (!is_picked(box, axis))
			chunks *= ps_min(count, place_of(box, axis, count - 1) / size -
							place_of(box, axis, 0) / size + 1);
	}
	return chunks;
}

/* A list that is too long would take seconds and gigabytes before it is refused. */
int ps_chunk_box_list(const struct ps_chunk_box *box, const struct pinstage_extent *pattern,
		      struct ps_extents *extents)
{
	int err = ps_extents_check_room(extents, count_chunks(box));
	struct part part;

	if (err)
		return err;
	for (uint32_t axis = 0; axis < box->array->layout.rank; axis++)
		part.spans[axis] = span_from(box, axis, 0);
	do
		err = box->picks ? add_picks(box, &part, pattern, extents)
				 : add_part(box, &part, *pattern, extents);
	while (!err && next_part(box, &part));
	return err;
}

/* An extent takes two axes, and a third if that is its row. It is repeated along all others. */
uint64_t ps_chunk_box_most_extents(const struct ps_chunk_box *box)
{
	const struct ps_chunked_array *array = box->array;
	unsigned int axes = 0, axes_in_extent = 2;
	uint64_t most = 1;

	for (uint32_t axis = array->layout.rank; axis--;) {
		uint64_t count = box->counts[axis], reach = (count - 1) * box->steps[axis];

		if (count == 1)
			continue;
		if (!axes && box->steps[axis] == 1 && array->chunk_strides[axis] == 1)
			axes_in_extent++;
		if (axes++ < axes_in_extent)
			count = ps_min(count,
				       ps_divide_up(reach, array->layout.chunk_shape[axis]) + 1);
		most *= count;
	}
	return most;
}

/* Sorted ids visit each chunk once. The caller frees the result. */
static struct ps_keyed *sort_ids(const struct ps_target *target)
{
	uint64_t count = target->given.id_count;
	struct ps_keyed *picks = reallocarray(NULL, count, 2 * sizeof(*picks));

	if (!picks)
		return NULL;
	for (uint64_t i = 0; i < count; i++)
		picks[i] = (struct ps_keyed){ ps_target_row(target, i), i };
	ps_sort(picks, picks + count, count);
	return picks;
}

int ps_chunk_target_list(const struct ps_target *target, const struct pinstage_extent *pattern,
			 struct ps_extents *extents)
{
	struct ps_tensor_slice selection = ps_target_selection(target);
	struct ps_chunk_box box = { .array = target->tensor->chunks,
				    .cast = target->cast,
				    .starts = target->starts,
				    .steps = target->steps,
				    .counts = target->counts,
				    .memory_strides = selection.memory_strides,
				    .pick_axis = (uint32_t)target->given.id_axis };
	struct ps_keyed *picks = NULL;
	int err = ps_tensor_slice_check_memory(&selection, pattern);

	if (!err && target->given.ids) {
		box.picks = picks = sort_ids(target);
		err = picks ? 0 : ps_fail_memory();
	}
	if (!err)
		err = ps_chunk_box_list(&box, pattern, extents);
	free(picks);
	return err;
}
