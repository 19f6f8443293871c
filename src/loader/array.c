/* SPDX-License-Identifier: MIT */
#include "loader/array.h"

#include "base/convert.h"
#include "io/path.h"
#include "loader/field.h"
#include "tensor/formats.h"
#include "tensor/sniff.h"

#include <stdlib.h>
#include <string.h>

static const struct {
	const char *from, *to;
} widenings[] = {
	[PINSTAGE_CONVERT_U8_TO_16] = { "U8", "U16" },
	[PINSTAGE_CONVERT_U8_TO_32] = { "U8", "U32" },
	[PINSTAGE_CONVERT_U8_TO_64] = { "U8", "U64" },
	[PINSTAGE_CONVERT_U16_TO_32] = { "U16", "U32" },
	[PINSTAGE_CONVERT_U16_TO_64] = { "U16", "U64" },
	[PINSTAGE_CONVERT_U32_TO_64] = { "U32", "U64" },
	[PINSTAGE_CONVERT_I8_TO_16] = { "I8", "I16" },
	[PINSTAGE_CONVERT_I8_TO_32] = { "I8", "I32" },
	[PINSTAGE_CONVERT_I8_TO_64] = { "I8", "I64" },
	[PINSTAGE_CONVERT_I16_TO_32] = { "I16", "I32" },
	[PINSTAGE_CONVERT_I16_TO_64] = { "I16", "I64" },
	[PINSTAGE_CONVERT_I32_TO_64] = { "I32", "I64" },
};

/* With one axis longer than 1, or none, both orders are the same. */
static bool has_scattered_records(const struct ps_tensor *array)
{
	unsigned int long_axes = 0;

	for (uint32_t axis = 0; axis < array->rank; axis++)
		long_axes += array->shape[axis] > 1;
	return (array->flags & PINSTAGE_TENSOR_FORTRAN_ORDER) && long_axes > 1 && array->bytes;
}

static int make_form(const char *path, const struct ps_tensor *array, struct ps_array_form **out)
{
	size_t name_bytes = strlen(array->dtype->name) + 1;
	struct ps_array_form *form;
	uint32_t reordering;
	int err = ps_dtype_reorder(array->dtype, array->flags & PINSTAGE_TENSOR_BIG_ENDIAN,
				   &reordering);

	if (err)
		return ps_fail(-err, "%s: %s", path, pinstage_last_error());
	if (!array->rank)
		return ps_fail(EINVAL, "%s holds one number, and no axis of records", path);
	if (has_scattered_records(array))
		return ps_fail(ENOTSUP,
			       "%s is in Fortran order, which scatters each record; save "
			       "numpy.ascontiguousarray() of it",
			       path);
	form = calloc(1, sizeof(*form) + name_bytes);
	if (!form)
		return ps_fail_memory();
	form->path = path;
	form->element_bytes = array->dtype->block_bytes;
	form->reordering = reordering;
	form->rank = array->rank - 1;
	memcpy(form->shape, array->shape + 1, form->rank * sizeof(*form->shape));
	form->delivered = memcpy(form->dtype, array->dtype->name, name_bytes);
	*out = form;
	return 0;
}

static int check_alike(const struct ps_array_form *first, const struct ps_array_form *form)
{
	if (strcmp(form->dtype, first->dtype) != 0)
		return ps_fail(EINVAL, "%s holds %.200s, but %s holds %.200s; a field has one type",
			       form->path, form->dtype, first->path, first->dtype);
	if (form->reordering != first->reordering)
		return ps_fail(EINVAL, "%s and %s differ in byte order; a field has one",
			       form->path, first->path);
	if (form->rank != first->rank)
		return ps_fail(EINVAL, "the shape of %s has %u axes, but that of %s has %u",
			       form->path, form->rank + 1, first->path, first->rank + 1);
	for (uint32_t axis = 0; axis < form->rank; axis++)
		if (form->shape[axis] != first->shape[axis])
			return ps_fail(EINVAL,
				       "the shape of %s has %" PRIu64
				       " on axis %u, but that of %s has %" PRIu64
				       "; only the first axis may differ",
				       form->path, form->shape[axis], axis + 1, first->path,
				       first->shape[axis]);
	return 0;
}

static int take_array(struct ps_array_form **first, struct ps_shard *shard,
		      struct ps_header *header)
{
	struct pinstage_tensors *tensors = ps_catalogue_new(0);
	struct ps_array_form *form = NULL;
	int err = tensors ? ps_format_read(tensors, header, PINSTAGE_TENSORS_FORMAT_NPY)
			  : ps_fail_memory();

	if (!err)
		err = make_form(shard->member->path, tensors->all, &form);
	if (form) {
		shard->header_bytes = tensors->all->offset;
		shard->bytes = tensors->all->bytes;
	}
	pinstage_tensors_release(tensors);
	if (!*first) {
		*first = form;
		return err;
	}
	if (form)
		err = check_alike(*first, form);
	free(form);
	return err;
}

/* A look is a trip to the disk, and there may be very many files. */
bool ps_array_suspected(const struct ps_array_form *form, const char *path, bool first)
{
	return first || form || ps_path_ends(path, ".npy");
}

int ps_array_admit(struct ps_array_form **form, struct ps_shard *shard, bool first)
{
	const char *path = shard->member->path;
	struct ps_header header;
	int format, err;

	err = ps_header_open(&header, shard->member->file);
	format = err ? err : ps_sniff(&header);
	if (format == PINSTAGE_TENSORS_FORMAT_NPY && (first || *form))
		err = take_array(form, shard, &header);
	else if (!err && format < 0 && ps_path_ends(path, ".npy"))
		err = format;
	else if (!err && (format == PINSTAGE_TENSORS_FORMAT_NPY || *form))
		err = ps_fail(EINVAL, "%s is %sa .npy file, unlike the first of its field", path,
			      *form ? "not " : "");
	free(header.data);
	return err;
}

static int take_conversion(struct ps_array_form *form, struct pinstage_field *field)
{
	uint32_t wanted = field->conversion;

	if (!wanted) {
		field->conversion = form->reordering;
		return 0;
	}
	if (!widenings[wanted].from || strcmp(widenings[wanted].from, form->dtype) != 0)
		return ps_fail(EINVAL, "%s holds %.200s, which conversion %u does not widen",
			       form->path, form->dtype, wanted);
	if (form->reordering)
		return ps_fail(ENOTSUP,
			       "%s is not in the machine's byte order, so it cannot be widened "
			       "too; convert it",
			       form->path);
	form->delivered = widenings[wanted].to;
	return 0;
}

int ps_array_complete(struct ps_array_form *form, struct pinstage_field *field)
{
	bool reshaped =
		field->record_bytes | field->stride | field->part_offset | field->part_bytes;
	uint64_t element = form->element_bytes, row = element;

	for (uint32_t axis = 0; axis < form->rank; axis++)
		if (!ps_multiply(row, form->shape[axis], &row))
			row = 0;
	if (!row)
		return ps_fail(EINVAL, "the records of %s are empty, or larger than any file",
			       form->path);
	if (!field->record_bytes)
		field->record_bytes = row;
	if (field->record_bytes % element || field->stride % element ||
	    field->part_offset % element || field->part_bytes % element)
		return ps_fail(EINVAL,
			       "%s has elements of %" PRIu64
			       " bytes; make records, strides and parts whole ones",
			       form->path, element);
	if (reshaped) {
		form->rank = 1;
		form->shape[0] = (field->part_bytes ? field->part_bytes
						    : field->record_bytes - field->part_offset) /
				 element;
	}
	return take_conversion(form, field);
}
