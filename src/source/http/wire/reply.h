/* SPDX-License-Identifier: MIT */
/* The status and the headers of a reply, as far as they matter here. */
#ifndef PS_SOURCE_HTTP_WIRE_REPLY_H
#define PS_SOURCE_HTTP_WIRE_REPLY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PS_UNKNOWN UINT64_MAX
#define PS_TAG_BYTES 256

/* A header that is missing, or too long for its place, leaves that empty or PS_UNKNOWN. */
struct ps_reply {
	unsigned int status;
	bool complete; /* The last header has come. */
	bool chunked;
	bool encoded; /* The body is compressed. */
	uint64_t length;
	uint64_t start, end, total; /* These are of the Content-Range. The end is exclusive. */
	uint64_t retry_seconds;
	char tag[PS_TAG_BYTES];
	char modified[40];
	char region[64];
	char code[64]; /* This is the service's word for an error, and has only letters and digits.
			*/
	char *next_page; /* This is the URL of a Link to the next page, or NULL. */
};

/* Empties a reply, which may be zeroed, and frees what it holds. */
void ps_reply_reset(struct ps_reply *reply);

/* Takes a status line or a header. Returns false if out of memory. */
bool ps_reply_take_line(struct ps_reply *reply, const char *line, size_t length);

/* Keeps the start of a text as the reply's code. */
void ps_reply_take_code(struct ps_reply *reply, const char *text);

#endif
