/* SPDX-License-Identifier: MIT */
/* How a save lies in its files. */
#ifndef PS_ENGINE_PREPARE_SAVE_LAYOUT_H
#define PS_ENGINE_PREPARE_SAVE_LAYOUT_H

#include "engine/run/transfer.h"

/* Buffered writes to a file go one at a time, and reach the disk only after the last of them. */
bool ps_writes_suit_direct(const struct pinstage_transfer *transfer);

/* Allocates what is about to be written directly to an atomic file. */
void ps_writes_reserve(const struct pinstage_transfer *transfer);

#endif
