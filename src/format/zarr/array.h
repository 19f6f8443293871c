/* SPDX-License-Identifier: MIT */
/* The metadata of one array, in version 2 or 3 of Zarr. Errors do not name the array. */
#ifndef PS_FORMAT_ZARR_ARRAY_H
#define PS_FORMAT_ZARR_ARRAY_H

#include "codec/chunks/array.h"
#include "format/zarr/document.h"

/* A chunk's key is its coordinates, with a separator between them. */
struct ps_zarr_keys {
	char separator;
	bool prefixed; /* A "c" comes before the coordinates. */
};

/* The layout points into the array, which therefore must not be copied. */
struct ps_zarr_array {
	struct ps_chunk_layout layout;
	struct ps_zarr_keys keys;
	uint32_t tensor_flags; /* enum pinstage_tensor_flag */
	char numpy_kind;       /* This is NumPy's letter for an opaque type, such as 'U'. */
	struct ps_arena *arena;

	uint64_t shape[PINSTAGE_TENSOR_MAX_RANK];
	uint64_t chunk_shape[PINSTAGE_TENSOR_MAX_RANK];
	uint64_t order[PINSTAGE_TENSOR_MAX_RANK];
	uint64_t shard_shape[PINSTAGE_TENSOR_MAX_RANK];
	uint64_t index_order[PINSTAGE_TENSOR_MAX_RANK];
};

/*
 * Reads a .zarray of version 2, or a zarr.json of version 3. The arena gets the fill value and any
 * type that is not in the table. After -ENOTSUP or -ELIBACC the array can still be listed, since
 * the layout has a shape and a type.
 */
int ps_zarr_array_read(struct ps_zarr_array *array, const json_t *metadata, unsigned int version,
		       struct ps_arena *arena);

/* These are the parts of that. The first two read the type, and the last two the codecs. */
int ps_zarr_read_dtype(struct ps_zarr_array *array, const json_t *dtype);
int ps_zarr_read_data_type(struct ps_zarr_array *array, const json_t *data_type);
int ps_zarr_read_fill_value(struct ps_zarr_array *array, const json_t *value);
int ps_zarr_read_filters(struct ps_zarr_array *array, const json_t *metadata);
int ps_zarr_read_codecs(struct ps_zarr_array *array, const json_t *codecs);

/* Returns the name that Zarr 3 has for a type, or NULL if it has none. */
const char *ps_zarr_data_type_name(const struct ps_dtype *dtype);

/* Writes one element as Zarr 3 spells it. The type has such a name. */
void ps_zarr_put_fill_value(struct ps_text *text, const struct ps_dtype *dtype,
			    const char *element);

/* Reads a chunk shape whose axis n is the array's axis order[n], into the array's own order. */
int ps_zarr_read_chunk_shape(struct ps_zarr_array *array, const json_t *list, const char *key);

#endif
