/* SPDX-License-Identifier: MIT */
/*
 * This file turns the filters and the compressor of Zarr 2, and the codecs of Zarr 3, into a chain.
 * Zarr 2 uses the codecs of numcodecs, which Zarr 3 has too, with a prefix to their names.
 */
#include "format/zarr/array.h"

#include <stdio.h>
#include <string.h>

#define NUMCODECS "numcodecs."
#define SHARDING "sharding_indexed"
#define REWRITE_IT "; rewrite the array with zstd, Blosc or gzip alone"

/* numcodecs shuffles elements of this size unless it is told otherwise. */
#define SHUFFLED_BYTES 4

static int refuse_codec(const char *name)
{
	return ps_fail(ENOTSUP, "unknown codec " PS_NAME REWRITE_IT, name);
}

static int refuse_use(const char *name, const char *how)
{
	return ps_fail(ENOTSUP, "the codec " PS_NAME " is not supported %s" REWRITE_IT, name, how);
}

static const char *short_name(struct ps_zarr_extension codec)
{
	bool prefixed = strncmp(codec.name, NUMCODECS, strlen(NUMCODECS)) == 0;

	return codec.name + (prefixed ? strlen(NUMCODECS) : 0);
}

static bool is_named(struct ps_zarr_extension codec, const char *name)
{
	return strcmp(short_name(codec), name) == 0;
}

static int add_checksum(struct ps_chain *chain, struct ps_zarr_extension codec, const char *usual)
{
	const json_t *location = json_object_get(codec.settings, "location");
	char name[32];

	if (ps_zarr_is_unset(location) || ps_zarr_is(location, usual))
		return ps_chain_add(chain, short_name(codec), (struct ps_filter){ 0 });
	if (!ps_zarr_is(location, "start") && !ps_zarr_is(location, "end"))
		return ps_zarr_fail("the location of its %s is neither 'start' nor 'end'",
				    codec.name);
	snprintf(name, sizeof(name), "%s-%s", short_name(codec), json_string_value(location));
	return ps_chain_add(chain, name, (struct ps_filter){ 0 });
}

static int add_shuffle(struct ps_chain *chain, struct ps_zarr_extension codec)
{
	const json_t *size = json_object_get(codec.settings, "elementsize");
	json_int_t bytes = ps_zarr_is_unset(size) ? SHUFFLED_BYTES : json_integer_value(size);

	if ((!bytes && !json_is_integer(size)) || bytes > INT32_MAX)
		return ps_zarr_fail("the elementsize of its shuffle is no size");
	if (bytes <= 1)
		return 0;
	return ps_chain_add(chain, "shuffle",
			    (struct ps_filter){ .element_bytes = (uint32_t)bytes });
}

/* A compressor's settings matter only to a writer. */
static int add_byte_codec(struct ps_chain *chain, struct ps_zarr_extension codec)
{
	static const char *const plain[] = { "zstd", "gzip", "zlib", "blosc", "lz4", "fletcher32" };

	for (size_t i = 0; i < PS_COUNT(plain); i++)
		if (is_named(codec, plain[i]))
			return ps_chain_add(chain, plain[i], (struct ps_filter){ 0 });
	if (is_named(codec, "crc32c"))
		return add_checksum(chain, codec, "end");
	if (is_named(codec, "crc32") || is_named(codec, "adler32"))
		return add_checksum(chain, codec, "start");
	return is_named(codec, "shuffle") ? add_shuffle(chain, codec) : refuse_codec(codec.name);
}

static bool is_element_filter(struct ps_zarr_extension codec)
{
	return is_named(codec, "delta") || is_named(codec, "quantize") ||
	       is_named(codec, "bitround");
}

