/* SPDX-License-Identifier: MIT */
/* JSON, as trees of Jansson's values. */
#ifndef PS_FORMAT_JSON_JSON_H
#define PS_FORMAT_JSON_JSON_H

#include "base/text.h"
#include "format/reader.h"

#include <jansson.h>

struct ps_json_parser {
	const struct ps_reader *reader;
	uint64_t at, end;   /* of the text in that */
	const char *map;    /* the one member that may be large */
	uint64_t most_keys; /* within that */
	/* Numbers that Python writes and Jansson cannot hold, such as NaN, are read as null. */
	bool any_number;
	bool number_as_text; /* With any_number, they become strings of their text instead. */
	uint64_t most_parts; /* the objects, arrays, items and keys in a member. Default: 65,536 */
	/* It may hold a reference to the value. Strings in that can contain NUL. */
	int (*take_member)(void *context, const char *key, json_t *value);
	void *context;

	/* The rest is the parser's own, and starts as zeros. */
	struct ps_text token;
	uint64_t parts, keys; /* of the member that is being read */
	bool in_map;
	uint64_t value_at; /* For take_member, the value's text runs from here to the position. */
};

/*
 * Parses an object a member at a time, since a tree takes ten times the memory of its text, or far
 * more if that is what the text was made for. Keys that repeat are left to the caller at the top
 * level, and refused below it.
 */
int ps_json_read(struct ps_json_parser *parser);

/* Whether the file is text that begins as a JSON object does. */
bool ps_json_starts_object(const struct ps_reader *reader);

/* NULL unless it is a string, and has no NUL. */
const char *ps_json_text(const json_t *value);

/* Gives -ENOMEM, or -EILSEQ for text that is not UTF-8, and words neither. */
int ps_json_string(const char *text, uint64_t bytes, json_t **string);

/* Takes over the value, and writes it. NULL stands for one that there was no memory for. */
void ps_json_put(struct ps_text *text, json_t *value);

#endif
