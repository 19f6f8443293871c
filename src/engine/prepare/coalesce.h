/* SPDX-License-Identifier: MIT */
/* What a transfer of many small items needs, so that it costs about as much as its bytes. */
#ifndef PS_ENGINE_PREPARE_COALESCE_H
#define PS_ENGINE_PREPARE_COALESCE_H

#include "engine/run/transfer.h"

/* Room for so many items, to be freed. It is on huge pages if it is large. */
struct ps_item *ps_items_alloc(uint64_t count);

/*
 * Puts the items in the order of their files where that lets them share reads or writes, and
 * readies the kernel if they are then scattered. A save that is written in order is always
 * sorted. Whatever fails here costs time, or leaves a write for the filesystem to refuse.
 */
void ps_transfer_coalesce(struct pinstage_transfer *transfer);

/* False if each item is known to end, in its file, before the next one there starts. */
bool ps_transfer_may_overlap(const struct pinstage_transfer *transfer);

#endif
