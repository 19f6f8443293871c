/* SPDX-License-Identifier: MIT */
/* These functions look at how a save lies in its files. */
#ifndef PS_ENGINE_PREPARE_SAVE_LAYOUT_H
#define PS_ENGINE_PREPARE_SAVE_LAYOUT_H

#include "engine/prepare/items.h"

/* Buffered writes to a file go one at a time, and reach the disk only after the last of them. */
bool ps_save_suits_direct(const struct ps_job *job);

/* Allocates what is about to be written directly to an atomic file. */
void ps_save_reserve_space(const struct ps_job *job);

#endif
