/* SPDX-License-Identifier: MIT */
#include "format/json/json_parser.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define HIGH_SURROGATE 0xd800
#define LOW_SURROGATE 0xdc00
#define SURROGATE_BITS 10

int ps_json_fail_syntax(const struct ps_json_reader *reader, const char *why)
{
	return ps_header_fail(reader->header, EBADMSG,
			      "its JSON is damaged at offset %" PRIu64 ": %s", reader->at, why);
}

static const char *here(const struct ps_json_reader *reader)
{
	return reader->header->data + reader->at;
}

/* NUL at the end, which nothing accepts. */
static unsigned char peek(const struct ps_json_reader *reader)
{
	return reader->at < reader->end ? (unsigned char)*here(reader) : '\0';
}

static bool take(struct ps_json_reader *reader, const char *word)
{
	size_t length = strlen(word);

	if (reader->end - reader->at < length || memcmp(here(reader), word, length) != 0)
		return false;
	reader->at += length;
	return true;
}

bool ps_json_take_mark(struct ps_json_reader *reader, char mark)
{
	reader->at = ps_json_skip_space(reader->header->data, reader->at, reader->end);
	if (peek(reader) != (unsigned char)mark)
		return false;
	reader->at++;
	return true;
}

/* Gives the next character's place in a set, or -1 without taking it. */
static int take_one_of(struct ps_json_reader *reader, const char *set)
{
	const char *found = peek(reader) ? strchr(set, peek(reader)) : NULL;

	reader->at += found != NULL;
	return found ? (int)(found - set) : -1;
}

/* The four digits after \u. */
static bool take_code_unit(struct ps_json_reader *reader, uint32_t *unit)
{
	*unit = 0;
	for (int i = 0; i < 4; i++) {
		int digit = take_one_of(reader, "0123456789abcdefABCDEF");

		if (digit < 0)
			return false;
		*unit = *unit << 4 | (uint32_t)(digit < 16 ? digit : digit - 6);
	}
	return true;
}

static void add_utf8(struct ps_text *text, uint32_t code)
{
	static const unsigned char leads[] = { 0x00, 0xc0, 0xe0, 0xf0 };
	unsigned int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
	unsigned char bytes[4];

	for (unsigned int i = more; i; i--, code >>= 6)
		bytes[i] = 0x80 | (code & 0x3f);
	bytes[0] = leads[more] | code;
	ps_text_add(text, bytes, more + 1);
}

/* After the backslash. A low surrogate that stands alone makes text that is not UTF-8. */
static bool take_escape(struct ps_json_reader *reader, struct ps_text *text)
{
	int simple = take_one_of(reader, "\"\\/bfnrt");
	uint32_t code, low;

	if (simple >= 0)
		code = (uint32_t)("\"\\/\b\f\n\r\t"[simple]);
	else if (!take(reader, "u") || !take_code_unit(reader, &code))
		return false;
	if (code >> SURROGATE_BITS == HIGH_SURROGATE >> SURROGATE_BITS) {
		if (!take(reader, "\\u") || !take_code_unit(reader, &low) ||
		    low >> SURROGATE_BITS != LOW_SURROGATE >> SURROGATE_BITS)
			return false;
		code = 0x10000 + ((code - HIGH_SURROGATE) << SURROGATE_BITS) +
		       (low - LOW_SURROGATE);
	}
	add_utf8(text, code);
	return true;
}

/* After the opening quote. */
static int take_string(struct ps_json_reader *reader, json_t **value)
{
	struct ps_text *text = &reader->token;
	int err;

	text->bytes = 0;
	do {
		const char *start = here(reader);

		while (peek(reader) >= ' ' && peek(reader) != '"' && peek(reader) != '\\')
			reader->at++;
		ps_text_add(text, start, (uint64_t)(here(reader) - start));
		if (take(reader, "\"")) {
			err = text->lost ? -ENOMEM : ps_json_string(text->data, text->bytes, value);
			if (err == -EILSEQ)
				return ps_json_fail_syntax(reader, "a string is not UTF-8");
			return err ? ps_fail_memory() : 0;
		}
	} while (take(reader, "\\") && take_escape(reader, text));
	return ps_json_fail_syntax(reader, "a string breaks off, or has a bad escape");
}

static bool take_digits(struct ps_json_reader *reader)
{
	uint64_t start = reader->at;

	while (peek(reader) >= '0' && peek(reader) <= '9')
		reader->at++;
	return reader->at > start;
}

