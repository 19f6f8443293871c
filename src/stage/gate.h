/* SPDX-License-Identifier: MIT */
/*
 * Where transfers wait for the caller's streams, holding no slot. A thread of the gate's own polls
 * their events: a callback would hold up the caller's stream, and is skipped after a device error.
 */
#ifndef PS_STAGE_GATE_H
#define PS_STAGE_GATE_H

#include "stage/transfer.h"

/* Guarded by the queue's lock. */
struct ps_gate {
	struct ps_transfer_list parked; /* only the gate's thread takes any out */
	pthread_cond_t changed;
	pthread_t thread;
	bool started;
};

/* Starts a transfer once the work that is now on the stream is complete. */
int ps_gate_park(struct pinstage_transfer *transfer, const struct pinstage_stream *stream);

#endif
