/* SPDX-License-Identifier: MIT */
#include "memory/pool/pool_policy.h"

/* Sizes within this factor of each other can stand in for one another. */
#define NARROW 3

/* So many misses do not repeat earlier ones by chance. */
#define PROOF 12

/* The latest is number 0. */
static uint64_t miss(const struct ps_thrift *thrift, uint64_t number)
{
	return thrift->sizes[(thrift->misses - 1 - number) % PS_THRIFT_MISSES];
}

static bool periodic(const struct ps_thrift *thrift)
{
	uint64_t known = ps_min(thrift->misses, PS_THRIFT_MISSES);

	for (uint64_t period = 1; period + PROOF <= known; period++) {
		uint64_t same = 0;

		while (same < PROOF && miss(thrift, same) == miss(thrift, same + period))
			same++;
		if (same == PROOF)
			return true;
	}
	return false;
}

static bool narrow(const struct ps_thrift *thrift)
{
	uint64_t least = UINT64_MAX, most = 0;

	if (thrift->misses < PS_THRIFT_MISSES)
		return false;
	for (uint64_t i = 0; i < PS_THRIFT_MISSES; i++) {
		least = ps_min(least, thrift->sizes[i]);
		most = ps_max(most, thrift->sizes[i]);
	}
	return most <= NARROW * least;
}

/* A pool that is only growing misses too, but pins no more than its peak. */
void ps_thrift_note_miss(struct ps_thrift *thrift, uint64_t bytes)
{
	thrift->sizes[thrift->misses++ % PS_THRIFT_MISSES] = bytes;
	thrift->missed_bytes += bytes;
	if (thrift->missed_bytes >= 2 * thrift->peak_bytes &&
	    (periodic(thrift) || narrow(thrift))) {
		thrift->steady = true;
		thrift->misses = 0;
	} else if (thrift->misses >= PS_THRIFT_MISSES) {
		thrift->steady = false;
	}
}
