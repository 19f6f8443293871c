/* SPDX-License-Identifier: MIT */
/* What the planner's ways of placing bytes in a piece share. */
#ifndef PS_ENGINE_PLAN_PLACING_H
#define PS_ENGINE_PLAN_PLACING_H

#include "engine/plan/piece.h"

static inline struct ps_request *ps_piece_last_request(struct ps_piece *piece)
{
	return piece->request_count ? &piece->requests[piece->request_count - 1] : NULL;
}

/*
 * Returns whether a request can grow to hold bytes that start at its end, in its padding or after
 * a gap.
 */
static inline bool ps_request_continues(const struct ps_request *request,
					const struct pinstage_file *file, uint64_t offset,
					uint64_t gap)
{
	return request && request->file == file && offset >= request->offset + request->needed &&
	       offset - request->offset <= ps_max(request->length, request->needed + gap);
}

struct ps_request *ps_plan_request(struct ps_piece *piece, const struct ps_item *item, char *data,
				   uint64_t offset);

/* Returns the room in the slot for a table of so many copies, the last of which is this item's. */
uint64_t ps_plan_table_room(const struct ps_piece *piece, const struct ps_item *item,
			    unsigned int copies);

/* Adds the part of a run that lies in one packed block, if there is room, and returns its length.
 */
uint64_t ps_plan_block(struct ps_piece *piece, const struct ps_item *item, struct ps_run run,
		       uint64_t slot_bytes);

#endif
