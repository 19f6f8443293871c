/* SPDX-License-Identifier: MIT */
/*
 * The waiter keeps the transfers that wait for what the library cannot hurry: the caller's stream,
 * an earlier save, or a pipe that has stalled. They hold no slot meanwhile. The waiter's thread
 * polls events, since a callback would hold up the caller's stream and is skipped after a device
 * error.
 */
#ifndef PS_ENGINE_RUN_WAITER_H
#define PS_ENGINE_RUN_WAITER_H

#include "engine/run/transfer.h"

/* The queue's lock guards the waiter. */
struct ps_waiter {
	struct ps_transfer_list waiting; /* Only the waiter's thread removes transfers. */
	unsigned int count;
	bool started; /* The next two members are valid. */
	pthread_t thread;
	int wake_fd;
};

/*
 * Starts the thread, if it is not there yet. This must have succeeded before a transfer is added.
 */
int ps_waiter_open_locked(struct pinstage_queue *queue);

/* A parked transfer waits for its event, and a running one for its pipe. */
void ps_waiter_add_locked(struct pinstage_transfer *transfer);

void ps_waiter_wake_locked(struct ps_waiter *waiter);

/* Waits for the thread of a queue that is closing. */
void ps_waiter_join(struct ps_waiter *waiter);

#endif
