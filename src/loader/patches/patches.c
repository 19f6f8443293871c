/* SPDX-License-Identifier: MIT */
/* This file makes and destroys patches. */
#include "loader/patches/boxes.h"

#include "base/sized.h"
#include "loader/order/order.h"

#include <stdlib.h>
#include <string.h>

/* The first array decides the type. */
static int take_type(struct pinstage_patches *patches, const struct ps_tensor *tensor)
{
	uint32_t conversion;
	int err = ps_dtype_reorder(tensor->dtype, tensor->flags & PINSTAGE_TENSOR_BIG_ENDIAN,
				   &conversion);

	if (err)
		return err;
	if (tensor->dtype->block_elements != 1 || !tensor->dtype->block_bytes)
		return ps_fail(ENOTSUP,
			       "patches would divide the blocks of %.200s; convert the array",
			       tensor->dtype->name);
	if (!patches->dtype) {
		patches->dtype = tensor->dtype;
		patches->conversion = conversion;
	}
	if (strcmp(tensor->dtype->name, patches->dtype->name) != 0)
		return ps_fail(
			EINVAL, "it holds %.200s, but %s holds %.200s; give the arrays one type",
			tensor->dtype->name, patches->arrays->file->name, patches->dtype->name);
	if (conversion != patches->conversion)
		return ps_fail(EINVAL, "its byte order is not that of %s; give the arrays one",
			       patches->arrays->file->name);
	return 0;
}

static int take_axes(struct pinstage_patches *patches, struct ps_patch_array *array,
		     const struct ps_target *target)
{
	uint64_t corners = 1;

	array->axes = calloc(patches->rank, sizeof(*array->axes));
	if (!array->axes)
		return ps_fail_memory();
	for (uint32_t i = 0; i < patches->rank; i++) {
		if (target->counts[i] < patches->shape[i])
			return ps_fail(EINVAL,
				       "axis %u has %" PRIu64
				       " elements, fewer than a patch's %" PRIu64
				       "; use smaller patches, or leave the array out",
				       i, target->counts[i], patches->shape[i]);
		array->axes[i] = (struct ps_patch_axis){
			.places = target->counts[i] - patches->shape[i] + 1,
			.stride = target->file_strides[i] * patches->dtype->block_bytes,
			.start = target->starts[i],
			.step = target->steps[i],
		};
		corners *= array->axes[i].places;
	}
	array->first = patches->corners;
	return ps_add(patches->corners, corners, &patches->corners) ? 0 : ps_fail_overflow();
}

static int import_array(const struct pinstage_patch_array *arrays, uint64_t index, uint64_t rank,
			struct pinstage_patch_array *given, struct ps_target *target)
{
	struct pinstage_tensor_target box = { .struct_size = sizeof(box) };
	int err = ps_sized_import_nth(given, arrays, index, PS_SIZED(patch_array), "array");
	const struct ps_tensor *tensor;

	if (!err)
		err = ps_catalogue_check(given->tensors);
	if (!err)
		err = ps_check_index(given->index, given->tensors->count, "tensor");
	if (err)
		return err;
	tensor = &given->tensors->all[given->index];
	if (tensor->rank != rank)
		return ps_fail(EINVAL,
			       "%s: tensor " PS_NAME " has %u axes, but a patch has %" PRIu64
			       "; make the two agree",
			       given->tensors->files[tensor->file].file->name, tensor->name,
			       tensor->rank, rank);
	box.index = given->index;
	box.slices = given->slices;
	return ps_target_import(given->tensors, &box, 0, target);
}

static int add_array(struct pinstage_patches *patches, const struct pinstage_patch_array *arrays)
{
	struct ps_patch_array *array = &patches->arrays[patches->array_count];
	struct pinstage_patch_array given;
	struct ps_target target;
	int err = import_array(arrays, patches->array_count, patches->rank, &given, &target);

	if (err)
		return err;
	patches->array_count++;
	array->tensors = ps_mutable(given.tensors);
	array->file = given.tensors->files[target.tensor->file].file;
	array->chunks = target.tensor->chunks;
	array->first_chunk = patches->chunk_count;
	if (array->chunks)
		patches->chunk_count =
			ps_min(patches->chunk_count + array->chunks->chunk_count, INT64_MAX);
	ps_object_hold(&array->tensors->object);
	err = take_type(patches, target.tensor);
	if (!err)
		err = take_axes(patches, array, &target);
	if (!err)
		err = ps_patch_array_outline(patches, array, &target);
	return ps_catalogue_blame(given.tensors, target.tensor, err);
}

static int check_sizes(uint64_t array_count, const uint64_t *shape, uint64_t rank, uint64_t count)
{
	if (!array_count || !count)
		return ps_fail(EINVAL,
			       "patches need at least one array, and a count of at least 1");
	if (array_count > UINT32_MAX || count > PS_MAX_RECORDS)
		return ps_fail(EOVERFLOW, "the number of arrays or of patches overflows; check it");
	if (!rank || rank > PINSTAGE_TENSOR_MAX_RANK)
		return ps_fail(EINVAL, "a patch has from 1 to %d axes, not %" PRIu64,
			       PINSTAGE_TENSOR_MAX_RANK, rank);
	for (uint64_t axis = 0; axis < rank; axis++)
		if (!shape[axis])
			return ps_fail(EINVAL,
				       "a patch is empty on axis %" PRIu64 "; give it a size",
				       axis);
	return 0;
}

static void free_patches(struct pinstage_patches *patches)
{
	for (uint64_t i = 0; i < patches->array_count; i++) {
		pinstage_tensors_release(patches->arrays[i].tensors);
		free(patches->arrays[i].axes);
		free(patches->arrays[i].boxes);
	}
	free(patches);
}

int pinstage_patches_create(const struct pinstage_patch_array *arrays, uint64_t array_count,
			    const uint64_t *shape, uint64_t rank, uint64_t count,
			    struct pinstage_patches **patches)
{
	struct pinstage_patches *made;
	int err;

	if (!arrays || !shape || !patches)
		return ps_fail_null("the arrays, the shape and the out-pointer");
	err = check_sizes(array_count, shape, rank, count);
	if (err)
		return err;
	made = calloc(1, sizeof(*made) + array_count * sizeof(made->arrays[0]));
	if (!made)
		return ps_fail_memory();
	made->references = 1;
	made->rank = (uint32_t)rank;
	made->count = count;
	memcpy(made->shape, shape, rank * sizeof(*shape));
	while (!err && made->array_count < array_count)
		err = add_array(made, arrays);
	if (err)
		free_patches(made);
	else
		*patches = made;
	return err;
}

void pinstage_patches_release(struct pinstage_patches *patches)
{
	if (patches && !--patches->references)
		free_patches(patches);
}
