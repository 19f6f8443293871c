/* SPDX-License-Identifier: MIT */
/*
 * Every byte of the ring is one that is not resident, and so is loaded in each pass. The ring must
 * hold several of the largest streamed groups, so outsize groups become resident first. What is
 * left goes to the groups that are used most, and is spread evenly among equals, so that the link
 * never waits for a long run of residents.
 */
#include "tensor/offload/residency.h"

#include "base/arith.h"

#include <stdlib.h>

/* One group is in use, one is lost to fragmentation, and the others keep the link busy. */
#define RING_GROUPS 5

/* However small its groups are, a ring has to cover pauses of the caller's of some milliseconds. */
#define AMPLE_RING (512 * PS_MIB)
#define RING_SHARE 8

static int compare_largest_used_first(const void *left, const void *right)
{
	const struct ps_candidate *one = left, *other = right;

	if (!one->uses != !other->uses)
		return one->uses ? -1 : 1;
	if (one->bytes != other->bytes)
		return ps_compare(other->bytes, one->bytes);
	return ps_compare(one->group, other->group);
}

static int compare_groups(const void *left, const void *right)
{
	const struct ps_candidate *one = left, *other = right;

	return ps_compare(one->group, other->group);
}

/* A split makes some of the largest groups resident, and sets a ring aside for the others. */
struct split {
	uint64_t outsize_count;
	uint64_t ring_bytes;
	uint64_t spare_bytes; /* This much is left for further residents. */
	double depth;	      /* The ring has this part of the size that it should have. */
};

/* Returns a depth of 0 if the ring cannot hold every group that is not resident. */
static struct split size_ring(uint64_t budget, uint64_t left, uint64_t largest_used,
			      uint64_t largest_unused)
{
	uint64_t wanted =
		ps_max(largest_used * RING_GROUPS, ps_min(budget / RING_SHARE, AMPLE_RING));
	struct split split = { .ring_bytes = ps_min(ps_max(wanted, largest_unused), left) };

	split.spare_bytes = left - split.ring_bytes;
	if (left >= ps_max(largest_used, largest_unused))
		split.depth = left >= wanted ? 1 : (double)left / (double)wanted;
	return split;
}

/* The candidates have the used ones first, and the largest first among both kinds. */
static struct split choose_split(const struct ps_candidate *sorted, uint64_t count, uint64_t budget)
{
	struct split best = { .ring_bytes = budget };
	uint64_t used = 0, left = budget, largest_unused;

	while (used < count && sorted[used].uses)
		used++;
	largest_unused = used < count ? sorted[used].bytes : 0;
	for (uint64_t i = 0; i <= used; i++) {
		uint64_t largest = i < used ? sorted[i].bytes : 0;
		struct split split = size_ring(budget, left, largest, largest_unused);

		split.outsize_count = i;
		if (split.depth > best.depth ||
		    (split.depth == 1 && split.ring_bytes < best.ring_bytes))
			best = split;
		if (largest > left)
			break;
		left -= largest;
	}
	return best;
}

static bool is_eligible(const struct ps_candidate *candidate, uint64_t least_uses)
{
	return !candidate->resident && candidate->uses >= least_uses;
}

/* Makes evenly spaced candidates resident, among those used so often. Returns the room left. */
static uint64_t spread_residents(struct ps_candidate *candidates, uint64_t count,
				 uint64_t least_uses, uint64_t room)
{
	double share = (double)room, eligible_bytes = 0, credit = 0;

	for (uint64_t i = 0; i < count; i++)
		if (is_eligible(&candidates[i], least_uses))
			eligible_bytes += (double)candidates[i].bytes;
	share = share < eligible_bytes ? share / eligible_bytes : 1;
	for (uint64_t i = 0; i < count; i++) {
		struct ps_candidate *candidate = &candidates[i];

		if (!is_eligible(candidate, least_uses))
			continue;
		credit += share * (double)candidate->bytes;
		if (credit >= 0 && candidate->bytes <= room) {
			candidate->resident = true;
			credit -= (double)candidate->bytes;
			room -= candidate->bytes;
		}
	}
	return room;
}

void ps_residency_choose(struct ps_candidate *candidates, uint64_t count, uint64_t budget)
{
	uint64_t total = 0, most_uses = 0, room;
	struct split split;

	for (uint64_t i = 0; i < count; i++) {
		total = ps_min(total + candidates[i].bytes, budget + 1);
		most_uses = ps_max(most_uses, candidates[i].uses);
	}
	qsort(candidates, count, sizeof(*candidates), compare_largest_used_first);
	split = choose_split(candidates, count, budget);
	for (uint64_t i = 0; i < count; i++)
		candidates[i].resident = total <= budget || i < split.outsize_count;
	qsort(candidates, count, sizeof(*candidates), compare_groups);

	/* Counts that differ by little are equal, since counting stops in the middle of a pass. */
	room = split.spare_bytes;
	for (uint64_t uses = most_uses; uses; uses = uses * 2 / 3)
		room = spread_residents(candidates, count, ps_max(uses * 2 / 3, 1), room);
}
