/* SPDX-License-Identifier: MIT */
#include "load/tensor_destination.h"

#include "common/command.h"

#include <inttypes.h>

int selection_describe_array(struct selection *selection)
{
	const char *into = into_names[selection->into];
	uint64_t sizes[PINSTAGE_TENSOR_MAX_RANK];
	const struct dtype *dtype;
	unsigned int rank = 0;
	struct box box;

	if (selection->count != 1)
		return fail_usage("--into %s takes one tensor, not %" PRIu64
				  "; choose one with --tensor",
				  into, selection->count);
	selection_get(selection, 0, &box);
	dtype = box.tensor.flags & PINSTAGE_TENSOR_OPAQUE ? NULL : dtype_named(box.dtype);
	if (!dtype || dtype->bits % 8)
		return fail("--into %s cannot take tensor '%.200s' of type %.200s; drop --into",
			    into, box.tensor.name, box.dtype);
	for (uint32_t i = 0; i < box.tensor.rank; i++)
		if (!box.axes[i].dropped)
			sizes[rank++] = box.axes[i].count;
	if (rank > MAX_RANK)
		return fail_usage(
			"--into %s takes at most %d axes, and tensor '%.200s' is left with "
			"%u; give --slice an index for the others, as in 0,:,:,:",
			into, MAX_RANK, box.tensor.name, rank);
	selection->array = array_whole(dtype, sizes, rank);
	return STATUS_OK;
}

/* The axes that are left are the memory's x, y and z, from the last backwards. */
static void set_strides(struct selection *selection, const struct box *box)
{
	const struct pinstage_grid *grid = &selection->destination.layout.grid;
	unsigned int used = 0;

	for (uint64_t i = box->tensor.rank; i--; used += !box->axes[i].dropped) {
		uint64_t pitch = used == 1 ? grid->row_pitch : grid->plane_pitch;

		selection->strides[i] = used ? pitch / grid->element_bytes : 1;
	}
	selection->targets->strides = selection->strides;
}

int selection_allocate_array(struct selection *selection, struct pinstage_device *device)
{
	struct box box;

	selection_get(selection, 0, &box);
	if (destination_make(&selection->destination, device, &selection->array, selection->into))
		return fail("cannot load tensor '%.200s' with --into %s: %s", box.tensor.name,
			    into_names[selection->into], pinstage_last_error());
	set_strides(selection, &box);
	selection->targets->buffer = selection->destination.buffer;
	selection->device_bytes = pinstage_buffer_size(selection->destination.buffer);
	return STATUS_OK;
}
