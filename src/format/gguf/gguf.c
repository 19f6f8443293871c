/* SPDX-License-Identifier: MIT */
/* A magic string, a version, two counts, keys with their values, tensors, and then aligned data. */
#include "format/gguf/gguf_value.h"

#include <stdio.h>
#include <string.h>

#define VERSION_AT 4
#define DEFAULT_ALIGNMENT 32

/* The keys that say where tensors are. */
enum setting {
	ALIGNMENT,
	SPLIT_NUMBER,
	SPLIT_PARTS,
	SPLIT_TENSORS,
	SETTINGS,
};

/* The types, by the numbers that ggml gives them. */
static const char *const type_names[] = {
	[0] = "F32",	 [1] = "F16",	   [2] = "Q4_0",   [3] = "Q4_1",    [6] = "Q5_0",
	[7] = "Q5_1",	 [8] = "Q8_0",	   [9] = "Q8_1",   [10] = "Q2_K",   [11] = "Q3_K",
	[12] = "Q4_K",	 [13] = "Q5_K",	   [14] = "Q6_K",  [15] = "Q8_K",   [16] = "IQ2_XXS",
	[17] = "IQ2_XS", [18] = "IQ3_XXS", [19] = "IQ1_S", [20] = "IQ4_NL", [21] = "IQ3_S",
	[22] = "IQ2_S",	 [23] = "IQ4_XS",  [24] = "I8",	   [25] = "I16",    [26] = "I32",
	[27] = "I64",	 [28] = "F64",	   [29] = "IQ1_M", [30] = "BF16",   [34] = "TQ1_0",
	[35] = "TQ2_0",	 [39] = "MXFP4",   [40] = "NVFP4", [41] = "Q1_0",   [42] = "Q2_0",
};

static const char *const setting_keys[] = { "general.alignment", "split.no", "split.count",
					    "split.tensors.count" };

struct parser {
	struct ps_contents *contents;
	struct ps_gguf_cursor cursor;
	uint64_t settings[SETTINGS];
	bool seen[SETTINGS];
};

/* Nothing else shows the byte order. */
static int take_version(struct ps_gguf_cursor *cursor)
{
	uint64_t version = ps_gguf_number(cursor, sizeof(uint32_t));

	cursor->big_endian = !(version & UINT16_MAX);
	if (cursor->big_endian)
		version = __builtin_bswap32((uint32_t)version);
	if (!cursor->err && version != 2 && version != 3)
		return ps_reader_fail(
			cursor->reader, ENOTSUP,
			"it is of version %" PRIu64 " of GGUF; those known are 2 and 3", version);
	return cursor->err;
}

/* The cursor is a copy, at the value's type. */
static int take_setting(struct parser *parser, struct ps_gguf_cursor cursor, const char *key)
{
	for (enum setting setting = 0; setting < SETTINGS; setting++) {
		uint64_t value;

		if (strcmp(key, setting_keys[setting]) != 0)
			continue;
		if (!ps_gguf_count(&cursor, &value))
			return ps_reader_fail(cursor.reader, EBADMSG, "its %s is not a count", key);
		if (parser->seen[setting] && parser->settings[setting] != value)
			return ps_reader_fail(cursor.reader, EBADMSG,
					      "it gives %s twice, as %" PRIu64 " and as %" PRIu64,
					      key, parser->settings[setting], value);
		parser->seen[setting] = true;
		parser->settings[setting] = value;
	}
	return 0;
}

static int take_metadata(struct parser *parser)
{
	struct ps_gguf_cursor *cursor = &parser->cursor;
	struct ps_contents *contents = parser->contents;
	struct ps_gguf_string key = ps_gguf_string(cursor);
	struct ps_gguf_cursor start = *cursor, again = *cursor;
	struct ps_metadata entry = { .big_endian = cursor->big_endian };
	int err;

	ps_gguf_value(cursor, NULL);
	if (cursor->err)
		return cursor->err;
	if (ps_gguf_number(&again, sizeof(uint32_t)) == PS_GGUF_STRING)
		entry.bytes = ps_gguf_string(&again).bytes;
	else
		entry.flags = PINSTAGE_METADATA_JSON;
	entry.key = cursor->reader->start + key.at;
	entry.raw = cursor->reader->start + start.at;
	entry.raw_bytes = cursor->at - start.at;
	err = ps_contents_add_metadata(contents, entry, key.bytes);
	return err ? err
		   : take_setting(parser, start,
				  contents->metadata[contents->metadata_count - 1].key);
}