/* Of the filters of elements, those that round leave nothing for a reader to do. */
static int add_element_filter(struct ps_zarr_array *array, struct ps_zarr_extension codec)
{
	const json_t *dtype = json_object_get(codec.settings, "dtype");
	const json_t *stored = json_object_get(codec.settings, "astype");
	struct ps_zarr_array numbers = { .arena = array->arena };
	struct ps_filter delta;
	int err;

	if (!ps_zarr_is_unset(stored) && !json_equal(stored, dtype))
		return refuse_use(codec.name, "with a change of type");
	if (!is_named(codec, "delta"))
		return 0;
	err = ps_zarr_read_dtype(&numbers, dtype);
	if (err)
		return err;
	if (numbers.layout.dtype->kind != PINSTAGE_DTYPE_SIGNED &&
	    numbers.layout.dtype->kind != PINSTAGE_DTYPE_UNSIGNED)
		return refuse_use(codec.name, "except on integers");
	delta = (struct ps_filter){ .element_bytes = numbers.layout.dtype->number_bytes,
				    .distance = 1,
				    .big_endian =
					    numbers.layout.flags & PINSTAGE_CHUNKS_BIG_ENDIAN };
	return ps_chain_add(&array->layout.chain, "delta", delta);
}

static int add_numcodec(struct ps_zarr_array *array, const json_t *value)
{
	struct ps_zarr_extension codec = { ps_json_text(json_object_get(value, "id")), value };

	if (!codec.name)
		return ps_zarr_fail("it has a filter or a compressor without an id");
	return is_element_filter(codec) ? add_element_filter(array, codec)
					: add_byte_codec(&array->layout.chain, codec);
}

int ps_zarr_read_filters(struct ps_zarr_array *array, const json_t *metadata)
{
	const json_t *filters = json_object_get(metadata, "filters");
	const json_t *compressor = json_object_get(metadata, "compressor");
	int err = 0;

	if (!ps_zarr_is_unset(filters) && !json_is_array(filters))
		return ps_zarr_fail("its filters are not a list");
	if (!compressor)
		return ps_zarr_fail("it does not say whether it has a compressor");
	for (size_t i = 0; !err && i < json_array_size(filters); i++)
		err = add_numcodec(array, json_array_get(filters, i));
	return err || json_is_null(compressor) ? err : add_numcodec(array, compressor);
}

/* A list of Zarr 3 has codecs of elements, one that turns elements into bytes, and then others. */
struct codec_list {
	const json_t *all;
	size_t next;
	struct ps_zarr_extension codec; /* This is the one that was taken last. */
};

static int take_codec(struct codec_list *list)
{
	if (list->next >= json_array_size(list->all))
		return ps_zarr_fail("a list of its codecs lacks 'bytes'");
	list->codec = ps_zarr_extension(json_array_get(list->all, list->next++));
	return list->codec.name ? 0 : ps_zarr_fail("it has a codec without a name");
}

/* Early writers gave the order as "C" or "F". */
static int apply_transpose(struct ps_zarr_array *array, const json_t *value)
{
	uint64_t axes[PINSTAGE_TENSOR_MAX_RANK], seen = 0;
	uint32_t rank = array->layout.rank, count = rank;
	int err = 0;

	if (ps_zarr_is(value, "C"))
		return 0;
	for (uint32_t i = 0; i < rank; i++)
		axes[i] = rank - 1 - i;
	if (!ps_zarr_is(value, "F"))
		err = ps_zarr_read_sizes(value, "transpose's order", axes, &count);
	if (err)
		return err;
	for (uint32_t i = 0; i < rank; i++) {
		if (count != rank || axes[i] >= rank || (seen >> axes[i] & 1))
			return ps_zarr_fail("its transpose does not name each axis once");
		seen |= UINT64_C(1) << axes[i];
		axes[i] = array->order[axes[i]];
	}
	memcpy(array->order, axes, rank * sizeof(*axes));
	return 0;
}

/* Stops after the first codec that is not one of elements. */
static int take_element_codecs(struct ps_zarr_array *array, struct codec_list *list)
{
	for (;;) {
		int err = take_codec(list);

		if (!err && is_named(list->codec, "transpose"))
			err = apply_transpose(array,
					      json_object_get(list->codec.settings, "order"));
		else if (!err && is_element_filter(list->codec))
			err = add_element_filter(array, list->codec);
		else
			return err;
		if (err)
			return err;
	}
}

