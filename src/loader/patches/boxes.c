/* SPDX-License-Identifier: MIT */
/*
 * The boxes of a plain array's patches differ only by a shift, and are listed once. Chunks cut each
 * patch in other places, so its boxes are listed when it is drawn.
 */
#include "loader/patches/boxes.h"

#include "tensor/chunks/parts.h"

#include <stdlib.h>

static int turn_into_boxes(const struct ps_extents *extents, struct ps_box **boxes)
{
	*boxes = reallocarray(NULL, extents->count, sizeof(**boxes));
	if (!*boxes)
		return ps_fail_memory();
	for (uint64_t i = 0; i < extents->count; i++) {
		const struct pinstage_extent *extent = &extents->all[i];
		struct ps_box *box = &(*boxes)[i];

		*box = (struct ps_box){
			.length = extent->length,
			.rows = extent->rows,
			.planes = extent->planes,
			.file = { extent->file_offset, extent->file_row_stride,
				  extent->file_plane_stride },
			.memory = { extent->buffer_offset, extent->buffer_row_stride,
				    extent->buffer_plane_stride },
		};
		if (!ps_box_normalise(box))
			return ps_fail_overflow();
	}
	return 0;
}

static int outline_plain(const struct pinstage_patches *patches, struct ps_patch_array *array,
			 const struct ps_target *target)
{
	const struct pinstage_extent pattern = { .file_offset = target->tensor->offset };
	struct ps_tensor_slice selection = ps_target_selection(target);
	struct ps_extents extents = { 0 };
	int err;

	selection.counts = patches->shape;
	selection.memory_strides = patches->strides;
	err = ps_tensor_slice_add(&selection, &pattern, &extents);
	if (!err)
		err = turn_into_boxes(&extents, &array->boxes);
	array->box_count = extents.count;
	free(extents.all);
	return err;
}

int ps_patch_array_outline(struct pinstage_patches *patches, struct ps_patch_array *array,
			   const struct ps_target *target)
{
	const struct ps_chunk_box any = { .array = array->chunks,
					  .steps = target->steps,
					  .counts = patches->shape };
	int err = ps_pack(patches->dtype, patches->shape, patches->rank, false, patches->strides,
			  &patches->bytes);

	if (!err && !array->chunks)
		err = outline_plain(patches, array, target);
	if (!err)
		patches->most_boxes =
			ps_max(patches->most_boxes,
			       array->chunks ? ps_chunk_box_most_extents(&any) : array->box_count);
	return err;
}

static int list_chunked(const struct pinstage_patches *patches, const struct ps_patch_array *array,
			const uint64_t *corner, struct ps_patch_boxes *boxes)
{
	uint64_t starts[PINSTAGE_TENSOR_MAX_RANK], steps[PINSTAGE_TENSOR_MAX_RANK];
	const struct ps_chunk_box box = { .array = array->chunks,
					  .starts = starts,
					  .steps = steps,
					  .counts = patches->shape,
					  .memory_strides = patches->strides };
	struct ps_extents extents = { 0 };
	int err;

	for (uint32_t i = 0; i < patches->rank; i++) {
		steps[i] = array->axes[i].step;
		starts[i] = array->axes[i].start + corner[i] * steps[i];
	}
	*boxes = (struct ps_patch_boxes){ .array = array, .file = &array->chunks->keeping.base };
	err = ps_chunk_box_list(&box, &(struct pinstage_extent){ 0 }, &extents);
	if (!err)
		err = turn_into_boxes(&extents, &boxes->own);
	boxes->all = boxes->own;
	boxes->count = extents.count;
	free(extents.all);
	return err;
}

int ps_patches_list(const struct pinstage_patches *patches, uint64_t number,
		    struct ps_patch_boxes *boxes)
{
	uint64_t corner[PINSTAGE_TENSOR_MAX_RANK];
	struct ps_patch patch = ps_patches_find(patches, number, corner);
	const struct ps_patch_array *array = patch.array;

	if (array->chunks)
		return list_chunked(patches, array, corner, boxes);
	*boxes = (struct ps_patch_boxes){ .array = array,
					  .file = array->file,
					  .shift = patch.shift,
					  .all = array->boxes,
					  .count = array->box_count };
	return 0;
}
