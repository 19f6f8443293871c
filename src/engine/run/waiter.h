/* SPDX-License-Identifier: MIT */
/*
 * Where transfers wait for what is not ours to hurry, holding no slot: the caller's stream, or a
 * pipe that has stalled. A thread of the waiter's own watches both. It polls events, since a
 * callback would hold up the caller's stream and is skipped after a device error.
 */
#ifndef PS_ENGINE_RUN_WAITER_H
#define PS_ENGINE_RUN_WAITER_H

#include "engine/run/transfer.h"

/* Guarded by the queue's lock. */
struct ps_waiter {
	struct ps_transfer_list waiting; /* only the waiter's thread takes any out */
	unsigned int count;
	bool started; /* the next two are valid */
	pthread_t thread;
	int wake_fd;
};

/* Starts the thread, if it is not there yet. Must have succeeded before a transfer is admitted. */
int ps_waiter_open_locked(struct pinstage_queue *queue);

/* A parked transfer waits for its event, and a running one for its pipe. */
void ps_waiter_add_locked(struct pinstage_transfer *transfer);

void ps_waiter_wake_locked(struct ps_waiter *waiter);

/* For a queue that is closing. */
void ps_waiter_join(struct ps_waiter *waiter);

#endif
