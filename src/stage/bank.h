/* SPDX-License-Identifier: MIT */
/*
 * The slots of lanes that start together. They share one region, because the driver registers
 * memory one call at a time and holds up every copy meanwhile; but each lane clears its own part.
 */
#ifndef PS_STAGE_BANK_H
#define PS_STAGE_BANK_H

#include "base/error.h"

#include <pinstage/common.h>
#include <stdbool.h>

/* Guarded by the queue's lock, once it has been opened. */
struct ps_bank {
	struct pinstage_region *region; /* the queue releases it */
	unsigned int awaited;		/* lanes that have yet to clear their part */
	bool settled;			/* the region is attached, or error says why not */
	struct ps_error error;
};

/* Reserves the slots of so many lanes, each of which must then be counted in. */
int ps_bank_open(struct pinstage_queue *queue, struct ps_bank *bank, unsigned int lanes);

/* Clears a lane's part and counts it in. The last one to arrive locks and attaches the region. */
void ps_bank_count_in(struct pinstage_queue *queue, struct ps_bank *bank, char *slots);

/* Waits until the slots can be used. */
int ps_bank_wait(struct pinstage_queue *queue, struct ps_bank *bank);

#endif
