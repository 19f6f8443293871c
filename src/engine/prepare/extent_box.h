/* SPDX-License-Identifier: MIT */
/* This step turns the numbers of a caller's extent into an item's box. */
#ifndef PS_ENGINE_PREPARE_EXTENT_BOX_H
#define PS_ENGINE_PREPARE_EXTENT_BOX_H

#include "engine/plan/item.h"

/* Checks the extent against the item's file, buffer and codec, and fills in the item's box. */
int ps_item_take_box(struct ps_item *item, const struct pinstage_extent *extent);

#endif
