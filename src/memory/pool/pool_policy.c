/* SPDX-License-Identifier: MIT */
#include "memory/pool/pool_policy.h"

/* Sizes within this factor of each other can stand in for one another. */
#define NARROW 3

/* So many misses do not repeat earlier ones by chance. */
#define PROOF 12

/* Returns the size of a missed request. The latest miss is number 0. */
static uint64_t missed_size(const struct ps_pool_policy *policy, uint64_t number)
{
	return policy->sizes[(policy->misses - 1 - number) % PS_POOL_POLICY_MISSES];
}

static bool is_periodic(const struct ps_pool_policy *policy)
{
	uint64_t known = ps_min(policy->misses, PS_POOL_POLICY_MISSES);

	for (uint64_t period = 1; period + PROOF <= known; period++) {
		uint64_t same = 0;

		while (same < PROOF &&
		       missed_size(policy, same) == missed_size(policy, same + period))
			same++;
		if (same == PROOF)
			return true;
	}
	return false;
}

static bool is_narrow(const struct ps_pool_policy *policy)
{
	uint64_t least = UINT64_MAX, most = 0;

	if (policy->misses < PS_POOL_POLICY_MISSES)
		return false;
	for (uint64_t i = 0; i < PS_POOL_POLICY_MISSES; i++) {
		least = ps_min(least, policy->sizes[i]);
		most = ps_max(most, policy->sizes[i]);
	}
	return most <= NARROW * least;
}

/* A pool that is only growing misses too, but pins no more than its peak. */
void ps_pool_policy_note_miss(struct ps_pool_policy *policy, uint64_t bytes)
{
	policy->sizes[policy->misses++ % PS_POOL_POLICY_MISSES] = bytes;
	policy->missed_bytes += bytes;
	if (policy->missed_bytes >= 2 * policy->peak_bytes &&
	    (is_periodic(policy) || is_narrow(policy))) {
		policy->steady = true;
		policy->misses = 0;
	} else if (policy->misses >= PS_POOL_POLICY_MISSES) {
		policy->steady = false;
	}
}
