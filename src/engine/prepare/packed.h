/* SPDX-License-Identifier: MIT */
/* An item whose file is the view of a packed one can move the stored blocks, past the view. */
#ifndef PS_ENGINE_PREPARE_PACKED_H
#define PS_ENGINE_PREPARE_PACKED_H

#include "engine/prepare/items.h"

/*
 * Gives a checked item the codec and the decoder of its view's blocks: a load if a kernel can
 * unpack it, and a save always. A saved item becomes the stored range of its whole blocks.
 */
void ps_item_take_blocks(struct ps_job *job, struct ps_item *item);

#endif
