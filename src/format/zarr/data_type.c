/* SPDX-License-Identifier: MIT */
/* Zarr 2 spells a type as NumPy does, and Zarr 3 has names. */
#include "format/npy/npy_dtype.h"
#include "format/zarr/array.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An element is allocated as the fill value, before anything shows that the array exists. */
#define MAX_ELEMENT_BYTES PS_MIB

#define MAX_NAME_BYTES 64

const char *ps_zarr_data_type_name(const struct ps_dtype *dtype)
{
	return dtype->block_elements == 1 ? dtype->array_name : NULL;
}

static bool take_named_type(struct ps_zarr_array *array, const char *name)
{
	const struct ps_dtype *dtype;

	if (ps_dtype_find(name, &dtype) || !ps_zarr_data_type_name(dtype) ||
	    strcmp(dtype->array_name, name) != 0)
		return false;
	array->layout.dtype = dtype;
	return true;
}

static int refuse_type(struct ps_zarr_array *array, const char *name)
{
	array->layout.dtype = ps_dtype_unknown(array->arena, name);
	if (!array->layout.dtype)
		return ps_fail_memory();
	array->tensor_flags = PINSTAGE_TENSOR_UNKNOWN_TYPE;
	return ps_fail(ENOTSUP,
		       "the type " PS_NAME
		       " is not supported; store numbers, dates or strings of a fixed length",
		       name);
}

/* Errors call the type by the name, which need not be NumPy's. */
static int take_numpy_type(struct ps_zarr_array *array, const char *descr, const char *name)
{
	char quoted[MAX_NAME_BYTES + sizeof("''")];
	struct ps_tensor tensor = { 0 };
	struct ps_literal text = { quoted, quoted };
	int err;

	if (strlen(descr) > MAX_NAME_BYTES || strpbrk(descr, "'\\ \t\r\n"))
		return refuse_type(array, name);
	text.end += snprintf(quoted, sizeof(quoted), "'%s'", descr);
	err = ps_npy_dtype_read(&text, array->arena, &tensor);
	if (err == -ENOMEM)
		return err;
	/* A long double has the layout of the machine that wrote it. */
	if (err || !tensor.dtype->number_bytes || !tensor.dtype->block_bytes ||
	    tensor.dtype->block_bytes > MAX_ELEMENT_BYTES)
		return refuse_type(array, name);
	array->layout.dtype = tensor.dtype;
	array->tensor_flags = tensor.flags & PINSTAGE_TENSOR_OPAQUE;
	array->numpy_kind = descr[strspn(descr, "<>|=")];
	if (tensor.flags & PINSTAGE_TENSOR_BIG_ENDIAN)
		array->layout.flags |= PINSTAGE_CHUNKS_BIG_ENDIAN;
	return 0;
}

/* TensorStore gives the types that NumPy lacks their names of Zarr 3. */
int ps_zarr_read_dtype(struct ps_zarr_array *array, const json_t *dtype)
{
	const char *descr = ps_json_text(dtype);

	if (json_is_array(dtype))
		return refuse_type(array, "structured");
	if (!descr)
		return ps_zarr_fail("its dtype is not a string");
	return take_named_type(array, descr) ? 0 : take_numpy_type(array, descr, descr);
}

static int take_time_type(struct ps_zarr_array *array, struct ps_zarr_extension type, char kind)
{
	const char *unit = ps_json_text(json_object_get(type.settings, "unit"));
	json_int_t scale = json_integer_value(json_object_get(type.settings, "scale_factor"));
	char descr[MAX_NAME_BYTES];

	if (!unit || scale < 1 || scale > INT32_MAX)
		return ps_zarr_fail("its %s lacks a unit or a scale_factor", type.name);
	if (strcmp(unit, "generic") == 0)
		snprintf(descr, sizeof(descr), "<%c8", kind);
	else /* A precision of 0 prints nothing for 0, and NumPy leaves a scale of 1 out. */
		snprintf(descr, sizeof(descr), "<%c8[%.0d%.8s]", kind, scale > 1 ? (int)scale : 0,
			 unit);
	return take_numpy_type(array, descr, type.name);
}

static int take_sized_type(struct ps_zarr_array *array, const char *name, const char *prefix,
			   json_int_t length, json_int_t unit)
{
	char descr[MAX_NAME_BYTES];

	if (length < 0 || length % unit)
		return ps_zarr_fail("the length of its type " PS_NAME " is not whole units", name);
	snprintf(descr, sizeof(descr), "%s%lld", prefix, (long long)(length / unit));
	return take_numpy_type(array, descr, name);
}

/* The name of a raw type, such as "r24", counts bits. */
static bool is_raw_type(const char *name)
{
	size_t digits = *name == 'r' ? strspn(name + 1, "0123456789") : 0;

	return digits && digits < 10 && !name[1 + digits];
}

int ps_zarr_read_data_type(struct ps_zarr_array *array, const json_t *data_type)
{
	struct ps_zarr_extension type = ps_zarr_extension(data_type);
	json_int_t length = json_integer_value(json_object_get(type.settings, "length_bytes"));

	if (!type.name)
		return ps_zarr_fail("it has no data_type with a name");
	if (take_named_type(array, type.name))
		return 0;
	if (strcmp(type.name, "numpy.datetime64") == 0)
		return take_time_type(array, type, 'M');
	if (strcmp(type.name, "numpy.timedelta64") == 0)
		return take_time_type(array, type, 'm');
	if (strcmp(type.name, "fixed_length_utf32") == 0)
		return take_sized_type(array, type.name, "<U", length, sizeof(uint32_t));
	if (strcmp(type.name, "null_terminated_bytes") == 0)
		return take_sized_type(array, type.name, "|S", length, 1);
	if (strcmp(type.name, "raw_bytes") == 0)
		return take_sized_type(array, type.name, "|V", length, 1);
	if (is_raw_type(type.name))
		return take_sized_type(array, type.name, "|V", strtol(type.name + 1, NULL, 10),
				       CHAR_BIT);
	return refuse_type(array, type.name);
}
