/* SPDX-License-Identifier: MIT */
/*
 * From JSON's text to Jansson's trees. Its own parser goes on when it is refused memory: it drops
 * characters, reads past a buffer or aborts.
 */
#ifndef PS_FORMAT_JSON_JSON_PARSER_H
#define PS_FORMAT_JSON_JSON_PARSER_H

#include "format/json/json.h"

#define PS_JSON_MAX_DEPTH 32

/* Passes any spaces, and then the mark if that comes next. */
bool ps_json_take_mark(struct ps_json_parser *parser, char mark);

/* What these two give is the caller's, also after a failure. A name's colon is passed too. */
int ps_json_take_name(struct ps_json_parser *parser, json_t **name);
int ps_json_take_value(struct ps_json_parser *parser, json_t **value);

int ps_json_fail_syntax(const struct ps_json_parser *parser, const char *why);

#endif
