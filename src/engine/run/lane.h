/* SPDX-License-Identifier: MIT */
/* A lane is a thread with channels and two slots of its own. */
#ifndef PS_ENGINE_RUN_LANE_H
#define PS_ENGINE_RUN_LANE_H

#include "engine/run/queue.h"

/*
 * Starts as many lanes as are wanted. Each sets itself up in parallel with the others, and is then
 * either running or has set the queue's lane_error. The caller must not hold the lock: making a
 * thread can take a millisecond, and the running lanes go on meanwhile.
 */
void ps_lanes_start(struct pinstage_queue *queue);

/* Starts so many lanes ahead of their work, and waits for them. */
void ps_lanes_ready(struct pinstage_queue *queue, uint64_t count);

void ps_lane_wake_locked(struct ps_lane_shared *shared);

#endif
