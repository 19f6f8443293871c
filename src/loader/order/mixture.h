/* SPDX-License-Identifier: MIT */
/*
 * The order of a loader with several sources, in memory that does not grow with their records.
 * Saved states depend on every bit of this, so it must never change. pinstage-design(7) defines it.
 */
#ifndef PS_LOADER_ORDER_MIXTURE_H
#define PS_LOADER_ORDER_MIXTURE_H

#include <stdbool.h>
#include <stdint.h>

struct ps_mixture_source {
	uint64_t records;
	uint64_t share;	 /* its entries in an epoch */
	uint64_t before; /* the sum of the earlier sources' shares */
};

struct ps_mixture {
	uint64_t length; /* the sum of the shares */
	uint64_t seed;
	bool shuffled;
	uint32_t source_count;
	struct ps_mixture_source sources[];
};

/* Checks the shares. The caller sets the seed and each source's records, and frees the result. */
int ps_mixture_new(const uint64_t *shares, uint64_t source_count, struct ps_mixture **out);

/* Gives the source and the record at so many positions of an epoch, whose order repeats. */
void ps_mixture_list(const struct ps_mixture *mixture, uint64_t epoch, uint64_t first,
		     uint64_t count, uint32_t *sources, uint64_t *records);

#endif
