/* SPDX-License-Identifier: MIT */
#include "tensor/target.h"

#include "base/sized.h"
#include "base/thread.h"
#include "codec/cast.h"

#include <stdio.h>
#include <string.h>

struct ps_tensor_slice ps_target_selection(const struct ps_target *target)
{
	const struct ps_tensor *tensor = target->tensor;

	return (struct ps_tensor_slice){
		.dtype = tensor->dtype,
		.cast = target->cast,
		.rank = tensor->rank,
		.counts = target->counts,
		.file_strides = target->file_strides,
		.memory_strides =
			target->given.strides ? target->given.strides : target->packed_strides,
		.first = target->first,
		.packed = !target->given.strides,
	};
}

static bool lies_within(struct pinstage_slice slice, uint64_t size)
{
	if (!slice.count)
		return slice.start <= size;
	return slice.start < size && slice.count - 1 <= (size - 1 - slice.start) / slice.step;
}

static uint64_t rest_of(struct pinstage_slice slice, uint64_t size)
{
	return slice.start < size ? (size - 1 - slice.start) / (slice.step ? slice.step : 1) + 1
				  : 0;
}

static int take_slices(struct ps_target *target)
{
	const struct ps_tensor *tensor = target->tensor;

	target->first = 0;
	for (uint32_t axis = 0; axis < tensor->rank; axis++) {
		struct pinstage_slice slice = { .count = tensor->shape[axis] };

		if (target->given.slices)
			slice = target->given.slices[axis];
		if (slice.count == PINSTAGE_SLICE_REST)
			slice.count = rest_of(slice, tensor->shape[axis]);
		if (!slice.step || slice.count < 2)
			slice.step = 1;
		if (!lies_within(slice, tensor->shape[axis]))
			return ps_fail(
				ERANGE,
				"a slice of %" PRIu64 " from %" PRIu64 " in steps of %" PRIu64
				" leaves axis %u, whose size is %" PRIu64,
				slice.count, slice.start, slice.step, axis, tensor->shape[axis]);
		target->starts[axis] = slice.start;
		target->steps[axis] = slice.step;
		target->counts[axis] = slice.count;
		target->file_strides[axis] = slice.step * tensor->strides[axis];
		target->first += slice.start * tensor->strides[axis];
	}
	return 0;
}

static int take_ids(struct ps_target *target)
{
	const struct pinstage_tensor_target *given = &target->given;

	if (!given->ids)
		return given->id_count ? ps_fail_null("the ids") : 0;
	if (given->id_axis >= target->tensor->rank)
		return ps_fail(EINVAL, "it has %u axes, so ids cannot pick rows on axis %" PRIu64,
			       target->tensor->rank, given->id_axis);
	target->rows = target->counts[given->id_axis];
	target->counts[given->id_axis] = given->id_count;
	for (uint64_t i = 0; i < given->id_count; i++)
		if (ps_target_row(target, i) >= target->rows)
			return ps_fail(ERANGE,
				       "id %" PRId64 ", at position %" PRIu64
				       ", is out of range for the %" PRIu64 " rows of axis %" PRIu64
				       "; check the ids",
				       given->ids[i], i, target->rows, given->id_axis);
	return 0;
}

static int pack(struct ps_target *target)
{
	const struct ps_tensor *tensor = target->tensor;

	return ps_pack(target->cast ? target->cast : tensor->dtype, target->counts, tensor->rank,
		       tensor->flags & PINSTAGE_TENSOR_FORTRAN_ORDER, target->packed_strides,
		       &target->bytes);
}

