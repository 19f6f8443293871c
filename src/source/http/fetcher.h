/* SPDX-License-Identifier: MIT */
/*
 * A fetcher serves one thread's requests. As a rule a request is one fetch, straight into its
 * memory. What is read ahead or goes to the cache is fetched into a buffer, which can serve parts
 * of many requests.
 */
#ifndef PS_SOURCE_HTTP_FETCHER_H
#define PS_SOURCE_HTTP_FETCHER_H

#include "source/http/share.h"
#include "source/http/wire/client.h"
#include "source/source.h"

TAILQ_HEAD(ps_http_fetch_list, ps_http_fetch);

struct ps_http_fetcher {
	struct ps_client *client;
	struct ps_share share;
	struct ps_request_list *finished;
	struct ps_request_list streamed; /* These wait for a spool or an upload. */
	struct ps_http_fetch_list direct, buffered;
	unsigned int unstarted; /* So many buffered fetches wait for their turn or for a peer. */
	unsigned int started;	/* So many are with the client. */
	uint64_t next_sweep;
	char *spare; /* This buffer has been touched already, which makes it faster than a new one.
		      */
	uint64_t spare_bytes;
};

/* The fetcher starts as zeros. Requests that are over are put on the list. */
int ps_http_fetcher_open(struct ps_http_fetcher *fetcher, struct ps_request_list *finished);

/* Finishes any request that is left, as cancelled. */
void ps_http_fetcher_close(struct ps_http_fetcher *fetcher);

void ps_http_fetcher_add(struct ps_http_fetcher *fetcher, struct ps_request *request);

/* Does what can be done without waiting. Returns whether another run may have work at once. */
bool ps_http_fetcher_run(struct ps_http_fetcher *fetcher);

/* Returns the descriptor to poll, which may be -1, and may bring the deadline forward. */
struct pollfd ps_http_fetcher_watch(const struct ps_http_fetcher *fetcher, uint64_t *deadline);

/* Drops what has been read ahead and no request has asked for. */
void ps_http_fetcher_drop_ahead(struct ps_http_fetcher *fetcher);

#endif
