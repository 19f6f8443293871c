/* SPDX-License-Identifier: MIT */
/*
 * Some files may take only sequential writes, as those of object stores do. Saves to such a file
 * run one after another, in the order of their submission to any queue, and each writes one request
 * at a time, at ascending offsets. A save that starts further back is still tried, since many FUSE
 * filesystems take it.
 */
#ifndef PS_ENGINE_RUN_WRITE_ORDER_H
#define PS_ENGINE_RUN_WRITE_ORDER_H

#include "engine/run/transfer.h"

/* A turn is a save's place in the line of one file. */
struct ps_write_turn {
	TAILQ_ENTRY(ps_write_turn) link;
	const struct pinstage_transfer *transfer; /* This is NULL unless the save is in the line. */
};

/* Puts a save behind the earlier ones to its files. It must then leave, however it ends. */
int ps_write_order_join(struct pinstage_transfer *transfer);
void ps_write_order_leave(const struct pinstage_transfer *transfer);

/* Returns whether the save is the oldest in the line of each of its files. */
bool ps_write_order_is_first(const struct pinstage_transfer *transfer);

/* Brings the file up to where the piece starts. The piece has no gap, and is written next. */
int ps_write_order_prepare(struct pinstage_transfer *transfer, const struct ps_piece *piece);

/* Adds the likely cause to the error of a save that has written out of order. */
void ps_write_order_explain(const struct pinstage_transfer *transfer, struct ps_error *error);

#endif
