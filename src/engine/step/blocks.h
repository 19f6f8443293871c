/* SPDX-License-Identifier: MIT */
/* The work on packed blocks that is not a copy: measuring them, and packing them on a lane. */
#ifndef PS_ENGINE_STEP_BLOCKS_H
#define PS_ENGINE_STEP_BLOCKS_H

#include "engine/plan/piece.h"
#include "engine/step/link.h"

/* Returns the entry for the copy of a block, without its two ends. */
struct ps_block_entry ps_block_entry_of(const struct ps_copy_op *op, bool loading);

/* Packs a piece's blocks into its slot on this thread. They lie in the memory of this device. */
int ps_step_pack(struct pinstage_device *device, const struct ps_piece *piece);

/* Does what ps_queue_measure() does, for extents that have been checked. */
int ps_link_measure(struct ps_link *link, struct ps_blocks *blocks,
		    const struct pinstage_extent *extents, uint64_t count);

#endif
