/* SPDX-License-Identifier: MIT */
/*
 * A slot takes one piece at a time through the steps that the planner has listed for it. All of
 * this runs on the thread of the slot's lane.
 */
#ifndef PS_ENGINE_RUN_SLOT_H
#define PS_ENGINE_RUN_SLOT_H

#include "engine/run/schedule.h"
#include "engine/step/device_copy.h"
#include "source/channels.h"

enum ps_slot_state {
	PS_SLOT_FREE,
	PS_SLOT_IO,	 /* The slot waits for its last request to be reaped. */
	PS_SLOT_COPYING, /* The slot waits for its event to pass. */
};

struct ps_slot {
	/* The lane sets the first two members. */
	struct ps_channels *channels;
	char *data;

	enum ps_slot_state state;
	uint64_t since; /* The slot entered its state at this time. */
	const enum ps_step *next_step;
	bool failed;
	unsigned int requests_queued;
	unsigned int requests_reaped;
	struct ps_copy_fence fence;
	struct ps_window *window;
	struct ps_claim claim;
};

/* Starts a free slot on the claim that it has been given. */
void ps_slot_start(struct ps_slot *slot);

/* Takes one of the slot's requests, which has been reaped. */
void ps_slot_take_request(struct ps_slot *slot, const struct ps_request *request);

/* Moves on if the slot's copies are over, and says whether they were. */
bool ps_slot_poll_copies(struct ps_slot *slot);

/* Returns when the slot will stop waiting for a pipe, or PS_NEVER if it waits for none. */
uint64_t ps_slot_patience(const struct ps_slot *slot);

/* Stops waiting for the pipe, if that time has come or the transfer is stopping. */
void ps_slot_check_stall(struct ps_slot *slot);

#endif
