/* SPDX-License-Identifier: MIT */
/* A fetch is a range of a file on its way, with the parts of requests that wait for it. */
#ifndef PS_SOURCE_HTTP_FETCH_H
#define PS_SOURCE_HTTP_FETCH_H

#include "source/http/fetcher.h"
#include "source/http/range.h"

enum ps_http_fetch_state {
	PS_HTTP_FETCH_UNSTARTED,
	PS_HTTP_FETCH_STARTED,
	PS_HTTP_FETCH_ARRIVED,
};

struct ps_http_fetch {
	struct ps_range range;
	struct ps_http_fetcher *fetcher;
	enum ps_http_fetch_state state;
	bool buffered;
	uint64_t room; /* The buffer has so many bytes, which count against the process's memory. */
	/* Unless this is NULL, a later request is expected. It is only compared, and may dangle. */
	const void *expected_by;
	uint64_t since; /* The fetch has arrived, or has first met a peer's claim, at this time. */
	int claim;	/* This is the cache's, or negative. */
	struct ps_http_fetch_part *parts;
	TAILQ_ENTRY(ps_http_fetch) link;
};

/* Starts a fetch straight into a request. Returns NULL if out of memory. */
struct ps_http_fetch *ps_http_fetch_direct(struct ps_http_fetcher *fetcher,
					   const struct ps_request *request, uint64_t offset,
					   uint64_t end);

/* Makes a fetch that waits for ps_http_fetch_try_start(). One that is only ahead may be refused. */
struct ps_http_fetch *ps_http_fetch_buffered(struct ps_http_fetcher *fetcher,
					     struct ps_http_file *file, uint64_t offset,
					     uint64_t end, bool ahead);

/* Each of the next four may free the fetch. */

/* Starts a buffered fetch, unless the cache has its bytes by now, or a peer is fetching them. */
void ps_http_fetch_try_start(struct ps_http_fetch *fetch);

/* Has the fetch serve a range of a request, which it must cover. */
void ps_http_fetch_serve(struct ps_http_fetch *fetch, struct ps_request *request, uint64_t offset,
			 uint64_t end);

/* Takes the outcome of the fetch's exchange, which this thread has worded. */
void ps_http_fetch_arrive(struct ps_http_fetch *fetch, int err);

/* Gives up the parts that are no longer wanted. Returns the flag that said so, or NULL. */
const void *ps_http_fetch_sweep(struct ps_http_fetch *fetch);

/* Frees the fetch, and cancels the parts that wait for it. */
void ps_http_fetch_drop(struct ps_http_fetch *fetch);

/* Counts one of a request's parts as over, and finishes the request with the last. */
void ps_http_fetch_end_part(struct ps_http_fetcher *fetcher, struct ps_request *request);

static inline bool ps_request_unwanted(const struct ps_request *request)
{
	return request->unwanted && *request->unwanted;
}

#endif
