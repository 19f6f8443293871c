/* SPDX-License-Identifier: MIT */
/*
 * A slot, and the way of a piece through it:
 *
 *   load     read, convert, copy
 *   save     copy, convert, write; with a save buffer, the write is a claim of its own
 *   mapped   map unless it is pinned, copy
 *
 * All of it runs on the thread of the slot's lane.
 */
#ifndef PS_ENGINE_RUN_SLOT_H
#define PS_ENGINE_RUN_SLOT_H

#include "engine/run/schedule.h"

enum ps_slot_state {
	PS_SLOT_FREE,
	PS_SLOT_IO,	 /* until its last request has been reaped */
	PS_SLOT_COPYING, /* until its event has passed */
};

struct ps_slot {
	/* The lane's. */
	struct ps_engine *engine;
	char *data;

	void *event;
	void *stream; /* that its copies are on */
	enum ps_slot_state state;
	uint64_t since; /* it has been in this state */
	unsigned int io_ops_queued;
	unsigned int io_ops_reaped;
	bool failed;
	struct ps_window *window;
	struct ps_claim claim;
};

/* A free slot has been given a claim. */
void ps_slot_start(struct ps_slot *slot);

/* One of the slot's requests has been reaped. */
void ps_slot_take_request(struct ps_slot *slot, const struct ps_request *request);

/* Moves on if the slot's copies are over, and says whether they were. */
bool ps_slot_poll_copies(struct ps_slot *slot);

/* When the slot will stop waiting for a pipe; PS_NEVER if it has none to wait for. */
uint64_t ps_slot_patience(const struct ps_slot *slot);

/* Stops waiting, if that time has come or the transfer is stopping. */
void ps_slot_mind_pipe(struct ps_slot *slot);

#endif
