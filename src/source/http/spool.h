/* SPDX-License-Identifier: MIT */
/*
 * A file whose server sends no ranges, or does not tell versions apart, comes in one stream. A
 * spool keeps that stream in a file without a name, so that it can be read in any order. The stream
 * moves only while a request waits for it, and on the thread of such a request.
 */
#ifndef PS_SOURCE_HTTP_SPOOL_H
#define PS_SOURCE_HTTP_SPOOL_H

#include "source/http/file.h"

int ps_http_spool_new(struct ps_http_file *file);
void ps_http_spool_free(struct ps_http_spool *spool);

/* Lets a child of fork() start a stream of its own. */
void ps_http_spool_inherit(struct ps_http_spool *spool);

/* Fetches all of a file that is not yet pinned, because its server has not said its size. */
int ps_http_spool_learn_size(struct ps_http_file *file, uint64_t *bytes);

/* Gives 0 once the request has its bytes, PS_STREAM_WAITS, PS_STREAM_MOVES, or an error. */
int ps_http_spool_read(const struct ps_request *request);

#endif
