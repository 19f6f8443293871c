/* SPDX-License-Identifier: MIT */
/* Targets: their memory, and their extents. */
#include "base/sized.h"
#include "base/thread.h"
#include "codec/cast.h"
#include "device/device.h"
#include "tensor/catalogue.h"
#include "tensor/slice.h"

#include <pinstage/buffer.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TARGET "pinstage_tensor_target"

/* A caller's target, checked against its tensor. */
struct target {
	struct pinstage_tensor_target given;
	const struct ps_tensor *tensor;
	const struct ps_dtype *cast; /* NULL unless the memory gets another type */
	uint64_t first;		     /* element, in the file */
	uint64_t bytes;		     /* when it is packed */
	uint64_t counts[PINSTAGE_TENSOR_MAX_RANK];
	uint64_t file_strides[PINSTAGE_TENSOR_MAX_RANK];
	uint64_t packed_strides[PINSTAGE_TENSOR_MAX_RANK];
};

static struct ps_tensor_slice selection_of(const struct target *target)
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

static int take_slices(struct target *target)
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
		target->counts[axis] = slice.count;
		target->file_strides[axis] = slice.step * tensor->strides[axis];
		target->first += slice.start * tensor->strides[axis];
	}
	return ps_pack(target->cast ? target->cast : tensor->dtype, target->counts, tensor->rank,
		       tensor->flags & PINSTAGE_TENSOR_FORTRAN_ORDER, target->packed_strides,
		       &target->bytes);
}

