/* SPDX-License-Identifier: MIT */
/*
 * From JSON's text to Jansson's trees. Jansson's own parser goes on when it is refused memory: it
 * drops characters, reads past a buffer or aborts.
 */
#include "format/json/json.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_DEPTH 32

/* The objects, arrays, items and keys in one member. An empty object takes 230 bytes. */
#define MAX_PARTS 65536

#define HIGH_SURROGATE 0xd800
#define LOW_SURROGATE 0xdc00
#define SURROGATE_BITS 10

static int fail_syntax(const struct ps_json_parser *parser, const char *why)
{
	return ps_reader_fail(parser->reader, EBADMSG,
			      "its JSON is damaged at offset %" PRIu64 ": %s", parser->at, why);
}

static int fail_excess(const struct ps_json_parser *parser, uint64_t limit, const char *what)
{
	return ps_reader_fail(parser->reader, EFBIG,
			      "its JSON has more than %" PRIu64 " %s, which is the limit", limit,
			      what);
}

static const char *get_position(const struct ps_json_parser *parser)
{
	return parser->reader->start + parser->at;
}

/* NUL at the end, which nothing accepts. */
static unsigned char peek_byte(const struct ps_json_parser *parser)
{
	return parser->at < parser->end ? (unsigned char)*get_position(parser) : '\0';
}

static bool take_word(struct ps_json_parser *parser, const char *word)
{
	size_t length = strlen(word);

	if (parser->end - parser->at < length || memcmp(get_position(parser), word, length) != 0)
		return false;
	parser->at += length;
	return true;
}

/* Passes any spaces, and then the mark if that comes next. */
static bool take_mark(struct ps_json_parser *parser, char mark)
{
	parser->at = ps_skip_space(parser->reader->start, parser->at, parser->end);
	if (peek_byte(parser) != (unsigned char)mark)
		return false;
	parser->at++;
	return true;
}

/* Gives the next character's place in a set, or -1 without taking it. */
static int take_one_of(struct ps_json_parser *parser, const char *set)
{
	const char *found = peek_byte(parser) ? strchr(set, peek_byte(parser)) : NULL;

	parser->at += found != NULL;
	return found ? (int)(found - set) : -1;
}

