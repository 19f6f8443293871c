/* SPDX-License-Identifier: MIT */
#include "batches/patches.h"

#include "common/array/list_scanner.h"
#include "common/command.h"
#include "common/units.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

int patches_parse(struct patches *patches)
{
	const char *text = patches->shape_text;

	if (!text && (patches->count || patches->patterns.count || patches->level.given))
		return fail_usage("--count, --tensor and --level need --patch, the shape of a box");
	if (!text)
		return STATUS_OK;
	do {
		int64_t size;

		if (!take_integer(&text, &size) || size < 1 || !take_separator(&text) ||
		    patches->rank == PINSTAGE_TENSOR_MAX_RANK)
			return fail_usage(
				"--patch cannot be '%s'; give a size for each axis, slowest "
				"first, as in 64,64,64",
				patches->shape_text);
		patches->shape[patches->rank++] = (uint64_t)size;
	} while (!at_end(text));
	return STATUS_OK;
}

static int add_arrays(struct patches *patches, const struct catalogue *catalogue,
		      const struct pinstage_tensor_target *targets, uint64_t count)
{
	struct pinstage_patch_array *arrays =
		reallocarray(patches->arrays, patches->array_count + count + 1, sizeof(*arrays));

	if (!arrays)
		return fail_memory();
	patches->arrays = arrays;
	for (uint64_t i = 0; i < count; i++) {
		struct pinstage_tensor_info tensor = catalogue_tensor(catalogue, targets[i].index);

		arrays[patches->array_count++] = (struct pinstage_patch_array){
			.struct_size = sizeof(*arrays),
			.tensors = catalogue->tensors,
			.index = targets[i].index,
		};
		patches->elements += tensor.block_bytes ? tensor.bytes / tensor.block_bytes : 0;
	}
	return STATUS_OK;
}

/* Each path has a catalogue of its own, since the arrays of different images have the same names.
 */
static int add_path(struct patches *patches, const char *path, const struct common_options *common)
{
	struct catalogue *catalogue = &patches->catalogues[patches->catalogue_count++];
	struct level_option level = patches->level;
	struct pinstage_tensor_target *targets = NULL;
	uint64_t count = 0;
	int status = catalogue_open(catalogue, &path, 1, common);

	level.by_default = true;
	if (!status)
		status = catalogue_select(catalogue, &patches->patterns, &level, &targets, &count);
	if (!status)
		status = add_arrays(patches, catalogue, targets, count);
	free(targets);
	return status;
}

/* By default an epoch has as many elements as the arrays do. */
static uint64_t count_patches(const struct patches *patches)
{
	uint64_t count = patches->elements;

	for (uint64_t axis = 0; axis < patches->rank; axis++)
		count /= patches->shape[axis];
	return patches->count ? patches->count : count + !count;
}

int patches_open(struct patches *patches, const struct common_options *common)
{
	int status = STATUS_OK;

	patches->catalogues = calloc((size_t)common->operand_count, sizeof(*patches->catalogues));
	if (!patches->catalogues)
		return fail_memory();
	for (int i = 0; !status && i < common->operand_count; i++)
		status = add_path(patches, common->operands[i], common);
	if (!status &&
	    pinstage_patches_create(patches->arrays, patches->array_count, patches->shape,
				    patches->rank, count_patches(patches), &patches->patches))
		return fail("--patch %s: %s", patches->shape_text, pinstage_last_error());
	return status;
}

static int load_patch(struct patches *patches, uint64_t record, uint64_t bytes)
{
	uint64_t corner[PINSTAGE_TENSOR_MAX_RANK], strides[PINSTAGE_TENSOR_MAX_RANK], array;
	struct pinstage_slice slices[PINSTAGE_TENSOR_MAX_RANK];
	struct pinstage_tensor_target target = { .struct_size = sizeof(target),
						 .slices = slices,
						 .strides = strides };
	int status = check(pinstage_patches_locate(patches->patches, patches->seed, patches->epoch,
						   record, &array, corner));

	if (status)
		return status;
	for (uint64_t axis = patches->rank, stride = 1; axis--; stride *= patches->shape[axis]) {
		slices[axis] = (struct pinstage_slice){ corner[axis], patches->shape[axis], 1 };
		strides[axis] = stride;
	}
	target.index = patches->arrays[array].index;
	return host_copy_box(&patches->copy, patches->arrays[array].tensors, target, bytes);
}

int patches_verify(struct patches *patches, const struct pinstage_batch_field_info *field,
		   const uint64_t *records, uint64_t count)
{
	uint64_t bytes = count ? field->bytes / count : 0;
	char *from_device = malloc(bytes + 1);
	int status = from_device ? STATUS_OK : fail_memory();

	for (uint64_t i = 0; !status && i < count; i++) {
		status = load_patch(patches, records[i], bytes);
		if (!status)
			status = check(pinstage_buffer_read(field->buffer, i * bytes, from_device,
							    bytes, NULL));
		if (!status && memcmp(from_device, patches->copy.data, bytes) != 0)
			status = fail("patch %" PRIu64
				      " in device memory differs from a second reading; unless its "
				      "files have changed meanwhile, report this as a bug",
				      records[i]);
	}
	free(from_device);
	return status;
}

void patches_close(struct patches *patches)
{
	host_copy_release(&patches->copy);
	pinstage_patches_release(patches->patches);
	for (uint64_t i = 0; i < patches->catalogue_count; i++)
		catalogue_close(&patches->catalogues[i]);
	free(patches->catalogues);
	free(patches->arrays);
	free(patches->patterns.items);
}