/* Takes the rest of a list, from the codec that makes bytes, which has been taken already. */
static int take_byte_codecs(struct codec_list *list, struct ps_chain *chain, bool *big_endian)
{
	const json_t *endian = json_object_get(list->codec.settings, "endian");
	int err = 0;

	if (is_named(list->codec, SHARDING))
		return refuse_use(SHARDING, "within a shard");
	if (!is_named(list->codec, "bytes") && !is_named(list->codec, "endian"))
		return ps_fail(ENOTSUP, "unknown codec " PS_NAME " for elements" REWRITE_IT,
			       list->codec.name);
	*big_endian = ps_zarr_is(endian, "big");
	if (!*big_endian && !ps_zarr_is_unset(endian) && !ps_zarr_is(endian, "little"))
		return ps_zarr_fail("its endian is neither 'little' nor 'big'");
	while (!err && list->next < json_array_size(list->all)) {
		err = take_codec(list);
		if (!err)
			err = add_byte_codec(chain, list->codec);
	}
	return err;
}

static int read_index_codecs(struct ps_sharding *sharding, const json_t *settings)
{
	struct codec_list list = { .all = json_object_get(settings, "index_codecs") };
	const json_t *location = json_object_get(settings, "index_location");
	int err = take_codec(&list);

	if (err)
		return err;
	sharding->index_at_start = ps_zarr_is(location, "start");
	if (!sharding->index_at_start && !ps_zarr_is_unset(location) &&
	    !ps_zarr_is(location, "end"))
		return ps_zarr_fail("its index_location is neither 'start' nor 'end'");
	if (is_named(list.codec, "transpose"))
		return refuse_use("transpose", "on a shard's index");
	return take_byte_codecs(&list, &sharding->index_chain, &sharding->big_endian);
}

/* Goes on with the list of the inner chunks' codecs. */
static int enter_shard(struct ps_zarr_array *array, struct codec_list *list)
{
	struct ps_sharding *sharding = &array->layout.sharding;
	const json_t *settings = list->codec.settings;
	int err;

	if (array->layout.chain.count)
		return refuse_use("delta", "on a whole shard");
	if (list->next < json_array_size(list->all)) {
		err = take_codec(list);
		return err ? err : refuse_use(list->codec.name, "on a whole shard");
	}
	sharding->shape = memcpy(array->shard_shape, array->chunk_shape, sizeof(array->shape));
	sharding->order = memcpy(array->index_order, array->order, sizeof(array->order));
	err = ps_zarr_read_chunk_shape(array, json_object_get(settings, "chunk_shape"),
				       "inner chunk_shape");
	if (!err)
		err = read_index_codecs(sharding, settings);
	*list = (struct codec_list){ .all = json_object_get(settings, "codecs") };
	return err ? err : take_element_codecs(array, list);
}

/*
 * In Zarr 3 a delta runs over the elements as its writer's memory held them, which the metadata
 * tells only if nothing reorders them.
 */
static int check_deltas(const struct ps_zarr_array *array, uint32_t count, bool big_endian)
{
	const struct ps_chunk_layout *layout = &array->layout;
	bool plain = !big_endian;

	for (uint32_t axis = 0; axis < layout->rank; axis++)
		plain = plain && array->order[axis] == axis;
	for (uint32_t i = 0; i < count; i++)
		if (!plain || layout->chain.filters[i].big_endian)
			return refuse_use("delta", "with a transpose or big-endian numbers");
	return 0;
}

int ps_zarr_read_codecs(struct ps_zarr_array *array, const json_t *codecs)
{
	struct ps_chunk_layout *layout = &array->layout;
	struct codec_list list = { .all = codecs };
	bool big_endian = false;
	uint32_t deltas;
	int err = take_element_codecs(array, &list);

	if (!err && is_named(list.codec, SHARDING))
		err = enter_shard(array, &list);
	deltas = layout->chain.count;
	if (!err)
		err = take_byte_codecs(&list, &layout->chain, &big_endian);
	layout->flags =
		big_endian && layout->dtype->number_bytes > 1 ? PINSTAGE_CHUNKS_BIG_ENDIAN : 0;
	return err ? err : check_deltas(array, deltas, big_endian);
}
