/* SPDX-License-Identifier: MIT */
/* A range is an exchange for bytes of one version of a file. It goes on from where it was cut. */
#ifndef PS_SOURCE_HTTP_RANGE_H
#define PS_SOURCE_HTTP_RANGE_H

#include "source/http/file.h"

struct ps_range {
	struct ps_exchange exchange;
	struct ps_http_file *file;
	char *data; /* The byte at the offset goes here. */
	uint64_t offset, end;
	uint64_t reached;  /* All before this has come. */
	uint64_t position; /* The reply's next byte belongs here. */
};

/* The caller sets the data before the exchange runs, and clears the exchange afterwards. */
void ps_range_init(struct ps_range *range, struct ps_http_file *file, uint64_t offset,
		   uint64_t end);

/* Returns the size of the file that a reply of 200 holds, or PS_UNKNOWN. */
static inline uint64_t ps_whole_length(const struct ps_reply *reply)
{
	return reply->chunked ? PS_UNKNOWN : reply->length;
}

/* Checks that a reply of 200 or 206 has the bytes of the file, from the offset or from its start.
 */
int ps_check_reply(const struct ps_http_file *file, const struct ps_reply *reply, uint64_t offset,
		   uint64_t end);

/* Does the same for any reply about a file that is open, and checks its version. May decline. */
int ps_check_version_and_reply(const struct ps_http_file *file, const struct ps_reply *reply,
			       uint64_t offset, uint64_t end);

int ps_fail_overrun(const struct ps_http_file *file);

#endif
