/* SPDX-License-Identifier: MIT */
#include "tensor/slice.h"

#include "base/arena.h"
#include "base/error.h"
#include "base/geometry/shape.h"
#include "device/buffer.h"

#include <pinstage/buffer.h>

/* Axes that an extent has beside its row. */
#define IN_AN_EXTENT 2

/* Each takes 300 bytes, so more would only run the machine out of memory. */
#define MAX_EXTENTS (UINT64_C(1) << 24)

struct axis {
	uint64_t count;
	uint64_t file, memory; /* strides */
};

/* The same box with as few axes as can be, fastest first. In elements, and later in bytes. */
struct folded {
	uint64_t first;
	uint64_t row;
	uint32_t rank;
	struct axis axes[PINSTAGE_TENSOR_MAX_RANK + IN_AN_EXTENT];
};

static uint64_t written_stride(const struct ps_tensor_slice *selection, const struct axis *axis)
{
	return selection->saved ? axis->file : axis->memory;
}

/* Extents must ascend on the side that is written, so that side gives the order. */
static void sort_axes(const struct ps_tensor_slice *selection, struct folded *box)
{
	box->rank = 0;
	for (uint32_t i = selection->rank; i--;) {
		struct axis axis = { selection->counts[i], selection->file_strides[i],
				     selection->memory_strides[i] };
		uint32_t at;

		if (axis.count == 1)
			continue;
		for (at = box->rank++; at && written_stride(selection, &box->axes[at - 1]) >
						     written_stride(selection, &axis);
		     at--)
			box->axes[at] = box->axes[at - 1];
		box->axes[at] = axis;
	}
}

/* Gives the elements from its first in memory to its last. */
static int check_strides(const struct ps_tensor_slice *selection, const struct folded *box,
			 uint64_t *reach)
{
	*reach = 1;
	for (const struct axis *axis = box->axes; axis < box->axes + box->rank; axis++) {
		uint64_t more;

		if (!axis->memory || (!selection->saved && axis->memory < *reach))
			return ps_fail(EINVAL,
				       "a stride of %" PRIu64
				       " makes its elements overlap; widen it",
				       axis->memory);
		if (!ps_multiply(axis->count - 1, axis->memory, &more) ||
		    !ps_add(*reach, more, reach) || *reach > INT64_MAX)
			return ps_fail_overflow();
	}
	return 0;
}

static bool continues(const struct axis *inner, const struct axis *outer)
{
	return outer->file == inner->count * inner->file &&
	       outer->memory == inner->count * inner->memory;
}

/* An extent takes a stride of 0 for "packed", so an axis that repeats its data stays outside. */
static void choose_extent_axes(struct folded *box)
{
	struct axis repeated[PINSTAGE_TENSOR_MAX_RANK];
	uint32_t rank = 0, repeats = 0;

	for (uint32_t i = 0; i < box->rank; i++) {
		if (box->axes[i].file)
			box->axes[rank++] = box->axes[i];
		else
			repeated[repeats++] = box->axes[i];
	}
	while (rank < IN_AN_EXTENT)
		box->axes[rank++] = (struct axis){ .count = 1 };
	for (uint32_t i = 0; i < repeats; i++)
		box->axes[rank++] = repeated[i];
	box->rank = rank;
}

static void fold(struct folded *box)
{
	struct axis row = { 1, 1, 1 }, *last = &row;
	uint32_t rank = 0;

	for (uint32_t i = 0; i < box->rank; i++) {
		if (continues(last, &box->axes[i])) {
			last->count *= box->axes[i].count;
		} else {
			box->axes[rank] = box->axes[i];
			last = &box->axes[rank++];
		}
	}
	box->rank = rank;
	box->row = row.count;
	choose_extent_axes(box);
}

static const struct ps_dtype *type_in_memory(const struct ps_tensor_slice *selection)
{
	return selection->cast ? selection->cast : selection->dtype;
}

/* None of these is larger than a size that has been checked. */
static bool turn_into_bytes(const struct ps_tensor_slice *selection, struct folded *box)
{
	const struct ps_dtype *dtype = selection->dtype;
	bool whole = ps_dtype_bytes(dtype, box->first, &box->first) &&
		     ps_dtype_bytes(dtype, box->row, &box->row);

	for (struct axis *axis = box->axes; whole && axis < box->axes + box->rank; axis++)
		whole = ps_dtype_bytes(dtype, axis->file, &axis->file) &&
			ps_dtype_bytes(type_in_memory(selection), axis->memory, &axis->memory);
	return whole;
}

