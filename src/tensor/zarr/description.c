/* SPDX-License-Identifier: MIT */
/*
 * This file turns a caller's description into the text of a zarr.json. The writer's layout is read
 * back from that text, so the chunks cannot disagree with what a reader will be told.
 */
#include "format/strides.h"
#include "tensor/zarr/writer.h"

#include <stdio.h>
#include <string.h>

/* Chunks of this size decompress within a core's cache, and are few enough for a filesystem. */
#define USUAL_CHUNK_BYTES (2 * PS_MIB)

/* Blosc takes less than 2 GiB, and each lane holds a chunk several times. */
#define MAX_CHUNK_BYTES PS_GIB

static const struct compressor {
	const char *filter; /* This is NULL for none. */
	const char *in_blosc;
	int lowest, usual, highest; /* These are levels. */
} compressors[] = {
	[PINSTAGE_ZARR_ZSTD] = { "zstd", NULL, -131072, 3, 22 },
	[PINSTAGE_ZARR_GZIP] = { "gzip", NULL, 1, 3, 9 },
	[PINSTAGE_ZARR_BLOSC_LZ4] = { "blosc", "lz4", 1, 5, 9 },
	[PINSTAGE_ZARR_BLOSC_ZSTD] = { "blosc", "zstd", 1, 5, 9 },
	[PINSTAGE_ZARR_UNCOMPRESSED] = { NULL, NULL, 0, 0, 0 },
};

/* This is a caller's description, with its defaults filled in. */
struct description {
	struct pinstage_zarr_array wanted;
	const struct ps_dtype *dtype;
	const struct compressor *compressor;
	uint64_t chunk_shape[PINSTAGE_TENSOR_MAX_RANK];
	struct ps_zarr_keys keys;
	bool has_crc;
	const struct ps_zarr_document *old;
};

static int take_compression(struct description *description)
{
	struct pinstage_zarr_array *wanted = &description->wanted;
	const struct compressor *compressor;

	if (wanted->compression >= PS_COUNT(compressors))
		return ps_fail(EINVAL, "unknown compression %u", wanted->compression);
	compressor = description->compressor = &compressors[wanted->compression];
	description->has_crc = !compressor->filter || compressor->in_blosc;
	if (!wanted->level)
		wanted->level = compressor->usual;
	if (wanted->level >= compressor->lowest && wanted->level <= compressor->highest)
		return 0;
	if (!compressor->filter)
		return ps_fail(EINVAL, "a level needs a compressor; give one, or no level");
	return ps_fail(EINVAL, "%s has no level %d; give one from %d to %d", compressor->filter,
		       wanted->level, compressor->lowest, compressor->highest);
}

static int take_type_and_shape(struct description *description)
{
	const struct pinstage_zarr_array *wanted = &description->wanted;
	uint64_t strides[PINSTAGE_TENSOR_MAX_RANK], bytes;
	int err = ps_dtype_find(wanted->dtype, &description->dtype);

	if (err)
		return err;
	if (!ps_zarr_data_type_name(description->dtype))
		return ps_fail(ENOTSUP, "Zarr has no type %s; store its bytes as U8",
			       description->dtype->name);
	if (wanted->rank > PINSTAGE_TENSOR_MAX_RANK || (wanted->rank && !wanted->shape))
		return ps_fail(EINVAL, "it needs a shape of at most %d sizes",
			       PINSTAGE_TENSOR_MAX_RANK);
	return ps_pack(description->dtype, wanted->shape, (uint32_t)wanted->rank, false, strides,
		       &bytes);
}

/* Returns UINT64_MAX if the size overflows. */
static uint64_t measure_chunk(const struct description *description)
{
	uint64_t bytes = description->dtype->block_bytes;

	for (uint64_t axis = 0; axis < description->wanted.rank; axis++)
		if (!ps_multiply(bytes, description->chunk_shape[axis], &bytes))
			return UINT64_MAX;
	return bytes;
}

/* Halving the longest side leaves little of the last chunks outside the array. */
static void choose_chunk_shape(struct description *description)
{
	uint64_t *sizes = description->chunk_shape, rank = description->wanted.rank;

	for (uint64_t axis = 0; axis < rank; axis++)
		sizes[axis] = ps_max(description->wanted.shape[axis], 1);
	while (measure_chunk(description) > USUAL_CHUNK_BYTES) {
		uint64_t longest = 0;

		for (uint64_t axis = 1; axis < rank; axis++)
			longest = sizes[axis] > sizes[longest] ? axis : longest;
		sizes[longest] = ps_divide_up(sizes[longest], 2);
	}
}

