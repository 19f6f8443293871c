/* SPDX-License-Identifier: MIT */
/* This step takes a piece across the link, with a copy for each range, or one copy and a kernel. */
#ifndef PS_ENGINE_STEP_DEVICE_COPY_H
#define PS_ENGINE_STEP_DEVICE_COPY_H

#include "engine/plan/piece.h"
#include "engine/step/link.h"

/* A fence says where a piece's copies were queued. */
struct ps_copy_fence {
	void *stream; /* The stream is set also after a failure. */
	void *event;  /* The event follows the copies. It starts as NULL, and is used again. */
};

/*
 * Queues the copies of a piece that has some; or, on a device without streams, makes them. Scatters
 * says that the scatter kernel and the direction's staging buffer are ready.
 */
int ps_step_copy(struct ps_link *link, struct ps_piece *piece, bool scatters,
		 struct ps_copy_fence *fence);

#endif
