/* SPDX-License-Identifier: MIT */
/*
 * The threads that fetch at one time share the process's connections, and its memory for reading
 * ahead. One thread alone may take much of both, so that a small queue is fast too.
 */
#ifndef PS_SOURCE_HTTP_SHARE_H
#define PS_SOURCE_HTTP_SHARE_H

#include <stdbool.h>
#include <stdint.h>

struct ps_share {
	bool joined;
	unsigned int connections;
	uint64_t window; /* The thread may read so far ahead. */
	uint64_t all_connections, all_memory;
};

/* Joins the threads that fetch, if need be, and brings the share up to date. */
void ps_share_update(struct ps_share *share);
void ps_share_leave(struct ps_share *share);

/* Counts memory against the process's limit. Unless it is needed, it may be refused. */
bool ps_share_take_memory(struct ps_share *share, uint64_t bytes, bool needed);
void ps_share_return_memory(uint64_t bytes);

#endif
