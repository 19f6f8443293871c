/* SPDX-License-Identifier: MIT */
#include "format/zarr/array.h"

#include <string.h>

#define REWRITE_IT "; rewrite the array with zarr-python's defaults"

int ps_zarr_read_chunk_shape(struct ps_zarr_array *array, const json_t *list, const char *key)
{
	uint64_t sizes[PINSTAGE_TENSOR_MAX_RANK];
	uint32_t rank;
	int err = ps_zarr_read_sizes(list, key, sizes, &rank);

	if (err)
		return err;
	if (rank != array->layout.rank)
		return ps_zarr_fail("its %s has %u axes, but its shape has %u", key, rank,
				    array->layout.rank);
	for (uint32_t i = 0; i < rank; i++) {
		uint64_t axis = array->order[i];

		/* zarr-python gives an empty axis chunks of size 0. */
		if (!sizes[i] && array->shape[axis])
			return ps_zarr_fail("its %s has a size of 0", key);
		array->chunk_shape[axis] = ps_max(sizes[i], 1);
	}
	return 0;
}

static int read_separator(struct ps_zarr_keys *keys, const json_t *separator)
{
	if (ps_zarr_is_unset(separator))
		return 0;
	if (!ps_zarr_is(separator, ".") && !ps_zarr_is(separator, "/"))
		return ps_zarr_fail("the separator of its chunks' keys is neither '.' nor '/'");
	keys->separator = *json_string_value(separator);
	return 0;
}

static int read_order(struct ps_zarr_array *array, const json_t *order)
{
	uint32_t rank = array->layout.rank;

	if (ps_zarr_is(order, "C"))
		return 0;
	if (!ps_zarr_is(order, "F"))
		return ps_zarr_fail("its order is neither 'C' nor 'F'");
	for (uint32_t i = 0; i < rank; i++)
		array->order[i] = rank - 1 - i;
	return 0;
}

static int read_version2(struct ps_zarr_array *array, const json_t *metadata)
{
	int err = ps_zarr_read_dtype(array, json_object_get(metadata, "dtype"));

	array->keys.separator = '.';
	if (!err)
		err = ps_zarr_read_chunk_shape(array, json_object_get(metadata, "chunks"),
					       "list of chunks' sizes");
	if (!err)
		err = read_order(array, json_object_get(metadata, "order"));
	if (!err)
		err = read_separator(&array->keys,
				     json_object_get(metadata, "dimension_separator"));
	return err ? err : ps_zarr_read_filters(array, metadata);
}

static int read_chunk_grid(struct ps_zarr_array *array, const json_t *value)
{
	struct ps_zarr_extension grid = ps_zarr_extension(value);

	if (!grid.name)
		return ps_zarr_fail("it has no chunk_grid with a name");
	if (strcmp(grid.name, "regular") != 0)
		return ps_fail(ENOTSUP, "unknown chunk grid " PS_NAME REWRITE_IT, grid.name);
	return ps_zarr_read_chunk_shape(array, json_object_get(grid.settings, "chunk_shape"),
					"chunk_shape");
}

static int read_key_encoding(struct ps_zarr_keys *keys, const json_t *value)
{
	struct ps_zarr_extension encoding = ps_zarr_extension(value);

	if (!encoding.name)
		return ps_zarr_fail("it has no chunk_key_encoding with a name");
	if (strcmp(encoding.name, "default") == 0)
		*keys = (struct ps_zarr_keys){ '/', true };
	else if (strcmp(encoding.name, "v2") == 0)
		*keys = (struct ps_zarr_keys){ '.', false };
	else
		return ps_fail(ENOTSUP, "unknown chunk key encoding " PS_NAME REWRITE_IT,
			       encoding.name);
	return read_separator(keys, json_object_get(encoding.settings, "separator"));
}

static bool is_known_key(const char *key)
{
	static const char *const known[] = {
		"zarr_format",	      "node_type",  "shape",  "data_type",  "chunk_grid",
		"chunk_key_encoding", "fill_value", "codecs", "attributes", "storage_transformers",
		"dimension_names",
	};

	for (size_t i = 0; i < PS_COUNT(known); i++)
		if (strcmp(key, known[i]) == 0)
			return true;
	return false;
}

/* An extension may change what the chunks mean, unless it says that it need not be understood. */
static int refuse_extensions(const json_t *metadata)
{
	const json_t *transformers = json_object_get(metadata, "storage_transformers");
	const char *key;
	json_t *value;

	if (!ps_zarr_is_unset(transformers) && !json_is_array(transformers))
		return ps_zarr_fail("its storage_transformers are not a list");
	if (json_array_size(transformers)) {
		key = ps_zarr_extension(json_array_get(transformers, 0)).name;
		return ps_fail(ENOTSUP, "unknown storage transformer " PS_NAME REWRITE_IT,
			       key ? key : "");
	}
	json_object_foreach(ps_mutable(metadata), key, value)
		if (!is_known_key(key) && !json_is_false(json_object_get(value, "must_understand")))
			return ps_fail(ENOTSUP, "unknown extension " PS_NAME REWRITE_IT, key);
	return 0;
}

static int read_version3(struct ps_zarr_array *array, const json_t *metadata)
{
	int err = ps_zarr_read_data_type(array, json_object_get(metadata, "data_type"));

	if (!err)
		err = refuse_extensions(metadata);
	if (!err)
		err = read_chunk_grid(array, json_object_get(metadata, "chunk_grid"));
	if (!err)
		err = read_key_encoding(&array->keys,
					json_object_get(metadata, "chunk_key_encoding"));
	return err ? err : ps_zarr_read_codecs(array, json_object_get(metadata, "codecs"));
}

/* What would be a caller's mistake in a layout is damage in a file. */
static int check_layout(const struct ps_chunk_layout *layout)
{
	uint64_t places;
	int err = ps_chunk_layout_check(layout, &places);

	return err == -EINVAL || err == -EOVERFLOW || err == -ERANGE ? -EBADMSG : err;
}

int ps_zarr_array_read(struct ps_zarr_array *array, const json_t *metadata, unsigned int version,
		       struct ps_arena *arena)
{
	struct ps_chunk_layout *layout = &array->layout;
	int err;

	*array = (struct ps_zarr_array){
		.layout = { .shape = array->shape,
			    .chunk_shape = array->chunk_shape,
			    .order = array->order },
		.arena = arena,
	};
	for (uint32_t axis = 0; axis < PINSTAGE_TENSOR_MAX_RANK; axis++)
		array->order[axis] = axis;
	err = ps_zarr_read_sizes(json_object_get(metadata, "shape"), "shape", array->shape,
				 &layout->rank);
	if (!err)
		err = version == 2 ? read_version2(array, metadata)
				   : read_version3(array, metadata);
	if (!err)
		err = ps_zarr_read_fill_value(array, json_object_get(metadata, "fill_value"));
	return err ? err : check_layout(layout);
}
