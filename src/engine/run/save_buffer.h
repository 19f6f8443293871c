/* SPDX-License-Identifier: MIT */
/*
 * A save's blocks of a pool. A piece is copied to a place there in place of a slot, and its lane
 * goes on to the next. Once the whole source has been copied, each is planned again, which gives
 * the same piece, and written.
 */
#ifndef PS_ENGINE_RUN_SAVE_BUFFER_H
#define PS_ENGINE_RUN_SAVE_BUFFER_H

#include "engine/plan/plan.h"
#include "os/pages.h"

struct ps_place {
	struct ps_stretch source; /* before the piece was taken from it */
	char *data;
	uint64_t room;
};

/* Guarded by the queue's lock once its transfer has been submitted. Zeroed, it has no room. */
struct ps_shelf {
	struct pinstage_pool *pool;
	struct ps_pages *blocks;
	uint64_t block_count;
	uint64_t current; /* block */
	uint64_t used;	  /* of that */
	struct ps_place *places;
	uint64_t max_places;
	uint64_t filled;
	uint64_t emptied;
};

/* Takes what its pool has now, as far as the transfer, which has its stretches, can use it. */
int ps_shelf_open(struct pinstage_transfer *transfer);

/* Whether there is a place for the next piece of a stretch. */
bool ps_shelf_find_room(struct ps_shelf *shelf, const struct ps_stretch *stretch);

/* Plans the next piece of a stretch into a place. False if there is none left. */
bool ps_shelf_fill(struct ps_shelf *shelf, struct ps_stretch *stretch, uint64_t slot_bytes,
		   struct ps_piece *piece);

static inline bool ps_shelf_empty(const struct ps_shelf *shelf)
{
	return shelf->emptied == shelf->filled;
}

/* Gives the blocks back. That makes no system or driver call. */
void ps_shelf_return(struct ps_shelf *shelf);

void ps_shelf_close(struct ps_shelf *shelf);

#endif
