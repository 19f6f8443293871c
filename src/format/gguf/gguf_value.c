/* SPDX-License-Identifier: MIT */
#include "format/gguf/gguf_value.h"

#include "format/json/json.h"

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

static bool need_bytes(struct ps_gguf_cursor *cursor, uint64_t bytes)
{
	if (!cursor->err)
		cursor->err = ps_reader_need(cursor->reader, cursor->at, bytes);
	return !cursor->err;
}

uint64_t ps_gguf_number(struct ps_gguf_cursor *cursor, unsigned int bytes)
{
	if (!need_bytes(cursor, bytes))
		return 0;
	cursor->at += bytes;
	return ps_decode(cursor->reader->start + cursor->at - bytes, bytes, cursor->big_endian);
}

struct ps_gguf_string ps_gguf_string(struct ps_gguf_cursor *cursor)
{
	uint64_t bytes = ps_gguf_number(cursor, sizeof(uint64_t));

	if (!need_bytes(cursor, bytes))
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
		ps_reader_fail(cursor->reader, ENOTSUP,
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

static void put_real(struct ps_text *text, uint64_t bits, unsigned int bytes)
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

	if (isfinite(value))
		ps_json_put(text, json_real(value));
	else
		ps_text_print(text, "{\"float\":\"%s%s\"}", bits >> (8 * bytes - 1) ? "-" : "",
			      isnan(value) ? "nan" : "inf");
}

/* No JSON string can stand for bytes that are not UTF-8 without being taken for other text. */
static void put_string(struct ps_text *text, const char *data, uint64_t bytes)
{
	json_t *string;

	if (ps_json_string(data, bytes, &string) != -EILSEQ) {
		ps_json_put(text, string);
		return;
	}
	ps_text_print(text, "{\"bytes\":\"");
	for (uint64_t i = 0; i < bytes; i++)
		ps_text_print(text, "%02x", (unsigned char)data[i]);
	ps_text_print(text, "\"}");
}

static void put_number(struct ps_text *text, const struct type *type, uint64_t bits)
{
	if (type->form == UNSIGNED)
		ps_text_print(text, "%" PRIu64, bits);
	else if (type->form == SIGNED)
		ps_text_print(text, "%" PRId64, extend_sign(bits, type->bytes));
	else if (type->form == REAL)
		put_real(text, bits, type->bytes);
	else
		ps_text_print(text, "%s", bits ? "true" : "false");
}

static void take_scalar(struct ps_gguf_cursor *cursor, const struct type *type,
			struct ps_text *text)
{
	if (type->form == STRING) {
		struct ps_gguf_string string = ps_gguf_string(cursor);

		if (text)
			put_string(text, cursor->reader->start + string.at, string.bytes);
	} else {
		uint64_t bits = ps_gguf_number(cursor, type->bytes);

		if (text)
			put_number(text, type, bits);
	}
}

/* A count that the file cannot hold is refused at once, and not after a long walk. */
static struct level open_array(struct ps_gguf_cursor *cursor, bool skipping)
{
	struct level level = { .type = take_type(cursor) };
	uint64_t bytes;