/* This comes before the slices are read, since there may be too few of them. */
static int check_type_and_rank(const struct ps_target *target)
{
	const struct pinstage_tensor_target *given = &target->given;
	const struct ps_tensor *tensor = target->tensor;

	if (tensor->refusal)
		return ps_fail(ENOTSUP, "%s", tensor->refusal);
	if (tensor->flags & PINSTAGE_TENSOR_UNKNOWN_TYPE)
		return ps_fail(ENOTSUP,
			       "unknown type " PS_NAME
			       "; leave the tensor out, or use a newer library",
			       tensor->dtype->name);
	if (given->dtype && strcmp(given->dtype, tensor->dtype->name) != 0)
		return ps_fail(EINVAL,
			       "it loads as %.200s, but its target is of type %.200s; ask for a "
			       "cast to convert it",
			       tensor->dtype->name, given->dtype);
	if (given->slice_count && !given->slices)
		return ps_fail(EINVAL,
			       "its target counts %" PRIu64 " slices, so they must not be NULL",
			       given->slice_count);
	if (given->slice_count && given->slice_count != tensor->rank)
		return ps_fail(EINVAL,
			       "it has %u axes, but its target has %" PRIu64
			       " slices; give one for each axis",
			       tensor->rank, given->slice_count);
	if ((given->rank || given->shape) && given->rank != tensor->rank)
		return ps_fail(EINVAL,
			       "it has %u axes, but its target has %" PRIu64
			       "; give the target the tensor's rank",
			       tensor->rank, given->rank);
	return 0;
}

static int take_cast(struct ps_target *target)
{
	const struct ps_dtype *stored = target->tensor->dtype, *wanted = stored;
	const char *name = target->given.cast ? target->given.cast : stored->name;
	bool is_same = strcmp(name, stored->name) == 0;
	bool is_scaled = target->given.scale != 0 || target->given.bias != 0;

	target->cast = NULL;
	if (is_same && !is_scaled)
		return 0;
	if (!is_same && ps_dtype_find(name, &wanted))
		return ps_fail(ENOTSUP,
			       "there is no cast from %.200s to %.200s; use a type that "
			       "pinstage_dtype_query(3) lists",
			       stored->name, name);
	target->cast = wanted == stored && !is_scaled ? NULL : wanted;
	return ps_cast_check(stored, wanted);
}

struct shape_text {
	char text[200];
};

static struct shape_text format_shape(const uint64_t *shape, uint32_t rank)
{
	struct shape_text result = { "" };

	for (size_t axis = 0, at = 0; axis < rank && at < sizeof(result.text); axis++)
		at += (size_t)snprintf(result.text + at, sizeof(result.text) - at, "%s%" PRIu64,
				       axis ? ", " : "", shape[axis]);
	return result;
}

static int check_shape(const struct ps_target *target)
{
	const uint64_t *expected = target->given.shape;
	uint32_t rank = target->tensor->rank;

	if (!expected || memcmp(expected, target->counts, rank * sizeof(*expected)) == 0)
		return 0;
	return ps_fail(EINVAL, "%s shape is [%s], but its target's is [%s]; make the two agree",
		       target->given.slices ? "once sliced, its" : "its",
		       format_shape(target->counts, rank).text, format_shape(expected, rank).text);
}

int ps_target_import(const struct pinstage_tensors *tensors,
		     const struct pinstage_tensor_target *targets, uint64_t position,
		     struct ps_target *target)
{
	int err = ps_sized_import_nth(&target->given, targets, position, PS_SIZED(tensor_target),
				      "target");

	if (!err)
		err = ps_check_index(target->given.index, tensors->count, "tensor");
	if (err)
		return err;
	target->tensor = &tensors->all[target->given.index];
	err = check_type_and_rank(target);
	if (!err)
		err = take_cast(target);
	if (!err)
		err = take_slices(target);
	if (!err)
		err = take_ids(target);
	if (!err)
		err = pack(target);
	return ps_catalogue_blame(tensors, target->tensor, err ? err : check_shape(target));
}

int ps_target_pattern(const struct ps_target *target, struct pinstage_file *file,
		      struct pinstage_extent *pattern)
{
	const struct ps_tensor *tensor = target->tensor;

	*pattern = (struct pinstage_extent){ .struct_size = sizeof(*pattern),
					     .file = file,
					     .buffer = target->given.buffer,
					     .file_offset = tensor->offset,
					     .buffer_offset = target->given.offset };
	return ps_dtype_reorder(tensor->dtype, tensor->flags & PINSTAGE_TENSOR_BIG_ENDIAN,
				&pattern->conversion);
}

int ps_tensor_file_check_fresh(const struct ps_tensor_file *tensor_file)
{
	int err = ps_file_check_version(tensor_file->file, PS_NEVER, 0, tensor_file->bytes);

	if (err == -ENODATA)
		return ps_fail(ESTALE, "%s has been cut since its header was read; open it again",
			       tensor_file->file->name);
	return err;
}