static bool pass_number(struct ps_json_reader *reader, bool *whole)
{
	uint64_t point;

	take(reader, "-");
	if (!take(reader, "0") && !take_digits(reader))
		return false;
	point = reader->at;
	if (take(reader, ".") && !take_digits(reader))
		return false;
	if (take_one_of(reader, "eE") >= 0) {
		take_one_of(reader, "+-");
		if (!take_digits(reader))
			return false;
	}
	*whole = reader->at == point;
	return true;
}

/* These two give false if it is too large. The caller's locale may have a decimal comma. */
static bool make_real(const char *digits, json_t **value)
{
	locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
	double number;

	if (!plain)
		return true;
	number = strtod_l(digits, NULL, plain);
	freelocale(plain);
	*value = json_real(number);
	return isfinite(number);
}

static bool make_integer(const char *digits, json_t **value)
{
	long long number;

	errno = 0;
	number = strtoll(digits, NULL, 10);
	if (errno)
		return false;
	*value = json_integer(number);
	return true;
}

static int take_number(struct ps_json_reader *reader, json_t **value)
{
	struct ps_text *text = &reader->token;
	const char *start = here(reader);
	bool whole;

	if (!pass_number(reader, &whole))
		return ps_json_fail_syntax(reader, "a value expected");
	text->bytes = 0;
	ps_text_add(text, start, (uint64_t)(here(reader) - start));
	if (!text->lost && !(whole ? make_integer : make_real)(text->data, value)) {
		if (!reader->any_number)
			return ps_json_fail_syntax(reader, "a number is too large");
		*value = json_null();
	}
	return *value ? 0 : ps_fail_memory();
}

static bool take_non_finite(struct ps_json_reader *reader)
{
	return reader->any_number &&
	       (take(reader, "NaN") || take(reader, "Infinity") || take(reader, "-Infinity"));
}

/* An object or array is only opened. */
static int begin_value(struct ps_json_reader *reader, json_t **value)
{
	*value = NULL;
	if (ps_json_take_mark(reader, '"'))
		return take_string(reader, value);
	if (ps_json_take_mark(reader, '{'))
		*value = json_object();
	else if (ps_json_take_mark(reader, '['))
		*value = json_array();
	else if (take(reader, "true"))
		*value = json_true();
	else if (take(reader, "false"))
		*value = json_false();
	else if (take(reader, "null") || take_non_finite(reader))
		*value = json_null();
	else
		return take_number(reader, value);
	return *value ? 0 : ps_fail_memory();
}

int ps_json_take_name(struct ps_json_reader *reader, json_t **name)
{
	int err;

	*name = NULL;
	err = ps_json_take_mark(reader, '"') ? take_string(reader, name) : 0;
	if (!err && !ps_json_text(*name))
		return ps_json_fail_syntax(reader, "a name must be a string, without NUL");
	if (!err && !ps_json_take_mark(reader, ':'))
		return ps_json_fail_syntax(reader, "':' expected");
	return err;
}

/* The value belongs to the object, as that of the next function does to the array. */
static int begin_member(struct ps_json_reader *reader, json_t *object, json_t **value)
{
	json_t *name;
	int err = ps_json_take_name(reader, &name);
	const char *key = json_string_value(name);

	if (!err && json_object_get(object, key))
		err = ps_header_fail(reader->header, EBADMSG,
				     "its JSON repeats the key " PS_NAME " at offset %" PRIu64, key,
				     reader->at);
	if (!err)
		err = begin_value(reader, value);
	if (!err && json_object_set_new_nocheck(object, key, *value))
		err = ps_fail_memory();
	json_decref(name);
	return err;
}

static int begin_item(struct ps_json_reader *reader, json_t *array, json_t **value)
{
	int err = begin_value(reader, value);

	return !err && json_array_append_new(array, *value) ? ps_fail_memory() : err;
}

int ps_json_take_value(struct ps_json_reader *reader, json_t **value)
{
	json_t *open[PS_JSON_MAX_DEPTH], *latest;
	unsigned int depth = 0;
	int err = begin_value(reader, value);

	for (latest = *value; !err;) {
		bool first = json_is_object(latest) || json_is_array(latest), named;

		if (first && depth == PS_COUNT(open))
			return ps_json_fail_syntax(reader, "it is nested too deeply");
		if (first)
			open[depth++] = latest;
		if (!depth)
			break;
		named = json_is_object(open[depth - 1]);
		latest = NULL;
		if (ps_json_take_mark(reader, named ? '}' : ']'))
			depth--;
		else if (first || ps_json_take_mark(reader, ','))
			err = (named ? begin_member : begin_item)(reader, open[depth - 1], &latest);
		else
			err = ps_json_fail_syntax(reader, named ? "',' or '}' expected"
								: "',' or ']' expected");
	}
	return err;
}
