/* SPDX-License-Identifier: MIT */
/*
 * Lanes get their slots here. Lanes that start together share one region, because the driver
 * registers memory one call at a time and holds up every copy meanwhile; but each lane clears its
 * own part. On a queue that has a pool, each lane draws from the pool instead.
 */
#ifndef PS_ENGINE_RUN_SLOT_MEMORY_H
#define PS_ENGINE_RUN_SLOT_MEMORY_H

#include "device/backend.h"

struct ps_lane_shared;

/* The queue's lock guards this once it has been opened. */
struct ps_slot_memory {
	struct pinstage_region *region;
	unsigned int awaited; /* So many lanes have yet to clear their part. */
	bool settled;	      /* The region is attached, or error says why not. */
	struct ps_error error;
};

/* Prepares the slots of so many neighbouring lanes, each of which must then be taken or forgone. */
int ps_slots_open(struct ps_lane_shared *lanes, unsigned int count);

/*
 * Sets the lane's slots, on its own thread. The last lane of a shared region locks and attaches it.
 */
int ps_slots_take(struct ps_lane_shared *shared);

/*
 * Sets the lane's slots from the queue's pool, ahead of ps_slots_take(). Gives -ENOMEM if the pool
 * has no room now.
 */
int ps_slots_draw(struct ps_lane_shared *shared);

/* Gives up the part of a lane that will never call ps_slots_take(). */
void ps_slots_forgo(struct ps_lane_shared *shared);

/* Waits until the slots can be copied, and gives their attachment if that may have a stride. */
int ps_slots_wait(struct ps_lane_shared *shared, const struct ps_registration **registration);

/* Frees a lane's slots, once every lane has ended. */
void ps_slots_close(struct ps_lane_shared *shared);

#endif
