/* SPDX-License-Identifier: MIT */
#include "tensor/json.h"

#include <string.h>

#define MAX_DEPTH 32

/* Objects, arrays, items and keys in one member. An empty object takes 230 bytes. */
#define MAX_PARTS 65536

#define PARSING (JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL)

struct census {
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

static void count(struct census *census, char mark)
{
	if (mark == '{' || mark == '[') {
		census->arrays = census->arrays << 1 | (mark == '[');
		census->depth++;
		census->parts++;
	} else if (mark == '}' || mark == ']') {
		census->arrays >>= 1;
		census->depth -= census->depth > 0;
	} else if (mark == ',') {
		census->parts += census->arrays & 1;
	} else if (census->depth > 1) {
		census->keys += census->is_map;
		census->parts += !census->is_map;
	} else {
		census->members++;
		census->parts = census->keys = 0;
	}
}

static bool names_map(const struct ps_json_reader *reader, uint64_t quote)
{
	const char *text = reader->header->data + quote + 1;
	size_t length = strlen(reader->map);

	return reader->end - quote > length + 1 && memcmp(text, reader->map, length) == 0 &&
	       text[length] == '"';
}

static int fail_excess(const struct ps_json_reader *reader, uint64_t limit, const char *what)
{
	return ps_header_fail(reader->header, EFBIG,
			      "its JSON has more than %" PRIu64 " %s, which is the limit", limit,
			      what);
}

/* It only counts. Up to any error in the text, it sees what Jansson will. */
static int scan(const struct ps_json_reader *reader)
{
	static const bool is_mark[256] = {
		['{'] = 1, ['}'] = 1, ['['] = 1, [']'] = 1, [','] = 1, [':'] = 1
	};
	const char *text = reader->header->data;
	struct census census = { 0 };

	for (uint64_t at = reader->at; at < reader->end; at++) {
		if (text[at] == '"') {
			if (census.depth == 1)
				census.is_map = names_map(reader, at);
			at = skip_string(text, at, reader->end);
			continue;
		}
		if (!is_mark[(unsigned char)text[at]])
			continue;
		count(&census, text[at]);
		if (census.depth > MAX_DEPTH)
			return fail_excess(reader, MAX_DEPTH, "levels of depth");
		if (census.parts > MAX_PARTS)
			return fail_excess(reader, MAX_PARTS,
					   "objects, arrays, items and keys in an entry");
		if (census.keys > reader->most_keys)
			return fail_excess(reader, reader->most_keys, "keys in an entry");
		if (census.members > PS_MAX_TENSORS + 1) /* and the metadata */
			return fail_excess(reader, PS_MAX_TENSORS, "entries");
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

static bool take_mark(struct ps_json_reader *reader, char mark)
{
	reader->at = ps_json_skip_space(reader->header->data, reader->at, reader->end);
	if (reader->at == reader->end || reader->header->data[reader->at] != mark)
		return false;
	reader->at++;
	return true;
}

static int fail_syntax(const struct ps_json_reader *reader, const char *why)
{
	return ps_header_fail(reader->header, EBADMSG,
			      "its JSON is damaged at offset %" PRIu64 ": %s", reader->at, why);
}

static int take_value(struct ps_json_reader *reader, json_t **value)
{
	json_error_t error;

	*value = json_loadb(reader->header->data + reader->at, reader->end - reader->at, PARSING,
			    &error);
	if (!*value && (!*error.text || json_error_code(&error) == json_error_out_of_memory))
		return ps_fail_memory();
	reader->at += (uint64_t)error.position;
	return *value ? 0 : fail_syntax(reader, error.text);
}

static int take_member(struct ps_json_reader *reader)
{
	json_t *key, *value = NULL;
	int err = take_value(reader, &key);

	if (!err && !ps_json_text(key))
		err = fail_syntax(reader, "a name must be a string, without NUL");
	if (!err && !take_mark(reader, ':'))
		err = fail_syntax(reader, "':' expected");
	if (!err)
		err = take_value(reader, &value);
	if (!err)
		err = reader->take_member(reader->context, json_string_value(key), value);
	json_decref(key);
	json_decref(value);
	return err;
}

int ps_json_read(struct ps_json_reader *reader)
{
	int err = scan(reader);

	if (err)
		return err;
	if (!take_mark(reader, '{'))
		return fail_syntax(reader, "'{' expected");
	for (bool first = true; !take_mark(reader, '}'); first = false) {
		if (!first && !take_mark(reader, ','))
			return fail_syntax(reader, "',' or '}' expected");
		err = take_member(reader);
		if (err)
			return err;
	}
	reader->at = ps_json_skip_space(reader->header->data, reader->at, reader->end);
	return reader->at == reader->end ? 0 : fail_syntax(reader, "text after the last '}'");
}

const char *ps_json_text(const json_t *value)
{
	const char *text = json_string_value(value);

	return text && strlen(text) == json_string_length(value) ? text : NULL;
}

bool ps_json_put(FILE *stream, json_t *value)
{
	bool written = value && json_dumpf(value, stream, JSON_ENCODE_ANY | JSON_COMPACT) == 0;

	json_decref(value);
	return written;
}

bool ps_json_close(FILE *stream)
{
	bool whole = stream && !ferror(stream);

	return stream && fclose(stream) == 0 && whole;
}
