/* SPDX-License-Identifier: MIT */
#include "tensor/gguf_value.h"

#include "tensor/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_NESTING 32

enum form {
	UNSIGNED,
	SIGNED,
	REAL,
	BOOLEAN,
	STRING,
	ARRAY,
};

/* By their numbers in the file. Strings and arrays have at least so many bytes. */
static const struct type {
	enum form form;
	unsigned int bytes;
} types[] = {
	{ UNSIGNED, 1 }, { SIGNED, 1 },	  { UNSIGNED, 2 },
	{ SIGNED, 2 },	 { UNSIGNED, 4 }, { SIGNED, 4 },
	{ REAL, 4 },	 { BOOLEAN, 1 },  [PS_GGUF_STRING] = { STRING, 8 },
	{ ARRAY, 12 },	 { UNSIGNED, 8 }, { SIGNED, 8 },
	{ REAL, 8 },
};

/* An array that is being read. */
struct level {
	const struct type *type;
	uint64_t count, taken;
};

static bool need(struct ps_gguf_cursor *cursor, uint64_t bytes)
{
	if (!cursor->err)
		cursor->err = ps_header_need(cursor->header, cursor->at, bytes);
	return !cursor->err;
}

uint64_t ps_gguf_number(struct ps_gguf_cursor *cursor, unsigned int bytes)
{
	if (!need(cursor, bytes))
		return 0;
	cursor->at += bytes;
	return ps_decode(cursor->header->data + cursor->at - bytes, bytes, cursor->big_endian);
}

struct ps_gguf_string ps_gguf_string(struct ps_gguf_cursor *cursor)
{
	uint64_t bytes = ps_gguf_number(cursor, sizeof(uint64_t));

	if (!need(cursor, bytes))
		return (struct ps_gguf_string){ 0 };
	cursor->at += bytes;
	return (struct ps_gguf_string){ cursor->at - bytes, bytes };
}

static const struct type *take_type(struct ps_gguf_cursor *cursor)
{
	uint64_t number = ps_gguf_number(cursor, sizeof(uint32_t));

	if (number < PS_COUNT(types))
		return &types[number];
	cursor->err =
		ps_header_fail(cursor->header, ENOTSUP,
			       "a value before offset %" PRIu64 " has the unknown type %" PRIu64,
			       cursor->at, number);
	return types;
}

static int64_t extend_sign(uint64_t bits, unsigned int bytes)
{
	uint64_t sign = UINT64_C(1) << (8 * bytes - 1);

	return (int64_t)((bits ^ sign) - sign);
}

bool ps_gguf_count(struct ps_gguf_cursor *cursor, uint64_t *count)
{
	const struct type *type = take_type(cursor);

	if (type->form != UNSIGNED && type->form != SIGNED)
		return false;
	*count = ps_gguf_number(cursor, type->bytes);
	return type->form == UNSIGNED || extend_sign(*count, type->bytes) >= 0;
}

static json_t *real_json(uint64_t bits, unsigned int bytes)
{
	union {
		uint32_t bits;
		float value;
	} narrow = { (uint32_t)bits };
	union {
		uint64_t bits;
		double value;
	} wide = { bits };
	double value = bytes == sizeof(float) ? narrow.value : wide.value;

	return isfinite(value) ? json_real(value) : json_null();
}

/* JSON cannot hold a string that is not UTF-8, so of one only the ASCII is kept. */
static json_t *string_json(const char *text, uint64_t bytes)
{
	json_t *string = json_stringn(text, bytes);
	char *ascii = string ? NULL : malloc(bytes + 1);

	if (!ascii)
		return string;
	for (uint64_t i = 0; i < bytes; i++)
		ascii[i] = (char)(text[i] & 0x80 ? '?' : text[i]);
	string = json_stringn(ascii, bytes);
	free(ascii);
	return string;
}

static bool put_number(FILE *stream, const struct type *type, uint64_t bits)
{
	switch (type->form) {
	case UNSIGNED:
		return fprintf(stream, "%" PRIu64, bits) > 0;
	case SIGNED:
		return fprintf(stream, "%" PRId64, extend_sign(bits, type->bytes)) > 0;
	case REAL:
		return ps_json_put(stream, real_json(bits, type->bytes));
	default:
		return fputs(bits ? "true" : "false", stream) >= 0;
	}
}

static void take_scalar(struct ps_gguf_cursor *cursor, const struct type *type, FILE *stream)
{
	bool written;

	if (type->form == STRING) {
		struct ps_gguf_string string = ps_gguf_string(cursor);

		written = !stream ||
			  ps_json_put(stream,
				      string_json(cursor->header->data + string.at, string.bytes));
	} else {
		uint64_t bits = ps_gguf_number(cursor, type->bytes);

		written = !stream || put_number(stream, type, bits);
	}
	if (!written)
		cursor->err = ps_fail_memory();
}

/* A count that the file cannot hold is refused at once, and not after a long walk. */
static struct level open_array(struct ps_gguf_cursor *cursor, bool skipping)
{
	struct level level = { .type = take_type(cursor) };
	uint64_t bytes;

	level.count = ps_gguf_number(cursor, sizeof(uint64_t));
	if (!ps_multiply(level.count, level.type->bytes, &bytes))
		bytes = UINT64_MAX;
	if (need(cursor, bytes) && skipping && level.type->form < STRING) {
		cursor->at += bytes;
		level.taken = level.count;
	}
	return level;
}

static void put_mark(FILE *stream, char mark)
{
	if (stream)
		fputc(mark, stream);
}

void ps_gguf_value(struct ps_gguf_cursor *cursor, FILE *stream)
{
	struct level levels[MAX_NESTING + 1] = { { take_type(cursor), 1, 0 } }, *level = levels;

	while (!cursor->err && (level > levels || !level->taken)) {
		if (level->taken == level->count) {
			put_mark(stream, ']');
			level--;
			continue;
		}
		if (level->taken++)
			put_mark(stream, ',');
		if (level->type->form != ARRAY) {
			take_scalar(cursor, level->type, stream);
		} else if (level < levels + MAX_NESTING) {
			put_mark(stream, '[');
			*++level = open_array(cursor, !stream);
		} else {
			cursor->err = ps_header_fail(
				cursor->header, EFBIG,
				"its arrays have more than %d levels of depth, which is the limit",
				MAX_NESTING);
		}
	}
}

/* The value was passed when the file was opened, so only memory can fail. */
int ps_gguf_decode(struct ps_metadata *entry, struct ps_arena *arena)
{
	struct ps_header encoded = { .data = (char *)entry->value, .bytes = entry->bytes };
	struct ps_gguf_cursor cursor = { &encoded, .big_endian = entry->big_endian };
	char *text = NULL, *kept = NULL;
	size_t bytes = 0;
	FILE *stream = open_memstream(&text, &bytes);

	if (stream)
		ps_gguf_value(&cursor, stream);
	if (ps_json_close(stream) && text && !cursor.err)
		kept = ps_arena_copy(arena, text, bytes);
	free(text);
	if (!kept)
		return ps_fail_memory();
	entry->value = kept;
	entry->bytes = bytes;
	entry->encoded = false;
	return 0;
}
