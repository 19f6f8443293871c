/* SPDX-License-Identifier: MIT */
#include "tensor/gather.h"

#include "source/rows.h"

#include <stdlib.h>

/* This describes the file of rows, in elements. */
struct layout {
	uint64_t step;	 /* Neighbouring rows of the box are so far apart in the tensor. */
	uint64_t plane;	 /* All of the tensor's rows on the ids' axis take so much. */
	uint64_t length; /* A row is this long, with its gaps. */
	uint64_t reach;	 /* The box spans so much of the tensor. */
	uint64_t total;
};

/*
 * An axis that is slower than the ids' own, as all are in Fortran order, goes from plane to plane.
 * Any other lies within a row, with its gaps.
 */
static bool is_outer(const struct ps_target *target, const struct layout *layout, uint32_t axis)
{
	uint64_t stride = target->file_strides[axis];

	return axis != target->given.id_axis && layout->plane && stride &&
	       stride % layout->plane == 0;
}

/* Returns false if the file of rows would be too large. */
static bool lay_out(struct ps_target *target, struct layout *layout)
{
	const struct ps_tensor *tensor = target->tensor;
	uint64_t id_axis = target->given.id_axis, planes = 1, plane_length;

	layout->step = target->file_strides[id_axis];
	layout->plane = tensor->strides[id_axis] * tensor->shape[id_axis];
	layout->length = 1;
	for (uint32_t axis = 0; axis < tensor->rank; axis++) {
		uint64_t more = (target->counts[axis] - 1) * target->file_strides[axis];

		if (is_outer(target, layout, axis))
			planes += more / layout->plane;
		else if (axis != id_axis)
			layout->length += more;
	}
	layout->reach =
		(planes - 1) * layout->plane + (target->rows - 1) * layout->step + layout->length;
	if (!ps_multiply(layout->length, target->given.id_count, &plane_length) ||
	    !ps_multiply(plane_length, planes, &layout->total))
		return false;
	for (uint32_t axis = 0; axis < tensor->rank; axis++)
		if (is_outer(target, layout, axis))
			target->file_strides[axis] =
				target->file_strides[axis] / layout->plane * plane_length;
	target->file_strides[id_axis] = layout->length;
	layout->plane = planes > 1 ? layout->plane : 0;
	layout->step = target->rows > 1 ? layout->step : 0;
	return true;
}

int ps_gather_redirect(struct ps_target *target, struct pinstage_extent *pattern)
{
	const struct ps_dtype *dtype = target->tensor->dtype;
	struct ps_rows rows = { .file = pattern->file, .count = target->given.id_count };
	uint64_t start, step, reach, bytes;
	struct layout layout;

	if (!lay_out(target, &layout))
		return ps_fail_overflow();
	if (!ps_dtype_bytes(dtype, target->first, &start) ||
	    !ps_dtype_bytes(dtype, layout.step, &step) ||
	    !ps_dtype_bytes(dtype, layout.plane, &rows.plane_stride) ||
	    !ps_dtype_bytes(dtype, layout.length, &rows.length) ||
	    !ps_dtype_bytes(dtype, layout.reach, &reach))
		return ps_fail_divided(dtype);
	if (!ps_dtype_bytes(dtype, layout.total, &bytes))
		return ps_fail_overflow();
	rows.starts = reallocarray(NULL, rows.count, sizeof(*rows.starts));
	if (!rows.starts)
		return ps_fail_memory();
	start += pattern->file_offset;
	for (uint64_t i = 0; i < rows.count; i++)
		rows.starts[i] = start + ps_target_row(target, i) * step;
	rows.end = start + reach;
	target->first = 0;
	pattern->file_offset = 0;
	return ps_file_of_rows(&rows, bytes, &pattern->file);
}
