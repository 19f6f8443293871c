/* SPDX-License-Identifier: MIT */
#include "base/text.h"

#include "base/arith.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LEAST_ROOM 64

/* For so many more bytes, and a NUL. */
static bool make_room(struct ps_text *text, uint64_t bytes)
{
	uint64_t room = ps_max(text->bytes + bytes + 1, ps_max(2 * text->room, LEAST_ROOM));
	char *data;

	if (text->lost || bytes < text->room - text->bytes)
		return !text->lost;
	data = realloc(text->data, room);
	text->lost = !data;
	if (data) {
		text->data = data;
		text->room = room;
	}
	return data;
}

void ps_text_add(struct ps_text *text, const void *data, uint64_t bytes)
{
	if (!make_room(text, bytes))
		return;
	memcpy(text->data + text->bytes, data, bytes);
	text->bytes += bytes;
	text->data[text->bytes] = '\0';
}

void ps_text_print(struct ps_text *text, const char *format, ...)
{
	uint64_t bytes = 0;
	va_list arguments;

	while (make_room(text, bytes)) {
		va_start(arguments, format);
		bytes = (unsigned int)vsnprintf(text->data + text->bytes, text->room - text->bytes,
						format, arguments);
		va_end(arguments);
		if (bytes < text->room - text->bytes) {
			text->bytes += bytes;
			return;
		}
	}
}
