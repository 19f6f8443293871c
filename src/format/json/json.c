/* SPDX-License-Identifier: MIT */
#include "format/json/json.h"

#include "format/json/json_parser.h"

#include <stdlib.h>
#include <string.h>

/* Objects, arrays, items and keys in one member. An empty object takes 230 bytes. */
#define MAX_PARTS 65536

struct info {
	unsigned int depth;
	uint64_t arrays; /* a bit for each depth that is one */
	uint64_t members;
	uint64_t parts, keys; /* of the latest member */
	bool is_map;	      /* that is the one whose keys count apart */
};

/* Gives the place of the closing quote. */
static uint64_t skip_string(const char *text, uint64_t at, uint64_t end)
{
	for (at++; at < end && text[at] != '"'; at++)
		at += text[at] == '\\';
	return at;
}

static void count(struct info *info, char mark)
{
	if (mark == '{' || mark == '[') {
		info->arrays = info->arrays << 1 | (mark == '[');
		info->depth++;
		info->parts++;
	} else if (mark == '}' || mark == ']') {
		info->arrays >>= 1;
		info->depth -= info->depth > 0;
	} else if (mark == ',') {
		info->parts += info->arrays & 1;
	} else if (info->depth > 1) {
		info->keys += info->is_map;
		info->parts += !info->is_map;
	} else {
		info->members++;
		info->parts = info->keys = 0;
	}
}

static bool names_map(const struct ps_json_parser *parser, uint64_t quote)
{
	const char *text = parser->reader->data + quote + 1;
	size_t length = strlen(parser->map);

	return parser->end - quote > length + 1 && memcmp(text, parser->map, length) == 0 &&
	       text[length] == '"';
}

static int fail_excess(const struct ps_json_parser *parser, uint64_t limit, const char *what)
{
	return ps_reader_fail(parser->reader, EFBIG,
			      "its JSON has more than %" PRIu64 " %s, which is the limit", limit,
			      what);
}

/* It only counts. Up to any error in the text, it sees what the parser will. */
static int scan(const struct ps_json_parser *parser)
{
	static const bool is_mark[256] = {
		['{'] = 1, ['}'] = 1, ['['] = 1, [']'] = 1, [','] = 1, [':'] = 1
	};
	const char *text = parser->reader->data;
	struct info info = { 0 };

	for (uint64_t at = parser->at; at < parser->end; at++) {
		if (text[at] == '"') {
			if (info.depth == 1)
				info.is_map = names_map(parser, at);
			at = skip_string(text, at, parser->end);
			continue;
		}
		if (!is_mark[(unsigned char)text[at]])
			continue;
		count(&info, text[at]);
		if (info.depth > PS_JSON_MAX_DEPTH)
			return fail_excess(parser, PS_JSON_MAX_DEPTH, "levels of depth");
		if (info.parts > MAX_PARTS)
			return fail_excess(parser, MAX_PARTS,
					   "objects, arrays, items and keys in an entry");
		if (info.keys > parser->most_keys)
			return fail_excess(parser, parser->most_keys, "keys in an entry");
		if (info.members > PS_MAX_TENSORS + 1) /* and the metadata */
			return fail_excess(parser, PS_MAX_TENSORS, "entries");
	}
	return 0;
}

uint64_t ps_json_skip_space(const char *text, uint64_t at, uint64_t end)
{
	while (at < end &&
	       (text[at] == ' ' || text[at] == '\n' || text[at] == '\r' || text[at] == '\t'))
		at++;
	return at;
}

static int take_member(struct ps_json_parser *parser)
{
	json_t *name, *value = NULL;
	int err = ps_json_take_name(parser, &name);

	if (!err)
		err = ps_json_take_value(parser, &value);
	if (!err)
		err = parser->take_member(parser->context, json_string_value(name), value);
	json_decref(name);
	json_decref(value);
	return err;
}

static int take_members(struct ps_json_parser *parser)
{
	if (!ps_json_take_mark(parser, '{'))
		return ps_json_fail_syntax(parser, "'{' expected");
	for (bool first = true; !ps_json_take_mark(parser, '}'); first = false) {
		int err = first || ps_json_take_mark(parser, ',')
				  ? take_member(parser)
				  : ps_json_fail_syntax(parser, "',' or '}' expected");

		if (err)
			return err;
	}
	parser->at = ps_json_skip_space(parser->reader->data, parser->at, parser->end);
	if (parser->at < parser->end)
		return ps_json_fail_syntax(parser, "text after the last '}'");
	return 0;
}

int ps_json_read(struct ps_json_parser *parser)
{
	int err = scan(parser);

	if (!err)
		err = take_members(parser);
	free(parser->token.data);
	return err;
}

const char *ps_json_text(const json_t *value)
{
	const char *text = json_string_value(value);

	return text && strlen(text) == json_string_length(value) ? text : NULL;
}

/* Jansson gives NULL for both, and only malloc() sets errno. */
int ps_json_string(const char *text, uint64_t bytes, json_t **string)
{
	errno = 0;
	*string = json_stringn(text, bytes);
	if (*string)
		return 0;
	return errno ? -ENOMEM : -EILSEQ;
}

static int add_dumped(const char *data, size_t bytes, void *text)
{
	ps_text_add(text, data, bytes);
	return 0;
}

void ps_json_put(struct ps_text *text, json_t *value)
{
	if (!value || json_dump_callback(value, add_dumped, text, JSON_ENCODE_ANY | JSON_COMPACT))
		text->lost = true;
	json_decref(value);
}