	level.count = ps_gguf_number(cursor, sizeof(uint64_t));
	if (!ps_multiply(level.count, level.type->bytes, &bytes))
		bytes = UINT64_MAX;
	if (need_bytes(cursor, bytes) && skipping && level.type->form < STRING) {
		cursor->at += bytes;
		level.taken = level.count;
	}
	return level;
}

static void put_mark(struct ps_text *text, char mark)
{
	if (text)
		ps_text_add(text, &mark, 1);
}

void ps_gguf_value(struct ps_gguf_cursor *cursor, struct ps_text *text)
{
	struct level levels[MAX_NESTING + 1] = { { take_type(cursor), 1, 0 } }, *level = levels;

	while (!cursor->err && (level > levels || !level->taken)) {
		if (level->taken == level->count) {
			put_mark(text, ']');
			level--;
			continue;
		}
		if (level->taken++)
			put_mark(text, ',');
		if (level->type->form != ARRAY) {
			take_scalar(cursor, level->type, text);
		} else if (level < levels + MAX_NESTING) {
			put_mark(text, '[');
			*++level = open_array(cursor, !text);
		} else {
			cursor->err = ps_reader_fail(
				cursor->reader, EFBIG,
				"its arrays have more than %d levels of depth, which is the limit",
				MAX_NESTING);
		}
	}
}

/* The value was passed when the file was opened, so only memory can fail. */
int ps_gguf_decode(struct ps_metadata *entry, struct ps_arena *arena)
{
	struct ps_reader encoded = { .start = (char *)entry->raw, .start_bytes = entry->raw_bytes };
	struct ps_gguf_cursor cursor = { &encoded, .big_endian = entry->big_endian };
	struct ps_text text = { 0 };
	char *kept = NULL;

	ps_gguf_value(&cursor, &text);
	if (!text.lost && !cursor.err)
		kept = ps_arena_copy(arena, text.data, text.bytes);
	free(text.data);
	if (!kept)
		return ps_fail_memory();
	entry->bytes = text.bytes;
	atomic_thread_fence(memory_order_release); /* for a child of fork(), which takes no lock */
	entry->value = kept;
	return 0;
}

static bool decode_numbers(struct ps_gguf_cursor *cursor, struct ps_arena *arena,
			   struct pinstage_value *value)
{
	const struct type *type = &types[value->element_type];
	uint64_t bytes = value->count * type->bytes;
	uint64_t mirror = cursor->big_endian != PS_HOST_IS_BIG_ENDIAN ? type->bytes - 1 : 0;
	const unsigned char *stored = (const unsigned char *)cursor->reader->start + cursor->at;
	unsigned char *numbers = ps_arena_take(arena, bytes);

	for (uint64_t i = 0; numbers && i < bytes; i++)
		numbers[i] = type->form == BOOLEAN ? stored[i] != 0 : stored[i ^ mirror];
	cursor->at += bytes;
	value->data = numbers;
	return numbers;
}

/* The elements of an array of strings or of arrays are given room, and left to the caller. */
static bool decode_value(struct ps_gguf_cursor *cursor, uint32_t type, struct ps_arena *arena,
			 struct pinstage_value *value)
{
	*value = (struct pinstage_value){ type, type, 1, NULL };
	if (type == PINSTAGE_VALUE_STRING) {
		struct ps_gguf_string string = ps_gguf_string(cursor);

		value->count = string.bytes;
		value->data = ps_arena_copy(arena, cursor->reader->start + string.at, string.bytes);
		return value->data;
	}
	if (type == PINSTAGE_VALUE_ARRAY) {
		value->element_type = (uint32_t)ps_gguf_number(cursor, sizeof(uint32_t));
		value->count = ps_gguf_number(cursor, sizeof(uint64_t));
	}
	if (types[value->element_type].form < STRING)
		return decode_numbers(cursor, arena, value);
	value->data = ps_arena_take(arena, value->count * sizeof(*value));
	return value->data;
}

/* The value was passed when the file was opened, so its types, counts and depth are valid. */
int ps_gguf_decode_typed(struct ps_metadata *entry, struct ps_arena *arena)
{
	struct ps_reader encoded = { .start = (char *)entry->raw, .start_bytes = entry->raw_bytes };
	struct ps_gguf_cursor cursor = { &encoded, .big_endian = entry->big_endian };
	struct pinstage_value *root = ps_arena_take(arena, sizeof(*root));
	struct unfilled {
		struct pinstage_value *next;
		uint64_t count;
		uint32_t type;
	} levels[MAX_NESTING + 1] = { { root, 1,
					(uint32_t)ps_gguf_number(&cursor, sizeof(uint32_t)) } };

	for (unsigned int depth = 1; depth;) {
		struct unfilled *level = &levels[depth - 1];
		struct pinstage_value *value = level->next;

		if (!level->count--) {
			depth--;
			continue;
		}
		if (!root || !decode_value(&cursor, level->type, arena, level->next++))
			return ps_fail_memory();
		if (value->type == PINSTAGE_VALUE_ARRAY &&
		    types[value->element_type].form >= STRING)
			levels[depth++] = (struct unfilled){ (struct pinstage_value *)value->data,
							     value->count, value->element_type };
	}
	atomic_thread_fence(memory_order_release); /* for a child of fork(), which takes no lock */
	entry->typed = root;
	return 0;
}
