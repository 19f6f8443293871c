/* SPDX-License-Identifier: MIT */
/* The making of a piece's copies: a copy for each, or one for all and a kernel. */
#ifndef PS_ENGINE_STEP_DEVICE_COPY_H
#define PS_ENGINE_STEP_DEVICE_COPY_H

#include "engine/run/transfer.h"

/* Converts the piece's bytes where they are in its slot, and makes any host copy of them. */
void ps_convert_piece(struct ps_piece *piece);

/*
 * Queues the copies of a piece that has some and marks the event behind them; or, on a device
 * without streams, makes them. It says which stream it used, also after a failure.
 */
int ps_device_copy(const struct pinstage_transfer *transfer, struct ps_piece *piece, void **stream,
		   void **event);

#endif
