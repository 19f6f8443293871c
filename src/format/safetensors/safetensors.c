/* SPDX-License-Identifier: MIT */
/* A length, a JSON object with a member for each tensor, and the tensors end to end. */
#include "format/safetensors/safetensors.h"

#include "format/json/json.h"

#include <stdlib.h>
#include <string.h>

#define MAX_KEYS (UINT64_C(1) << 20)

struct parser {
	struct ps_contents *contents;
	const struct ps_reader *reader;
	bool had_metadata;
};

#define REFUSE(parser, errnum, name, format, ...) \
	ps_reader_fail((parser)->reader, errnum, "tensor " PS_NAME ": " format, name, ##__VA_ARGS__)

/* The format allows only strings, but nothing is gained by refusing a model for its notes. */
static int take_note(struct parser *parser, const char *key, json_t *value)
{
	struct ps_metadata entry = { key, json_string_value(value),
				     .bytes = json_string_length(value) };
	struct ps_text text = { 0 };
	int err;

	if (entry.value)
		return ps_contents_add_metadata(parser->contents, entry, strlen(key));
	ps_json_put(&text, json_incref(value));
	entry = (struct ps_metadata){ key, text.data, text.bytes, .flags = PINSTAGE_METADATA_JSON };
	err = text.lost ? ps_fail_memory()
			: ps_contents_add_metadata(parser->contents, entry, strlen(key));
	free(text.data);
	return err;
}

static int take_metadata(struct parser *parser, json_t *metadata)
{
	int err = 0;

	if (parser->had_metadata || !(json_is_object(metadata) || json_is_null(metadata)))
		return ps_reader_fail(parser->reader, EBADMSG, PS_SAFETENSORS_METADATA " %s",
				      parser->had_metadata ? "occurs twice" : "is not an object");
	parser->had_metadata = true;
	for (void *at = json_object_iter(metadata); !err && at;
	     at = json_object_iter_next(metadata, at))
		err = take_note(parser, json_object_iter_key(at), json_object_iter_value(at));
	return err;
}

/* Whether it is an array of at most so many numbers, all whole and none negative. */
static bool take_numbers(const json_t *array, uint64_t *numbers, size_t most)
{
	if (!json_is_array(array) || json_array_size(array) > most)
		return false;
	for (size_t i = 0; i < json_array_size(array); i++) {
		const json_t *number = json_array_get(array, i);

		if (!json_is_integer(number) || json_integer_value(number) < 0)
			return false;
		numbers[i] = (uint64_t)json_integer_value(number);
	}
	return true;
}

/* The offsets of the latest tensor span so many bytes. They alone size one of an unknown type. */
static int take_size(struct parser *parser, uint64_t bytes)
{
	struct ps_tensor *tensor = &parser->contents->tensors[parser->contents->count - 1];

	if (tensor->flags & PINSTAGE_TENSOR_UNKNOWN_TYPE)
		tensor->bytes = bytes;
	if (tensor->bytes != bytes)
		return REFUSE(parser, EBADMSG, tensor->name,
			      "its shape comes to %" PRIu64
			      " bytes of %s, but its offsets to %" PRIu64,
			      tensor->bytes, tensor->dtype->name, bytes);
	return 0;
}

static int take_tensor(struct parser *parser, const char *name, const json_t *entry)
{
	const char *dtype = ps_json_text(json_object_get(entry, "dtype"));
	const json_t *dimensions = json_object_get(entry, "shape");
	const json_t *offsets = json_object_get(entry, "data_offsets");
	uint64_t shape[PINSTAGE_TENSOR_MAX_RANK], range[2] = { 0 };
	struct ps_tensor tensor = { .name = name, .shape = shape };
	int err;

	if (!dtype || !*dtype)
		return REFUSE(parser, EBADMSG, name, "it has no dtype");
	if (!take_numbers(dimensions, shape, PS_COUNT(shape)))
		return REFUSE(parser,
			      json_array_size(dimensions) > PS_COUNT(shape) ? EFBIG : EBADMSG, name,
			      "its shape is not a list of up to %d sizes",
			      PINSTAGE_TENSOR_MAX_RANK);
	if (json_array_size(offsets) != 2 || !take_numbers(offsets, range, 2) ||
	    range[0] > range[1])
		return REFUSE(parser, EBADMSG, name, "its data_offsets are not a start and an end");
	tensor.dtype = ps_dtype_of_safetensors(dtype);
	if (!tensor.dtype) {
		tensor.dtype = ps_dtype_unknown(parser->contents->arena, dtype);
		tensor.flags = PINSTAGE_TENSOR_UNKNOWN_TYPE;
	}
	tensor.rank = (uint32_t)json_array_size(dimensions);
	tensor.offset = range[0];
	err = tensor.dtype ? ps_contents_add(parser->contents, tensor, strlen(name))
			   : ps_fail_memory();
	return err ? err : take_size(parser, range[1] - range[0]);
}

static int take_member(void *parser, const char *key, json_t *value)
{
	if (strcmp(key, PS_SAFETENSORS_METADATA) == 0)
		return take_metadata(parser, value);
	return take_tensor(parser, key, value);
}

#define UNCLAIMED ", from %" PRIu64 " to %" PRIu64 ", belong to no tensor; get an undamaged copy"

/* The format forbids spare bytes. A download that was resumed badly has some, and wrong tensors. */
static int check_filled(const struct parser *parser, uint64_t end)
{
	const struct ps_tensor *tensors = parser->contents->tensors;
	const struct ps_reader *reader = parser->reader;

	for (uint64_t i = 0; i < parser->contents->count; end += tensors[i++].bytes)
		if (tensors[i].offset > end)
			return REFUSE(parser, EBADMSG, tensors[i].name,
				      "the bytes before it" UNCLAIMED, end, tensors[i].offset);
	if (reader->file->regular && reader->file_bytes > end)
		return ps_reader_fail(reader, EBADMSG, "its last bytes" UNCLAIMED, end,
				      reader->file_bytes);
	return 0;
}

static int read_safetensors(struct ps_contents *contents)
{
	struct ps_reader *reader = contents->reader;
	uint64_t length = ps_decode(reader->start, PS_SAFETENSORS_LENGTH_BYTES, false);
	uint64_t end = PS_SAFETENSORS_LENGTH_BYTES + length;
	struct parser parser = { .contents = contents, .reader = reader };
	struct ps_json_parser json = { .reader = reader,
				       .at = PS_SAFETENSORS_LENGTH_BYTES,
				       .end = end,
				       .map = PS_SAFETENSORS_METADATA,
				       .most_keys = MAX_KEYS,
				       .take_member = take_member,
				       .context = &parser };
	int err = ps_reader_need(reader, json.at, length);

	if (!err)
		err = ps_json_read(&json);
	if (!err)
		err = ps_contents_place(contents, end, PS_TENSORS_APART);
	return err ? err : check_filled(&parser, end);
}

static uint64_t skip_space(const struct ps_reader *reader, uint64_t at)
{
	return ps_skip_space(reader->start, ps_min(at, reader->start_bytes), reader->start_bytes);
}

/* The format has no magic. Two of three signs are enough, since one may be damaged. */
bool ps_safetensors_has_signs(const struct ps_reader *reader)
{
	const uint64_t start = PS_SAFETENSORS_LENGTH_BYTES;
	uint64_t brace = skip_space(reader, start), key = skip_space(reader, brace + 1), length;
	bool has_brace = ps_reader_has(reader, brace, PS_MAGIC("{")), has_length, has_object;

	if (reader->start_bytes <= start || ps_reader_is_text(reader, 0, start))
		return false;
	length = ps_decode(reader->start, start, false);
	if (has_brace && ps_reader_has(reader, key, PS_MAGIC("}")))
		return length == reader->file_bytes - start &&
		       ps_reader_is_text(reader, start, length);
	has_length = length >= 2 && length <= PS_MAX_HEADER_BYTES;
	has_object = has_brace && ps_reader_has(reader, key, PS_MAGIC("\"")) &&
		     ps_reader_is_text(reader, key, 8);
	if (has_length == has_object)
		return has_length;
	return memmem(reader->start, reader->start_bytes, PS_MAGIC("\"data_offsets\""));
}

static int probe_safetensors(struct ps_reader *reader)
{
	return ps_reader_starts_binary(reader) &&
	       ps_reader_has(reader, skip_space(reader, PS_SAFETENSORS_LENGTH_BYTES),
			     PS_MAGIC("{"));
}

const struct ps_format ps_safetensors_format = { "safetensors", PINSTAGE_TENSORS_FORMAT_SAFETENSORS,
						 probe_safetensors, read_safetensors };
