/* SPDX-License-Identifier: MIT */
/* The one route policy, for single transfers and for loads that repeat. */
#ifndef PS_ENGINE_PREPARE_ROUTE_H
#define PS_ENGINE_PREPARE_ROUTE_H

#include "engine/prepare/items.h"

/* What is known of the reads that a route is to be chosen for. */
struct ps_access {
	uint64_t bytes;	      /* that the page cache would come to hold */
	uint64_t available;   /* the memory that it may grow into */
	uint64_t range_bytes; /* of a usual range, if they come in no order; else 0 */
	bool repeats;	      /* the same bytes will be read again, so a part in the cache helps */
};

/* Whether the page cache would miss more often than not, and only cost time. */
bool ps_route_outgrows_cache(const struct ps_access *access);

/* Resolves the automatic route. AUTO is direct where a long range is cold, and else buffered. */
enum pinstage_route ps_route_choose(const struct ps_queue_traits *queue,
				    const struct ps_access *access);

/* Whether a device can gather records out of files that stay mapped. */
bool ps_route_can_pin(const struct pinstage_device *device, bool immutable);

/* Gives an item its alignment, and says whether the queue can take it on the direct route. */
bool ps_route_open_direct(const struct ps_queue_traits *queue, struct ps_item *item);

/*
 * Notes that a file is denied the route that was wanted, and goes buffered. -ENOTSUP if the queue
 * is strict and that route was asked for by name.
 */
int ps_route_fall_back(const struct ps_queue_traits *queue, enum pinstage_route wanted,
		       const char *file, const char *why, uint64_t *fallbacks);

/* Whether a job's route depends on the available memory, which is too dear to read for each. */
bool ps_route_needs_memory(const struct ps_job *job);

/* Gives each item of a job of extents its route. */
int ps_route_job(struct ps_job *job, uint64_t available);

#endif