#define REFUSE(cursor, errnum, name, format, ...)                                           \
	ps_reader_fail((cursor)->reader, errnum, "tensor '%.*s': " format,                  \
		       (int)ps_min((name).bytes, 200), (cursor)->reader->start + (name).at, \
		       ##__VA_ARGS__)

static void set_dtype(struct ps_tensor *tensor, uint64_t type, struct ps_arena *arena)
{
	char name[32];

	tensor->dtype = type < PS_COUNT(type_names) && type_names[type]
				? ps_dtype_named(type_names[type])
				: NULL;
	if (tensor->dtype)
		return;
	snprintf(name, sizeof(name), "GGUF_TYPE_%" PRIu64, type);
	tensor->dtype = ps_dtype_unknown(arena, name);
	tensor->flags |= PINSTAGE_TENSOR_UNKNOWN_TYPE;
}

/* The file lists the fastest axis first. */
static int take_tensor(struct parser *parser)
{
	struct ps_gguf_cursor *cursor = &parser->cursor;
	struct ps_gguf_string name = ps_gguf_string(cursor);
	uint64_t shape[PINSTAGE_TENSOR_MAX_RANK], type, row;
	struct ps_tensor tensor = { .shape = shape,
				    .rank = (uint32_t)ps_gguf_number(cursor, sizeof(uint32_t)),
				    .flags = cursor->big_endian ? PINSTAGE_TENSOR_BIG_ENDIAN : 0 };

	if (tensor.rank > PS_COUNT(shape))
		return REFUSE(cursor, EFBIG, name, "its shape has %u sizes, and the limit is %d",
			      tensor.rank, PINSTAGE_TENSOR_MAX_RANK);
	for (uint32_t axis = tensor.rank; axis--;)
		shape[axis] = ps_gguf_number(cursor, sizeof(uint64_t));
	type = ps_gguf_number(cursor, sizeof(uint32_t));
	tensor.offset = ps_gguf_number(cursor, sizeof(uint64_t));
	if (cursor->err)
		return cursor->err;
	set_dtype(&tensor, type, parser->contents->arena);
	if (!tensor.dtype)
		return ps_fail_memory();
	row = tensor.rank ? shape[tensor.rank - 1] : 1;
	if (row % tensor.dtype->block_elements)
		return REFUSE(cursor, EBADMSG, name,
			      "its rows of %" PRIu64
			      " are not whole blocks of %s, which hold %" PRIu64,
			      row, tensor.dtype->name, tensor.dtype->block_elements);
	tensor.name = cursor->reader->start + name.at;
	return ps_contents_add(parser->contents, tensor, name.bytes);
}

static int apply_settings(const struct parser *parser)
{
	const struct ps_reader *reader = parser->cursor.reader;
	struct ps_contents *contents = parser->contents;
	const uint64_t *settings = parser->settings;
	uint64_t alignment = settings[ALIGNMENT];

	if (!alignment || alignment > UINT32_MAX || (alignment & (alignment - 1)))
		return ps_reader_fail(
			reader, EBADMSG,
			"its alignment of %" PRIu64 " is not a power of two below 2^32", alignment);
	for (uint64_t i = 0; i < contents->count; i++)
		if (contents->tensors[i].offset % alignment)
			return ps_tensor_blame(&contents->tensors[i], reader->file->name,
					       ps_fail(EBADMSG,
						       "its offset is not a multiple of %" PRIu64,
						       alignment));
	if (settings[SPLIT_PARTS] > 1) {
		if (settings[SPLIT_NUMBER] >= settings[SPLIT_PARTS])
			return ps_reader_fail(reader, EBADMSG,
					      "its split.no of %" PRIu64
					      " is not below its split.count",
					      settings[SPLIT_NUMBER]);
		contents->split =
			(struct ps_gguf_part){ settings[SPLIT_NUMBER], settings[SPLIT_PARTS],
					       settings[SPLIT_TENSORS] };
	}
	return ps_contents_place(contents, ps_round_up(parser->cursor.at, alignment),
				 PS_TENSORS_APART);
}

static int read_gguf(struct ps_contents *contents)
{
	struct ps_reader *reader = contents->reader;
	struct parser parser = { contents,
				 { reader, .at = VERSION_AT },
				 .settings[ALIGNMENT] = DEFAULT_ALIGNMENT };
	uint64_t count, keys;
	int err = take_version(&parser.cursor);

	if (err)
		return err;
	count = ps_gguf_number(&parser.cursor, sizeof(uint64_t));
	keys = ps_gguf_number(&parser.cursor, sizeof(uint64_t));
	err = parser.cursor.err;
	if (!err && ps_max(count, keys) > PS_MAX_TENSORS)
		return ps_reader_fail(reader, EFBIG,
				      "it claims %" PRIu64 " tensors and %" PRIu64
				      " keys, and the limit of each is %" PRIu64,
				      count, keys, PS_MAX_TENSORS);
	while (!err && keys--)
		err = take_metadata(&parser);
	while (!err && count--)
		err = take_tensor(&parser);
	return err ? err : apply_settings(&parser);
}

static int probe_gguf(struct ps_reader *reader)
{
	return ps_reader_has(reader, 0, PS_MAGIC(PS_GGUF_MAGIC));
}

const struct ps_format ps_gguf_format = { "GGUF", PINSTAGE_TENSORS_FORMAT_GGUF, probe_gguf,
					  read_gguf };
