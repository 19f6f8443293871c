/* SPDX-License-Identifier: MIT */
#include "loader/dataset/npy_field.h"

#include "format/format.h"

#include <stdlib.h>
#include <string.h>

/* With at most one axis longer than 1, C's order and Fortran's are the same. */
static bool has_scattered_records(const struct ps_tensor *array)
{
	unsigned int long_axes = 0;

	for (uint32_t axis = 0; axis < array->rank; axis++)
		long_axes += array->shape[axis] > 1;
	return (array->flags & PINSTAGE_TENSOR_FORTRAN_ORDER) && long_axes > 1 && array->bytes;
}

static int make_form(const char *path, const struct ps_tensor *array, struct ps_npy_field **out)
{
	size_t name_bytes = strlen(array->dtype->name) + 1;
	struct ps_npy_field *form;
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
	form->most_rows = array->shape[0];
	form->reordering = reordering;
	form->rank = array->rank - 1;
	memcpy(form->shape, array->shape + 1, form->rank * sizeof(*form->shape));
	memcpy(form->dtype, array->dtype->name, name_bytes);
	*out = form;
	return 0;
}

static int check_alike(const struct ps_npy_field *first, const struct ps_npy_field *form)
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

static int take_array(struct ps_npy_field **first, struct ps_shard *shard, struct ps_reader *reader)
{
	struct ps_arena arena = { 0 };
	struct ps_contents contents = { .reader = reader, .arena = &arena };
	struct ps_npy_field *form = NULL;
	int err = ps_format_read(&ps_npy_format, &contents);

	if (!err)
		err = make_form(shard->cached->path, contents.tensors, &form);
	if (form) {
		shard->header_bytes = contents.tensors->offset;
		shard->bytes = contents.tensors->bytes;
	}
	ps_contents_free(&contents);
	ps_arena_free(&arena);
	if (!*first) {
		*first = form;
		return err;
	}
	if (form) {
		err = check_alike(*first, form);
		(*first)->most_rows = ps_max((*first)->most_rows, form->most_rows);
	}
	free(form);
	return err;
}

int ps_npy_field_add(struct ps_npy_field **form, struct ps_shard *shard)
{
	struct ps_reader reader;
	int err = ps_reader_open(&reader, shard->cached->file);

	if (!err)
		err = take_array(form, shard, &reader);
	ps_reader_close(&reader);
	return err;
}

/*
 * Ranges start at an offset and every stride after it. Returns whether each is whole rows or lies
 * within one row.
 */
static bool keeps_to_rows(uint64_t row, uint64_t stride, uint64_t offset, uint64_t length)
{
	uint64_t divisor = row;

	if (stride % row == 0 && offset % row == 0 && length % row == 0)
		return true;
	/*
	 * Within a row, ranges start at intervals of the greatest common divisor of the row and the
	 * stride.
	 */
	while (stride) {
		uint64_t rest = divisor % stride;

		divisor = stride;
		stride = rest;
	}
	return length <= divisor - offset % divisor;
}

static int check_rows(const struct ps_npy_field *form, const struct pinstage_field *field,
		      uint64_t row)
{
	uint64_t record = field->record_bytes, stride = field->stride ? field->stride : record;
	uint64_t offset = field->part_offset, element = form->element_bytes;
	uint64_t part = field->part_bytes ? field->part_bytes : record - ps_min(offset, record);

	if (form->most_rows <= 1 ||
	    (keeps_to_rows(row, stride, 0, record) && keeps_to_rows(row, stride, offset, part)))
		return 0;
	return ps_fail(EINVAL,
		       "%s has rows of %" PRIu64 " elements, which records of %" PRIu64
		       " every %" PRIu64 "%s would straddle; take whole rows or whole fractions "
		       "of one, or save it with one axis",
		       form->path, row / element, record / element, stride / element,
		       part == record ? "" : ", or their parts,");
}

/* The file's own byte order is the only swap that is right. */
static int take_conversion(const struct ps_npy_field *form, struct pinstage_field *field)
{
	if (!field->conversion) {
		field->conversion = form->reordering;
		return 0;
	}
	if (field->conversion <= PINSTAGE_CONVERT_SWAP64)
		return ps_fail(EINVAL, "%s holds %.200s, which conversion %u does not widen",
			       form->path, form->dtype, field->conversion);
	if (form->reordering)
		return ps_fail(ENOTSUP,
			       "%s is not in the machine's byte order, so it cannot be widened "
			       "too; give it a cast instead",
			       form->path);
	return 0;
}

int ps_npy_field_complete(struct ps_npy_field *form, struct pinstage_field *field)
{
	bool reshaped =
		field->record_bytes | field->stride | field->part_offset | field->part_bytes;
	uint64_t element = form->element_bytes, row = element;
	int err;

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
	err = check_rows(form, field, row);
	if (err)
		return err;
	if (reshaped) {
		form->rank = 1;
		form->shape[0] = (field->part_bytes ? field->part_bytes
						    : field->record_bytes - field->part_offset) /
				 element;
	}
	return take_conversion(form, field);
}