/* The four digits after \u. */
static bool take_code_unit(struct ps_json_parser *parser, uint32_t *unit)
{
	*unit = 0;
	for (int i = 0; i < 4; i++) {
		int digit = take_one_of(parser, "0123456789abcdefABCDEF");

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
static bool take_escape(struct ps_json_parser *parser, struct ps_text *text)
{
	int simple = take_one_of(parser, "\"\\/bfnrt");
	uint32_t code, low;

	if (simple >= 0)
		code = (uint32_t)("\"\\/\b\f\n\r\t"[simple]);
	else if (!take_word(parser, "u") || !take_code_unit(parser, &code))
		return false;
	if (code >> SURROGATE_BITS == HIGH_SURROGATE >> SURROGATE_BITS) {
		if (!take_word(parser, "\\u") || !take_code_unit(parser, &low) ||
		    low >> SURROGATE_BITS != LOW_SURROGATE >> SURROGATE_BITS)
			return false;
		code = 0x10000 + ((code - HIGH_SURROGATE) << SURROGATE_BITS) +
		       (low - LOW_SURROGATE);
	}
	add_utf8(text, code);
	return true;
}

/* After the opening quote. */
static int take_string(struct ps_json_parser *parser, json_t **value)
{
	struct ps_text *text = &parser->token;
	int err;

	text->bytes = 0;
	do {
		const char *start = get_position(parser);

		while (peek_byte(parser) >= ' ' && peek_byte(parser) != '"' &&
		       peek_byte(parser) != '\\')
			parser->at++;
		ps_text_add(text, start, (uint64_t)(get_position(parser) - start));
		if (take_word(parser, "\"")) {
			err = text->lost ? -ENOMEM : ps_json_string(text->data, text->bytes, value);
			if (err == -EILSEQ)
				return fail_syntax(parser, "a string is not UTF-8");
			return err ? ps_fail_memory() : 0;
		}
	} while (take_word(parser, "\\") && take_escape(parser, text));
	return fail_syntax(parser, "a string breaks off, or has a bad escape");
}

static bool take_digits(struct ps_json_parser *parser)
{
	uint64_t start = parser->at;

	while (peek_byte(parser) >= '0' && peek_byte(parser) <= '9')
		parser->at++;
	return parser->at > start;
}

static bool pass_number(struct ps_json_parser *parser, bool *whole)
{
	uint64_t point;

	take_word(parser, "-");
	if (!take_word(parser, "0") && !take_digits(parser))
		return false;
	point = parser->at;
	if (take_word(parser, ".") && !take_digits(parser))
		return false;
	if (take_one_of(parser, "eE") >= 0) {
		take_one_of(parser, "+-");
		if (!take_digits(parser))
			return false;
	}
	*whole = parser->at == point;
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

/* The number's text runs from the start to the present position. */
static json_t *make_stand_in(const struct ps_json_parser *parser, const char *start)
{
	return parser->number_as_text ? json_stringn(start, (size_t)(get_position(parser) - start))
				      : json_null();
}

static bool take_non_finite(struct ps_json_parser *parser)
{
	return parser->any_number && (take_word(parser, "NaN") || take_word(parser, "Infinity") ||
				      take_word(parser, "-Infinity"));
}

static int take_number(struct ps_json_parser *parser, json_t **value)
{
	struct ps_text *text = &parser->token;
	const char *start = get_position(parser);
	bool whole;

	if (take_non_finite(parser)) {
		*value = make_stand_in(parser, start);
		return *value ? 0 : ps_fail_memory();
	}
	if (!pass_number(parser, &whole))
		return fail_syntax(parser, "a value expected");
	text->bytes = 0;
	ps_text_add(text, start, (uint64_t)(get_position(parser) - start));
	if (!text->lost && !(whole ? make_integer : make_real)(text->data, value)) {
		if (!parser->any_number)
			return fail_syntax(parser, "a number is too large");
		*value = make_stand_in(parser, start);
	}
	return *value ? 0 : ps_fail_memory();
}

/* An object or array is only opened. */
static int begin_value(struct ps_json_parser *parser, json_t **value)
{
	*value = NULL;
	if (take_mark(parser, '"'))
		return take_string(parser, value);
	if (take_mark(parser, '{'))
		*value = json_object();
	else if (take_mark(parser, '['))
		*value = json_array();
	else if (take_word(parser, "true"))
		*value = json_true();
	else if (take_word(parser, "false"))
		*value = json_false();
	else if (take_word(parser, "null"))
		*value = json_null();
	else
		return take_number(parser, value);
	return *value ? 0 : ps_fail_memory();
}

/* The name is the caller's, also after a failure. Its colon is passed too. */
static int take_name(struct ps_json_parser *parser, json_t **name)
{
	int err;

	*name = NULL;
	err = take_mark(parser, '"') ? take_string(parser, name) : 0;
	if (!err && !ps_json_text(*name))
		return fail_syntax(parser, "a name must be a string, without NUL");
	if (!err && !take_mark(parser, ':'))
		return fail_syntax(parser, "':' expected");
	return err;
}

/* The value belongs to the object, as that of the next function does to the array. */
static int begin_member(struct ps_json_parser *parser, json_t *object, json_t **value)
{
	json_t *name;
	int err = take_name(parser, &name);
	const char *key = json_string_value(name);

	if (!err && json_object_get(object, key))
		err = ps_reader_fail(parser->reader, EBADMSG,
				     "its JSON repeats the key " PS_NAME " at offset %" PRIu64, key,
				     parser->at);
	if (!err)
		err = begin_value(parser, value);
	if (!err && json_object_set_new_nocheck(object, key, *value))
		err = ps_fail_memory();
	json_decref(name);
	return err;
}

static int begin_item(struct ps_json_parser *parser, json_t *array, json_t **value)
{
	int err = begin_value(parser, value);

	return !err && json_array_append_new(array, *value) ? ps_fail_memory() : err;
}

/* Counts a value that has been begun in a container, and any container that it opens. */
static int count_value(struct ps_json_parser *parser, const json_t *value, bool named, bool first)
{
	uint64_t most_parts = parser->most_parts ? parser->most_parts : MAX_PARTS;

	if (named && parser->in_map)
		parser->keys++;
	else
		parser->parts += named || !first;
	parser->parts += json_is_object(value) || json_is_array(value);
	if (parser->parts >= most_parts)
		return fail_excess(parser, most_parts,
				   "objects, arrays, items and keys in an entry");
	if (parser->keys > parser->most_keys)
		return fail_excess(parser, parser->most_keys, "keys in an entry");
	return 0;
}

static int begin_element(struct ps_json_parser *parser, json_t *container, bool first,
			 json_t **value)
{
	bool named = json_is_object(container);
	int err;

	if (!first && !take_mark(parser, ','))
		return fail_syntax(parser, named ? "',' or '}' expected" : "',' or ']' expected");
	err = (named ? begin_member : begin_item)(parser, container, value);
	return err ? err : count_value(parser, *value, named, first);
}

/* The value is the caller's, also after a failure. It lies one deep, in the outermost object. */
static int take_value(struct ps_json_parser *parser, json_t **value)
{
	json_t *open[MAX_DEPTH - 1], *latest;
	unsigned int depth = 0;
	int err = begin_value(parser, value);

	for (latest = *value; !err;) {
		bool first = json_is_object(latest) || json_is_array(latest);

		if (first && depth == PS_COUNT(open))
			return fail_excess(parser, MAX_DEPTH, "levels of depth");
		if (first)
			open[depth++] = latest;
		if (!depth)
			break;
		latest = NULL;
		if (take_mark(parser, json_is_object(open[depth - 1]) ? '}' : ']'))
			depth--;
		else
			err = begin_element(parser, open[depth - 1], first, &latest);
	}
	return err;
}

static int take_outer_member(struct ps_json_parser *parser)
{
	json_t *name, *value = NULL;
	int err = take_name(parser, &name);

	if (!err) {
		parser->parts = parser->keys = 0;
		parser->in_map = strcmp(json_string_value(name), parser->map) == 0;
		parser->value_at = ps_skip_space(parser->reader->start, parser->at, parser->end);
		err = take_value(parser, &value);
	}
	if (!err)
		err = parser->take_member(parser->context, json_string_value(name), value);
	json_decref(name);
	json_decref(value);
	return err;
}

static int take_outer_object(struct ps_json_parser *parser)
{
	if (!take_mark(parser, '{'))
		return fail_syntax(parser, "'{' expected");
	for (uint64_t members = 0; !take_mark(parser, '}'); members++) {
		int err;

		if (members && !take_mark(parser, ','))
			return fail_syntax(parser, "',' or '}' expected");
		if (members > PS_MAX_TENSORS) /* One more member may be the metadata. */
			return fail_excess(parser, PS_MAX_TENSORS, "entries");
		err = take_outer_member(parser);
		if (err)
			return err;
	}
	parser->at = ps_skip_space(parser->reader->start, parser->at, parser->end);
	return parser->at < parser->end ? fail_syntax(parser, "text after the last '}'") : 0;
}

int ps_json_read(struct ps_json_parser *parser)
{
	int err = take_outer_object(parser);

	free(parser->token.data);
	return err;
}
