/* SPDX-License-Identifier: MIT */
/*
 * Random patches give a cache nothing to learn from, but a loader knows which it will draw. A
 * lookahead notes the chunks of the patches to come, so that the cache spends its budget on chunks
 * that are needed again soon. It is only advice: whatever it says, the bytes are the same.
 */
#ifndef PS_LOADER_PATCHES_LOOKAHEAD_H
#define PS_LOADER_PATCHES_LOOKAHEAD_H

#include "loader/order/order.h"
#include "loader/patches/patches.h"

struct ps_lookahead;

/* Gives NULL for patches without chunks. The patches must outlive the lookahead. */
int ps_lookahead_new(const struct pinstage_patches *patches, struct ps_lookahead **lookahead);
void ps_lookahead_free(struct ps_lookahead *lookahead);

/* Tells two lookaheads of one loader, either of which may be NULL, that they share the cache. */
void ps_lookahead_share(struct ps_lookahead *a, struct ps_lookahead *b);

/* Returns the time of an entry of the order, which counts on through the epochs and may wrap. */
static inline uint64_t ps_lookahead_time(const struct ps_order *order, struct ps_cursor cursor)
{
	return cursor.epoch * order->length + cursor.position;
}

/* Looks further ahead of a batch that ends at the cursor. The order is not that of a mix. */
void ps_lookahead_advance(struct ps_lookahead *lookahead, const struct ps_order *order,
			  struct ps_cursor end);

/* Returns whether the cache should keep the chunk of a box that is loaded at this time. */
bool ps_lookahead_keeps(const struct ps_lookahead *lookahead, const struct ps_patch_array *array,
			const struct ps_box *box, uint64_t time);

#endif
