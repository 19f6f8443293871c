/* SPDX-License-Identifier: MIT */
#include "load/tensor_selection.h"

#include "common/command.h"
#include "common/units.h"
#include "load/tensor_destination.h"

#include <errno.h>
#include <stdlib.h>

/* A model's integers are counts and indices, but those of a lone array are its data. */
static bool is_lone_array(const struct selection *selection)
{
	uint64_t format = selection->catalogue.info.format;

	return selection->count == 1 &&
	       (selection->into != INTO_LINEAR || format == PINSTAGE_TENSORS_FORMAT_ZARR ||
		format == PINSTAGE_TENSORS_FORMAT_NPY);
}

static int choose_cast(const struct selection *selection, struct box *box)
{
	const struct dtype *stored = selection->floats ? dtype_named(box->tensor.dtype) : NULL;
	int status = STATUS_OK;

	box->cast = (struct cast){ 0 };
	if (stored && (stored->kind == PINSTAGE_DTYPE_FLOAT || is_lone_array(selection)))
		status = cast_choose(&box->cast, stored, selection->floats, box->tensor.name);
	box->dtype = box->cast.to ? box->cast.to->name : box->tensor.dtype;
	return status;
}

static int cut_box(const struct selection *selection, uint64_t position, struct box *box)
{
	const struct pinstage_tensor_info *tensor = &box->tensor;
	uint64_t elements = 1;
	int status;

	box->target = &selection->targets[position];
	box->tensor = catalogue_tensor(&selection->catalogue, box->target->index);
	box->fortran_order =
		(tensor->flags & PINSTAGE_TENSOR_FORTRAN_ORDER) && selection->into == INTO_LINEAR;
	for (uint32_t i = 0; i < tensor->rank; i++)
		box->axes[i] = (struct axis){ .size = tensor->shape[i], .count = tensor->shape[i] };
	status = slice_cut(selection->slice, box->axes, tensor->rank, tensor->name);
	for (uint32_t i = 0; i < tensor->rank; i++)
		elements *= box->axes[i].count;
	if (!status)
		status = choose_cast(selection, box);
	if (status)
		return status;
	box->bytes = cast_delivered_bytes(&box->cast,
					  elements / tensor->block_elements * tensor->block_bytes);
	return STATUS_OK;
}

/* Every box was cut once when it was chosen, so cutting it again cannot fail. */
void selection_get(const struct selection *selection, uint64_t position, struct box *box)
{
	cut_box(selection, position, box);
}

static int build_slices(struct selection *selection)
{
	struct pinstage_slice *next = calloc(selection->ranks + 1, sizeof(*next));
	struct box box;

	if (!next)
		return fail_memory();
	selection->slices = next;
	for (uint64_t n = 0; n < selection->count; n++) {
		selection_get(selection, n, &box);
		selection->targets[n].slices = next;
		for (uint32_t i = 0; i < box.tensor.rank; i++)
			*next++ =
				(struct pinstage_slice){ box.axes[i].start, box.axes[i].count, 1 };
	}
	return STATUS_OK;
}

static int check_known_type(const struct catalogue *catalogue, uint64_t index)
{
	struct pinstage_tensor_info tensor = catalogue_tensor(catalogue, index);

	if (tensor.refusal)
		return fail("tensor '%.200s': %s, or choose others with --tensor", tensor.name,
			    tensor.refusal);
	if (tensor.flags & PINSTAGE_TENSOR_UNKNOWN_TYPE)
		return fail("tensor '%.200s' has the unknown type %.200s; choose others with "
			    "--tensor, or use a newer pinstage",
			    tensor.name, tensor.dtype);
	return STATUS_OK;
}

int selection_choose(struct selection *selection, const struct words *patterns,
		     const struct level_option *level, const struct slice *slice)
{
	uint64_t count = 0;
	int status = catalogue_select(&selection->catalogue, patterns, level, &selection->targets,
				      &count);
	struct box box;

	if (status)
		return status;
	selection->slice = slice;
	selection->count = count;
	for (uint64_t n = 0; n < count; n++) {
		status = check_known_type(&selection->catalogue, selection->targets[n].index);
		if (!status)
			status = cut_box(selection, n, &box);
		if (status)
			return status;
		selection->ranks += box.tensor.rank;
		selection->bytes += box.bytes;
		selection->stored_bytes += cast_stored_bytes(&box.cast, box.bytes);
		if (box.cast.to) {
			selection->targets[n].cast = box.dtype;
			selection->cast_count++;
			selection->last_cast = box.cast;
		}
	}
	if (selection->into != INTO_LINEAR)
		status = selection_describe_array(selection);
	return status || !slice->count ? status : build_slices(selection);
}

/* Returns the position after the last target that fits into one buffer with the first. */
static uint64_t fitting_end(const struct selection *selection, uint64_t first,
			    const struct pinstage_device_info *info)
{
	uint64_t used = 0, n;
	struct box box;

	for (n = first; n < selection->count; n++) {
		selection_get(selection, n, &box);
		used += (box.bytes + info->alignment - 1) / info->alignment * info->alignment;
		if (used > info->max_buffer_bytes && n > first)
			break;
	}
	return n;
}

int selection_allocate(struct selection *selection, struct pinstage_device *device,
		       const struct pinstage_device_info *info)
{
	if (selection->bytes > info->memory_bytes)
		return fail("the tensors come to %s, and %s has %s; load fewer with --tensor, or a "
			    "part of each with --slice",
			    SIZE(selection->bytes), info->name, SIZE(info->memory_bytes));
	/* Only linear memory can be empty. */
	if (selection->into != INTO_LINEAR && selection->bytes)
		return selection_allocate_array(selection, device);
	for (uint64_t first = 0, end; first < selection->count; first = end) {
		struct pinstage_buffer *buffer;
		int err;

		end = fitting_end(selection, first, info);
		err = pinstage_tensors_alloc(device, selection->catalogue.tensors,
					     selection->targets + first, end - first, 0, &buffer);
		/* Only the library knows which boxes divide a block. */
		if (err == -EINVAL && selection->slices)
			return fail_usage("--slice: %s; take whole blocks", pinstage_last_error());
		if (err)
			return check(err);
		selection->device_bytes += pinstage_buffer_size(buffer);
	}
	return STATUS_OK;
}

uint64_t selection_buffer_end(const struct selection *selection, uint64_t position)
{
	const struct pinstage_buffer *buffer = selection->targets[position].buffer;

	while (position < selection->count && selection->targets[position].buffer == buffer)
		position++;
	return position;
}

void selection_release(struct selection *selection)
{
	uint64_t count = selection->destination.buffer ? 0 : selection->count;

	destination_release(&selection->destination);
	for (uint64_t first = 0, end; first < count; first = end) {
		end = selection_buffer_end(selection, first);
		pinstage_buffer_release(selection->targets[first].buffer);
	}
	free(selection->slices);
	free(selection->targets);
	catalogue_close(&selection->catalogue);
}
