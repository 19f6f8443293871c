/* SPDX-License-Identifier: MIT */
#include "load/tensor_output.h"

#include "common/array/dtype.h"
#include "common/command.h"
#include "common/printable.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* C order and Fortran order are the same for an empty box, or one with a single long axis. */
static bool is_in_fortran_order(const struct box *box)
{
	unsigned int long_axes = 0;

	for (uint32_t i = 0; i < box->tensor.rank; i++)
		long_axes += box->axes[i].count > 1;
	return box->fortran_order && long_axes > 1 && box->bytes;
}

int describe_npy_tensor(const struct selection *selection, const char *path,
			struct npy_array *array)
{
	struct box box;

	if (selection->count != 1)
		return fail("cannot write %s: a .npy file holds one array, not %" PRIu64
			    "; choose one with --tensor, or use --save",
			    path, selection->count);
	selection_get(selection, 0, &box);
	*array = (struct npy_array){ .dtype = box.dtype,
				     .fortran_order = is_in_fortran_order(&box) };
	for (uint32_t i = 0; i < box.tensor.rank; i++)
		if (!box.axes[i].dropped)
			array->shape[array->rank++] = box.axes[i].count;
	return npy_check(path, array);
}

int write_tensors(const struct selection *selection, struct pinstage_queue *queue,
		  const struct output *output, bool quiet)
{
	struct pinstage_extent *extents = calloc(selection->count + 1, sizeof(*extents));
	struct pinstage_transfer *transfer;
	struct geometry geometry;
	bool fortran = false;
	uint64_t offset = output->header_bytes;
	struct box box;
	int err, status;

	if (!extents)
		return fail_memory();
	for (uint64_t n = 0; n < selection->count; n++) {
		selection_get(selection, n, &box);
		extents[n] = (struct pinstage_extent){ .struct_size = sizeof(*extents),
						       .file = output->file,
						       .buffer = box.target->buffer,
						       .file_offset = offset,
						       .buffer_offset = box.target->offset,
						       .length = box.bytes };
		offset += box.bytes;
		fortran = fortran || is_in_fortran_order(&box);
	}
	extent_for_save(extents, &geometry, &selection->destination);
	err = pinstage_transfer_save(queue, extents, selection->count, NULL, &transfer);
	free(extents);
	status = err ? check(err) : output_wait(transfer, quiet);
	if (!status && fortran && !output->header_bytes && !quiet)
		print_error("note: --out keeps an array's Fortran order; --save writes C order");
	return status;
}

int check_savable(const struct selection *selection)
{
	struct box box;

	for (uint64_t n = 0; n < selection->count; n++) {
		selection_get(selection, n, &box);
		if ((box.tensor.flags & PINSTAGE_TENSOR_OPAQUE) || !dtype_named(box.tensor.dtype))
			return fail("--save cannot write tensor '%.200s': safetensors has no type "
				    "%.200s; choose others with --tensor, or use --out",
				    box.tensor.name, box.tensor.dtype);
		if (!is_plain_utf8(box.tensor.name, strlen(box.tensor.name)) ||
		    strcmp(box.tensor.name, "__metadata__") == 0)
			return fail(
				"--save cannot write tensor '%.200s': safetensors allows no such "
				"name; choose others with --tensor, or use --out",
				box.tensor.name);
	}
	return STATUS_OK;
}

/* The source's shape and strides go into numbers, which has room for twice the tensor's rank. */
static struct pinstage_tensor_source source_of(const struct box *box, uint64_t *numbers)
{
	uint64_t *shape = numbers, *strides = numbers + box->tensor.rank;
	uint64_t rank = 0, stride = 1;

	for (uint32_t i = 0; i < box->tensor.rank; i++) {
		if (box->axes[i].dropped)
			continue;
		shape[rank] = box->axes[i].count;
		strides[rank++] = box->target->strides ? box->target->strides[i] : stride;
		stride *= box->axes[i].count;
	}
	return (struct pinstage_tensor_source){
		.struct_size = sizeof(struct pinstage_tensor_source),
		.name = box->tensor.name,
		.dtype = box->dtype,
		.rank = rank,
		.shape = shape,
		.buffer = box->target->buffer,
		.offset = box->target->offset,
		.strides = box->target->strides || is_in_fortran_order(box) ? strides : NULL,
	};
}

static void list_sources(const struct selection *selection, struct pinstage_tensor_source *sources,
			 uint64_t *numbers)
{
	struct box box;

	for (uint64_t n = 0; n < selection->count; n++) {
		selection_get(selection, n, &box);
		sources[n] = source_of(&box, numbers);
		numbers += 2 * (size_t)box.tensor.rank;
	}
}

static int list_metadata(const struct catalogue *catalogue, const char **pairs)
{
	for (uint64_t i = 0; i < catalogue->info.metadata_count; i++) {
		struct pinstage_metadata_info entry;

		if (catalogue_metadata(catalogue, i, &entry))
			return STATUS_FAILED;
		if ((entry.flags & PINSTAGE_METADATA_JSON) ||
		    !is_plain_utf8(entry.key, strlen(entry.key)) ||
		    !is_plain_utf8(entry.value, entry.value_bytes))
			continue;
		*pairs++ = entry.key;
		*pairs++ = entry.value;
	}
	return STATUS_OK;
}

int save_tensors(const struct selection *selection, struct pinstage_queue *queue,
		 struct pinstage_file *file, bool pack, bool quiet)
{
	const struct pinstage_transfer_options options = { .struct_size = sizeof(options),
							   .flags = pack ? PINSTAGE_TRANSFER_PACK
									 : 0 };
	const struct catalogue *catalogue = &selection->catalogue;
	struct pinstage_tensor_source *sources = calloc(selection->count + 1, sizeof(*sources));
	uint64_t *numbers = calloc(2 * selection->ranks + 1, sizeof(*numbers));
	const char **pairs = calloc(2 * catalogue->info.metadata_count + 1, sizeof(*pairs));
	struct pinstage_transfer *transfer;
	int status = sources && numbers && pairs ? list_metadata(catalogue, pairs) : fail_memory();

	if (!status) {
		list_sources(selection, sources, numbers);
		status = check(pinstage_tensors_save(queue, file, sources, selection->count,
						     *pairs ? pairs : NULL, &options, &transfer));
	}
	free(pairs);
	free(numbers);
	free(sources);
	return status ? status : output_wait(transfer, quiet);
}
