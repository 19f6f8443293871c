/* SPDX-License-Identifier: MIT */
#ifndef PS_ENGINE_RUN_SMALL_LOAD_H
#define PS_ENGINE_RUN_SMALL_LOAD_H

#include "engine/run/transfer.h"

/*
 * Does a small load from the page cache into host memory on the caller's thread, since waking a
 * lane costs several times as much. It never waits for a disk. Either every byte is counted as
 * delivered, or none is and the lanes do the load, which also reports any error.
 */
void ps_small_load_try(struct pinstage_transfer *transfer);

#endif