static int take_chunk_shape(struct description *description)
{
	const struct pinstage_zarr_array *wanted = &description->wanted;

	if (wanted->chunk_shape)
		memcpy(description->chunk_shape, wanted->chunk_shape,
		       wanted->rank * sizeof(uint64_t));
	else
		choose_chunk_shape(description);
	if (!measure_chunk(description) || measure_chunk(description) > MAX_CHUNK_BYTES)
		return ps_fail(EINVAL,
			       "a chunk must hold from one element to %" PRIu64
			       " GiB; change its shape",
			       MAX_CHUNK_BYTES / PS_GIB);
	return 0;
}

static bool has_filter(const struct ps_chain *chain, uint32_t index, const char *name)
{
	return index < chain->count && strcmp(chain->filters[index].type->name, name) == 0;
}

static bool has_our_codecs(const struct ps_chunk_layout *old, const char *filter)
{
	uint32_t compressed = filter != NULL;

	for (uint32_t axis = 0; axis < old->rank; axis++)
		if (old->order[axis] != axis)
			return false;
	return !old->sharding.shape && !(old->flags & PINSTAGE_CHUNKS_BIG_ENDIAN) &&
	       (!filter || has_filter(&old->chain, 0, filter)) &&
	       old->chain.count == compressed + has_filter(&old->chain, compressed, "crc32c");
}

/* Returns what keeps new chunks from standing among the old array's, or NULL. */
static const char *find_difference(const struct description *description,
				   const struct ps_chunk_layout *old)
{
	const struct pinstage_zarr_array *wanted = &description->wanted;
	size_t bytes = wanted->rank * sizeof(uint64_t);

	if (old->dtype != description->dtype)
		return "another type";
	if (old->rank != wanted->rank || (bytes && memcmp(old->shape, wanted->shape, bytes) != 0))
		return "another shape";
	if (!has_our_codecs(old, description->compressor->filter))
		return "other codecs";
	if (wanted->chunk_shape && memcmp(old->chunk_shape, wanted->chunk_shape, bytes) != 0)
		return "other chunks";
	if (wanted->fill_value &&
	    memcmp(old->fill, wanted->fill_value, old->dtype->block_bytes) != 0)
		return "another fill value";
	return NULL;
}

static int take_old_array(struct description *description, struct ps_zarr_array *old,
			  struct ps_arena *arena)
{
	const struct ps_chain *chain = &old->layout.chain;
	int err = ps_zarr_array_read(old, description->old->tree, 3, arena);
	const char *difference =
		err ? "metadata that cannot be used" : find_difference(description, &old->layout);

	if (err == -ENOMEM || err == -ELIBACC)
		return err;
	if (difference)
		return ps_fail(EEXIST,
			       "an array with %s is there; remove it, or choose another path",
			       difference);
	description->wanted.chunk_shape = old->chunk_shape;
	description->wanted.fill_value = old->layout.fill;
	description->keys = old->keys;
	description->has_crc = has_filter(chain, chain->count - 1, "crc32c");
	return 0;
}

static void put_sizes(struct ps_text *text, const uint64_t *sizes, uint64_t rank)
{
	ps_text_print(text, "[");
	for (uint64_t axis = 0; axis < rank; axis++)
		ps_text_print(text, "%s%" PRIu64, axis ? ", " : "", sizes[axis]);
	ps_text_print(text, "]");
}

static void put_codecs(struct ps_text *text, const struct description *description)
{
	const struct compressor *compressor = description->compressor;
	int level = description->wanted.level;

	ps_text_print(text,
		      ",\n  \"codecs\": [\n"
		      "    {\"name\": \"bytes\", \"configuration\": {\"endian\": \"little\"}}");
	if (compressor->filter)
		ps_text_print(text,
			      ",\n    {\"name\": \"%s\", \"configuration\": ", compressor->filter);
	if (compressor->in_blosc)
		ps_text_print(text,
			      "{\"cname\": \"%s\", \"clevel\": %d, \"shuffle\": \"shuffle\", "
			      "\"typesize\": %" PRIu64 ", \"blocksize\": 0}}",
			      compressor->in_blosc, level, description->dtype->block_bytes);
	else if (description->wanted.compression == PINSTAGE_ZARR_ZSTD)
		ps_text_print(text, "{\"level\": %d, \"checksum\": true}}", level);
	else if (compressor->filter)
		ps_text_print(text, "{\"level\": %d}}", level);
	ps_text_print(text, "%s\n  ]", description->has_crc ? ",\n    {\"name\": \"crc32c\"}" : "");
}

