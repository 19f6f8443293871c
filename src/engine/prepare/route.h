/* SPDX-License-Identifier: MIT */
/* The choice of a route for each range of a transfer. */
#ifndef PS_ENGINE_PREPARE_ROUTE_H
#define PS_ENGINE_PREPARE_ROUTE_H

#include "engine/run/transfer.h"

/*
 * Gives a transfer its segments, each with a route, and says how many lanes they are worth.
 * Available is the memory that the page cache may grow into.
 */
int ps_route_transfer(struct pinstage_transfer *transfer, uint64_t available);

/* The second half of that, for items that have their routes. */
int ps_route_segments(struct pinstage_transfer *transfer);

/* What so many bytes in so many ranges cost, as if in bytes read. */
uint64_t ps_route_work(uint64_t bytes, uint64_t ranges, bool pinned);

/* Gives an item its alignment, and says whether the queue can take it on the direct route. */
bool ps_route_open_direct(const struct pinstage_queue *queue, struct ps_item *item);

/* Whether the choice depends on that figure, which is too dear to read for every small load. */
bool ps_route_needs_memory(const struct pinstage_transfer *transfer);

/* Of a caller's number. */
int ps_route_check(uint32_t route);

/* The flag that tells a caller who asked for this route that it was not taken, or 0. */
uint64_t ps_route_fallback(enum pinstage_route route);

/* -ENOTSUP if the queue is strict and this file refuses a route that was asked for by name. */
int ps_route_refused(const struct pinstage_queue *queue, enum pinstage_route route,
		     const char *file, const char *why);

#endif
