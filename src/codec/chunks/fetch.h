/* SPDX-License-Identifier: MIT */
/* A fetch serves neighbouring requests that are for one chunk, in steps of which none waits. */
#ifndef PS_CODEC_CHUNKS_FETCH_H
#define PS_CODEC_CHUNKS_FETCH_H

#include "codec/chunks/cache.h"

enum ps_fetch_stage {
	PS_FETCH_NEW,
	PS_FETCH_FINDING,   /* The chunk or its shard's index is looked for in the cache. */
	PS_FETCH_RESERVING, /* The origin is open, and memory is needed to read it. */
	PS_FETCH_READING,
	PS_FETCH_DECODING,
	PS_FETCH_DONE,
};

/* The fetches of one thread share this. */
struct ps_fetcher {
	struct ps_channels *channels;
	struct ps_workspace workspace;
	/*
	 * The latest entry stays pinned, because the lane's next piece may go on with it. Lanes
	 * would otherwise evict each other's large chunks after every piece.
	 */
	struct ps_block *latest;
	uint64_t commits_since_read;
	uint64_t decoded_bytes; /* This only grows. */
};

struct ps_fetch {
	/* The caller sets these, and the rest starts as zeros. */
	struct ps_fetcher *fetcher;
	struct ps_request *requests;
	unsigned int count;

	enum ps_fetch_stage stage;
	struct ps_chunk_origin origin;
	bool of_index; /* The origin is the index of the chunk's shard. */
	struct ps_block *entry, *work;
	struct ps_request *reads, only_read;
	unsigned int read_count, reads_left;
	unsigned int retries;
	TAILQ_ENTRY(ps_fetch) link;
};

/*
 * Takes the fetch as far as it can go now. Once it is done, or has given an error, it holds
 * nothing, and the caller finishes the requests.
 */
int ps_fetch_advance(struct ps_fetch *fetch);

#endif