static void put_layout(struct ps_text *text, const struct description *description)
{
	static const char zeros[2 * sizeof(double)];
	const struct pinstage_zarr_array *wanted = &description->wanted;

	ps_text_print(text, "{\n  \"zarr_format\": 3,\n  \"node_type\": \"array\",\n  \"shape\": ");
	put_sizes(text, wanted->shape, wanted->rank);
	ps_text_print(text,
		      ",\n  \"data_type\": \"%s\",\n  \"chunk_grid\": "
		      "{\"name\": \"regular\", \"configuration\": {\"chunk_shape\": ",
		      ps_zarr_data_type_name(description->dtype));
	put_sizes(text, description->chunk_shape, wanted->rank);
	ps_text_print(text,
		      "}},\n  \"chunk_key_encoding\": {\"name\": \"%s\", \"configuration\": "
		      "{\"separator\": \"%c\"}},\n  \"fill_value\": ",
		      description->keys.prefixed ? "default" : "v2", description->keys.separator);
	ps_zarr_put_fill_value(text, description->dtype,
			       wanted->fill_value ? wanted->fill_value : zeros);
	put_codecs(text, description);
}

static void put_old_names(struct ps_text *text, const struct ps_zarr_document *old)
{
	json_t *names = old ? json_object_get(old->tree, "dimension_names") : NULL;

	if (!names)
		return;
	ps_text_print(text, ",\n  \"dimension_names\": ");
	ps_json_put(text, json_incref(names));
}

/* The text is copied, since the tree has strings in place of NaN and of huge numbers. */
static void put_old_attributes(struct ps_text *text, const struct ps_zarr_document *old)
{
	if (!old || !old->attributes_bytes)
		return;
	ps_text_print(text, ",\n  \"attributes\": ");
	ps_text_add(text, old->reader.start + old->attributes_at, old->attributes_bytes);
}

static int put_dimension_names(struct ps_text *text, const struct description *description)
{
	const char *const *names = description->wanted.dimension_names;

	if (!names) {
		put_old_names(text, description->old);
		return 0;
	}
	ps_text_print(text, ",\n  \"dimension_names\": [");
	for (uint64_t axis = 0; axis < description->wanted.rank; axis++) {
		json_t *name = json_null();

		if (names[axis] &&
		    ps_json_string(names[axis], strlen(names[axis]), &name) == -EILSEQ)
			return ps_fail(EINVAL, "the name of axis %" PRIu64 " is not UTF-8", axis);
		ps_text_print(text, "%s", axis ? ", " : "");
		ps_json_put(text, name);
	}
	ps_text_print(text, "]");
	return 0;
}

static int put_attributes(struct ps_text *text, const struct description *description)
{
	const char *attributes = description->wanted.attributes;
	json_t *tree;
	int err;

	if (!attributes) {
		put_old_attributes(text, description->old);
		return 0;
	}
	if (attributes[ps_skip_space(attributes, 0, strlen(attributes))] != '{')
		return ps_fail(EINVAL, "the attributes must be a JSON object");
	err = ps_zarr_document_parse(attributes, "the attributes", &tree);
	if (err)
		return err == -ENOMEM ? err : -EINVAL;
	json_decref(tree);
	ps_text_print(text, ",\n  \"attributes\": %s", attributes);
	return 0;
}

static int put_metadata(struct ps_text *text, const struct description *description)
{
	int err;

	put_layout(text, description);
	err = put_dimension_names(text, description);
	if (!err)
		err = put_attributes(text, description);
	ps_text_print(text, "\n}\n");
	return !err && text->lost ? ps_fail_memory() : err;
}

static int read_back(struct pinstage_zarr_writer *writer, const struct description *description)
{
	struct ps_filter *filter = writer->array.layout.chain.filters;
	const char *in_blosc = description->compressor->in_blosc;
	json_t *tree = NULL;
	int err = ps_zarr_document_parse(writer->metadata.data, PS_ZARR_METADATA, &tree);

	if (!err)
		err = ps_zarr_array_read(&writer->array, tree, 3, &writer->arena);
	json_decref(tree);
	filter->level = description->wanted.level;
	filter->checksum = true;
	filter->shuffle = PS_BYTE_SHUFFLE;
	filter->element_bytes = (uint32_t)description->dtype->block_bytes;
	snprintf(filter->compressor, sizeof(filter->compressor), "%s", in_blosc ? in_blosc : "");
	writer->chunk_bytes = measure_chunk(description);
	return err == -EBADMSG || err == -EFBIG ? -EINVAL : err;
}

int ps_zarr_writer_describe(struct pinstage_zarr_writer *writer,
			    const struct pinstage_zarr_array *wanted,
			    const struct ps_zarr_document *old)
{
	struct description description = { .wanted = *wanted, .keys = { '/', true }, .old = old };
	struct ps_zarr_array old_array;
	int err = take_type_and_shape(&description);

	if (!err)
		err = take_compression(&description);
	if (!err && old)
		err = take_old_array(&description, &old_array, &writer->arena);
	if (!err)
		err = take_chunk_shape(&description);
	if (!err)
		err = put_metadata(&writer->metadata, &description);
	if (!err)
		err = read_back(writer, &description);
	/* Catalogues that have the old array open stay valid while its metadata stays. */
	if (old && !wanted->attributes && !wanted->dimension_names)
		writer->metadata.bytes = 0;
	return err;
}