/* This comes before the slices are read, since there may be too few of them. */
static int check_type_and_rank(const struct target *target)
{
	const struct pinstage_tensor_target *given = &target->given;
	const struct ps_tensor *tensor = target->tensor;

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

static int take_cast(struct target *target)
{
	const struct ps_dtype *stored = target->tensor->dtype, *wanted;

	target->cast = NULL;
	if (!target->given.cast || strcmp(target->given.cast, stored->name) == 0)
		return 0;
	if (ps_dtype_find(target->given.cast, &wanted))
		return ps_fail(ENOTSUP,
			       "there is no cast from %.200s to %.200s; use a type that "
			       "pinstage_dtype_query(3) lists",
			       stored->name, target->given.cast);
	target->cast = wanted == stored ? NULL : wanted;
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

static int check_shape(const struct target *target)
{
	const uint64_t *expected = target->given.shape;
	uint32_t rank = target->tensor->rank;

	if (!expected || memcmp(expected, target->counts, rank * sizeof(*expected)) == 0)
		return 0;
	return ps_fail(EINVAL, "%s shape is [%s], but its target's is [%s]; make the two agree",
		       target->given.slices ? "once sliced, its" : "its",
		       format_shape(target->counts, rank).text, format_shape(expected, rank).text);
}

static int import_target(const struct pinstage_tensors *tensors,
			 const struct pinstage_tensor_target *targets, uint64_t position,
			 struct target *target)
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
	return ps_catalogue_blame(tensors, target->tensor, err ? err : check_shape(target));
}

static int check_targets(const struct pinstage_tensors *tensors,
			 const struct pinstage_tensor_target *targets, uint64_t count)
{
	if (count && !targets)
		return ps_fail(EINVAL, "the targets must not be NULL");
	return ps_catalogue_check(tensors);
}

struct layout {
	uint64_t alignment;
	uint64_t end;
	struct pinstage_buffer *buffer; /* NULL while it is only measured */
};

static int lay_out(const struct pinstage_tensors *tensors, struct pinstage_tensor_target *targets,
		   uint64_t count, struct layout *layout)
{
	struct ps_tensor_slice selection;
	struct target target;

	layout->end = 0;
	for (uint64_t i = 0; i < count; i++) {
		int err = import_target(tensors, targets, i, &target);

		if (err)
			return err;
		if (target.given.strides)
			return ps_fail(EINVAL,
				       "target %" PRIu64 " is to be packed; give it no strides", i);
		selection = selection_of(&target);
		err = ps_catalogue_blame(tensors, target.tensor, ps_tensor_slice_check(&selection));
		if (err)
			return err;
		target.given.buffer = layout->buffer;
		target.given.offset = ps_round_up(layout->end, layout->alignment);
		if (!ps_range_within(target.given.offset, target.bytes, INT64_MAX))
			return ps_fail(EOVERFLOW,
				       "the size of the targets overflows; load fewer at a time");
		layout->end = target.given.offset + target.bytes;
		if (layout->buffer)
			ps_sized_export_nth(targets, i, &target.given, PS_SIZED(tensor_target));
	}
	return 0;
}

int pinstage_tensors_alloc(struct pinstage_device *device, const struct pinstage_tensors *tensors,
			   struct pinstage_tensor_target *targets, uint64_t count,
			   uint64_t alignment, struct pinstage_buffer **buffer)
{
	struct layout layout = { 0 };
	int err = buffer ? ps_check(device) : ps_fail_null("the out-pointer");

	if (!err)
		err = check_targets(tensors, targets, count);
	if (err)
		return err;
	if (alignment & (alignment - 1))
		return ps_fail(EINVAL, "an alignment of %" PRIu64 " is not a power of two",
			       alignment);
	layout.alignment = alignment ? alignment : device->info.alignment;
	err = lay_out(tensors, targets, count, &layout);
	if (!err)
		err = pinstage_buffer_alloc(device, layout.end, &layout.buffer);
	if (err)
		return err;
	*buffer = layout.buffer;
	return lay_out(tensors, targets, count, &layout);
}

/* Its header would no longer say where the tensors are. */
static int check_fresh(const struct ps_tensor_file *tensor_file)
{
	int err = ps_file_check_version(tensor_file->file, PS_NEVER, 0, tensor_file->bytes);

	if (err == -ENODATA)
		return ps_fail(ESTALE, "%s has been cut since its header was read; open it again",
			       tensor_file->file->name);
	return err;
}

/* The casts that a load's extents point to. Neighbours of one type share theirs. */
struct casts {
	struct ps_arena arena;
	struct pinstage_cast *last;
};

static int find_cast(struct casts *casts, const struct target *target,
		     const struct pinstage_cast **cast)
{
	const char *from = target->tensor->dtype->name, *to = target->cast->name;

	if (!casts->last || casts->last->from != from || casts->last->to != to) {
		casts->last = ps_arena_take(&casts->arena, sizeof(*casts->last));
		if (!casts->last)
			return ps_fail_memory();
		*casts->last =
			(struct pinstage_cast){ sizeof(*casts->last), .from = from, .to = to };
	}
	*cast = casts->last;
	return 0;
}

static int list_target(const struct pinstage_tensors *tensors, const struct target *target,
		       uint32_t group, struct casts *casts, struct ps_extents *extents)
{
	const struct ps_tensor *tensor = target->tensor;
	struct ps_tensor_slice selection = selection_of(target);
	struct pinstage_extent pattern = { .struct_size = sizeof(pattern),
					   .file = tensors->files[tensor->file].file,
					   .buffer = target->given.buffer,
					   .file_offset = tensor->offset,
					   .buffer_offset = target->given.offset,
					   .group = group };
	int err = ps_dtype_reorder(tensor->dtype, tensor->flags & PINSTAGE_TENSOR_BIG_ENDIAN,
				   &pattern.conversion);

	if (!err && target->cast)
		err = find_cast(casts, target, &pattern.cast);
	if (!err)
		err = ps_tensor_slice_list(&selection, &pattern, extents);
	return ps_catalogue_blame(tensors, tensor, err);
}

int pinstage_tensors_load(struct pinstage_queue *queue, const struct pinstage_tensors *tensors,
			  const struct pinstage_tensor_target *targets, uint64_t count,
			  const struct pinstage_transfer_options *options,
			  struct pinstage_transfer **transfer)
{
	struct ps_extents extents = { 0 };
	struct casts casts = { 0 };
	uint64_t checked_file = UINT64_MAX;
	struct target target;
	int err = check_targets(tensors, targets, count);

	for (uint64_t i = 0; !err && i < count; i++) {
		err = import_target(tensors, targets, i, &target);
		if (!err && target.tensor->file != checked_file) {
			checked_file = target.tensor->file;
			err = check_fresh(&tensors->files[checked_file]);
		}
		if (!err)
			err = list_target(tensors, &target, (uint32_t)(i + 1), &casts, &extents);
	}
	if (!err)
		err = pinstage_transfer_load(queue, extents.all, extents.count, options, transfer);
	ps_arena_free(&casts.arena);
	free(extents.all);
	return err;
}
