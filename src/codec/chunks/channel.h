/* SPDX-License-Identifier: MIT */
/* These are the operations with which the source of chunked arrays serves requests. */
#ifndef PS_CODEC_CHUNKS_CHANNEL_H
#define PS_CODEC_CHUNKS_CHANNEL_H

#include "codec/chunks/fetch.h"

struct ps_chunk_channel {
	struct ps_channel base;
	struct ps_fetcher fetcher;
	TAILQ_HEAD(, ps_fetch) fetches; /* The oldest is first. */
	uint64_t waiting_since;		/* This is 0 unless a fetch waits for another thread. */
};

int ps_chunks_open_channel(struct ps_channel *base);
void ps_chunks_close_channel(struct ps_channel *base);
void ps_chunks_queue(struct ps_channel *base, struct ps_request *requests, unsigned int count);
bool ps_chunks_commit(struct ps_channel *base);
unsigned int ps_chunks_watch(const struct ps_channel *base, struct pollfd *fds, uint64_t *deadline);
void ps_chunks_forget_files(struct ps_channel *base, const struct pinstage_file *kept);
int ps_chunks_explain(const struct ps_request *request);

/* The range lies within one chunk. A lane must not call this, since it may wait for that lane. */
int ps_chunks_read(struct pinstage_file *file, char *data, uint64_t offset, uint64_t length);

#endif
