/* SPDX-License-Identifier: MIT */
/* The numbers, strings and arrays of which a GGUF header is made. */
#ifndef PS_FORMAT_GGUF_GGUF_VALUE_H
#define PS_FORMAT_GGUF_GGUF_VALUE_H

#include "base/text.h"
#include "format/gguf/gguf.h"

#define PS_GGUF_STRING 8 /* as the type of a value */

/* After its first error it stays where it is, and gives zeros. */
struct ps_gguf_cursor {
	struct ps_reader *reader;
	uint64_t at;
	bool big_endian;
	int err;
};

/* By its offset, since the reader's start can move. */
struct ps_gguf_string {
	uint64_t at, bytes;
};

uint64_t ps_gguf_number(struct ps_gguf_cursor *cursor, unsigned int bytes);
struct ps_gguf_string ps_gguf_string(struct ps_gguf_cursor *cursor);

/* Passes a type and a value of it. Unless the text is NULL, it writes the value there as JSON. */
void ps_gguf_value(struct ps_gguf_cursor *cursor, struct ps_text *text);

/* The same for a whole number, of any width. False if the value is something else, or negative. */
bool ps_gguf_count(struct ps_gguf_cursor *cursor, uint64_t *count);

#endif
