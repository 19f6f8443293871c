/* SPDX-License-Identifier: MIT */
/* A ring is one thread's io_uring, with its registered memory and files. */
#ifndef PS_SOURCE_LOCAL_RING_H
#define PS_SOURCE_LOCAL_RING_H

#include "source/local/channel.h"

int ps_ring_open(struct ps_ring **out);

/* Closing does not wait for I/O, so every request must have completed. The ring may be NULL. */
void ps_ring_close(struct ps_ring *ring);

/* Spares requests into this memory the pinning of their pages. Returns false if that is refused. */
bool ps_ring_register(struct ps_ring *ring, char *data, uint64_t bytes);

int ps_ring_fd(const struct ps_ring *ring);

/* Returns how many requests have not come back, or 0 for a NULL ring. */
unsigned int ps_ring_outstanding(const struct ps_ring *ring);

bool ps_ring_full(const struct ps_ring *ring);

/* Prepares the request's next system call. The ring must not be full. */
void ps_ring_prepare(struct ps_ring *ring, struct ps_request *request);

void ps_ring_submit(struct ps_ring *ring);

/* Returns a request that has come back, with its count of bytes or negative errno; or NULL. */
struct ps_request *ps_ring_complete(struct ps_ring *ring, int64_t *result);

/*
 * A registered file stays open, so a thread lets go of the files that it has moved on from. Those
 * that are read in short ranges come again, and stay until none is kept. Either argument may be
 * NULL.
 */
void ps_ring_forget_files(struct ps_ring *ring, const struct pinstage_file *kept);

#endif
