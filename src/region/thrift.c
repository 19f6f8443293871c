/* SPDX-License-Identifier: MIT */
#include "region/thrift.h"

/* Sizes within this factor of each other can stand in for one another. */
#define NARROW 3

/* A third of all that it lends has to be pinned anew, and that has come to twice its peak. */
static bool thrashing(const struct ps_thrift *thrift)
{
	return thrift->missed_bytes >= thrift->lent_bytes / 3 &&
	       thrift->missed_bytes >= 2 * thrift->peak_bytes;
}

/* The latest misses are of much the same size, or of sizes that come again and again. */
static bool regular(const struct ps_thrift *thrift)
{
	uint64_t count = ps_min(thrift->misses, PS_THRIFT_MISSES);
	uint64_t least = UINT64_MAX, most = 0, repeats = 0;

	for (uint64_t i = 0; i < count; i++) {
		uint64_t first = 0;

		while (thrift->sizes[first] != thrift->sizes[i])
			first++;
		repeats += first < i;
		least = ps_min(least, thrift->sizes[i]);
		most = ps_max(most, thrift->sizes[i]);
	}
	return repeats >= ps_max(count / 2, 2) ||
	       (count == PS_THRIFT_MISSES && most <= NARROW * least);
}

void ps_thrift_note_miss(struct ps_thrift *thrift, uint64_t bytes)
{
	thrift->sizes[thrift->misses++ % PS_THRIFT_MISSES] = bytes;
	thrift->missed_bytes += bytes;
	thrift->steady = (thrift->steady || thrashing(thrift)) && regular(thrift);
}