static int check_room(const struct ps_dtype *dtype, const struct pinstage_extent *pattern,
		      uint64_t reach)
{
	uint64_t size = pinstage_buffer_size(pattern->buffer), bytes;

	if (!ps_dtype_bytes(dtype, ps_round_up(reach, dtype->block_elements), &bytes))
		return ps_fail_overflow();
	if (!ps_range_within(pattern->buffer_offset, bytes, size))
		return ps_fail(ERANGE,
			       "its %" PRIu64 " bytes at offset %" PRIu64
			       " leave a buffer of %" PRIu64,
			       bytes, pattern->buffer_offset, size);
	return 0;
}

int ps_extents_add(struct ps_extents *extents, const struct pinstage_extent *extent)
{
	struct pinstage_extent *all = ps_grow(extents->all, extents->count, sizeof(*all));

	if (!all)
		return ps_fail_memory();
	all[extents->count++] = *extent;
	extents->all = all;
	return 0;
}

int ps_extents_check_room(const struct ps_extents *extents, uint64_t count)
{
	if (extents->count + count <= MAX_EXTENTS)
		return 0;
	return ps_fail(EOVERFLOW,
		       "with it a transfer has more than %" PRIu64
		       " separate parts; move less at a time, or keep the file's layout",
		       MAX_EXTENTS);
}

/* One extent for each index of the axes that it has no room for. */
static int add_all(const struct folded *box, struct pinstage_extent extent,
		   struct ps_extents *extents)
{
	const struct axis *outer = box->axes + IN_AN_EXTENT, *end = box->axes + box->rank;
	uint64_t count = 1;
	int err;

	extent.file_offset += box->first;
	extent.length = box->row;
	extent.rows = box->axes[0].count;
	extent.file_row_stride = box->axes[0].file;
	extent.buffer_row_stride = box->axes[0].memory;
	extent.planes = box->axes[1].count;
	extent.file_plane_stride = box->axes[1].file;
	extent.buffer_plane_stride = box->axes[1].memory;
	for (const struct axis *axis = outer; axis < end; axis++)
		count *= axis->count;
	err = ps_extents_check_room(extents, count);
	for (uint64_t i = 0; !err && i < count; i++) {
		struct pinstage_extent next = extent;
		uint64_t rest = i;

		for (const struct axis *axis = outer; axis < end; rest /= axis++->count) {
			next.file_offset += rest % axis->count * axis->file;
			next.buffer_offset += rest % axis->count * axis->memory;
		}
		err = ps_extents_add(extents, &next);
	}
	return err;
}

static bool is_empty(const struct ps_tensor_slice *selection)
{
	for (uint32_t i = 0; i < selection->rank; i++)
		if (!selection->counts[i])
			return true;
	return !selection->dtype->block_bytes;
}

/* Of a slice that is not empty. */
static int take_box(const struct ps_tensor_slice *selection, struct folded *box, uint64_t *reach)
{
	int err;

	box->first = selection->first;
	sort_axes(selection, box);
	err = check_strides(selection, box, reach);
	if (err)
		return err;
	fold(box);
	return turn_into_bytes(selection, box) ? 0 : ps_fail_divided(selection->dtype);
}

int ps_tensor_slice_check(const struct ps_tensor_slice *selection)
{
	struct folded box;
	uint64_t reach;

	return is_empty(selection) ? 0 : take_box(selection, &box, &reach);
}

static int take_box_in_buffer(const struct ps_tensor_slice *selection,
			      const struct pinstage_extent *pattern, struct folded *box)
{
	uint64_t reach;
	int err;

	if (!pattern->buffer)
		return ps_fail_null("its buffer");
	if (selection->packed && selection->rank > 1 &&
	    ps_shape_padded(&pattern->buffer->memory.shape))
		return ps_fail(EINVAL, "the buffer is padded, so its strides have no default; "
				       "give them, in elements");
	err = take_box(selection, box, &reach);
	return err ? err : check_room(type_in_memory(selection), pattern, reach);
}

int ps_tensor_slice_check_memory(const struct ps_tensor_slice *selection,
				 const struct pinstage_extent *pattern)
{
	struct folded box;

	return take_box_in_buffer(selection, pattern, &box);
}

int ps_tensor_slice_list(const struct ps_tensor_slice *selection,
			 const struct pinstage_extent *pattern, struct ps_extents *extents)
{
	struct folded box;
	int err;

	if (pattern->buffer && is_empty(selection)) {
		struct pinstage_extent nothing = *pattern;

		nothing.file_offset = nothing.buffer_offset = 0;
		return ps_extents_add(extents, &nothing);
	}
	err = take_box_in_buffer(selection, pattern, &box);
	return err ? err : add_all(&box, *pattern, extents);
}

int ps_tensor_slice_add(const struct ps_tensor_slice *selection,
			const struct pinstage_extent *pattern, struct ps_extents *extents)
{
	struct folded box;
	uint64_t reach;
	int err = take_box(selection, &box, &reach);

	return err ? err : add_all(&box, *pattern, extents);
}
