/* SPDX-License-Identifier: MIT */
/* The choice of a route for each range of a transfer. */
#ifndef PS_STAGE_ROUTE_H
#define PS_STAGE_ROUTE_H

#include "stage/transfer.h"

/*
 * Gives a transfer its stretches, each with a route, and says how many lanes they are worth.
 * Available is the memory that the page cache may grow into.
 */
int ps_route_transfer(struct pinstage_transfer *transfer, uint64_t available);

/* Whether the choice depends on that figure, which is too dear to read for every small load. */
bool ps_route_needs_memory(const struct pinstage_transfer *transfer);

/* -ENOTSUP if the queue is strict and the transfer asked for the route that this file refuses. */
int ps_route_refused(const struct pinstage_transfer *transfer, const struct pinstage_file *file,
		     const char *why);

#endif
