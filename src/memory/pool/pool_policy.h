/* SPDX-License-Identifier: MIT */
/*
 * The policy says how much a pool may hold beyond what is in use, and when it may cut up a region
 * that was made for a larger block. pinstage-design(7) has the reasons. The policy makes no system
 * call, and the pool's lock guards it.
 */
#ifndef PS_MEMORY_POOL_POOL_POLICY_H
#define PS_MEMORY_POOL_POOL_POLICY_H

#include "base/arith.h"

#define PS_POOL_POLICY_MISSES 32

/* This is what a pool has seen since it was made or trimmed. It starts as zeros. */
struct ps_pool_policy {
	uint64_t peak_bytes; /* This is the most that was in use at once. */
	/* This is the most that the caller had out when it asked for more. */
	uint64_t company_bytes;
	uint64_t missed_bytes;
	uint64_t misses; /* Misses are counted from when they were last found to be regular. */
	uint64_t sizes[PS_POOL_POLICY_MISSES]; /* These are the sizes of the latest misses. */
	bool steady; /* Releasing regions would only make the pool pin similar ones again. */
};

/*
 * The slack is just under a tenth of the peak, which leaves room for the rounding of sizes to
 * pages.
 */
static inline uint64_t ps_pool_policy_slack(uint64_t peak_bytes)
{
	return ps_max(peak_bytes / 11, 16 * PS_MIB);
}

/* The used bytes include the new block. Its company is the caller's other blocks. */
static inline void ps_pool_policy_note_use(struct ps_pool_policy *policy, uint64_t used,
					   uint64_t company)
{
	policy->peak_bytes = ps_max(policy->peak_bytes, used);
	policy->company_bytes = ps_max(policy->company_bytes, company);
}

void ps_pool_policy_note_miss(struct ps_pool_policy *policy, uint64_t bytes);

/*
 * Returns whether the caller has never had much else out when it asked for a block, this time
 * included.
 */
static inline bool ps_pool_policy_alone(const struct ps_pool_policy *policy, uint64_t company)
{
	return ps_max(policy->company_bytes, company) <= ps_pool_policy_slack(policy->peak_bytes);
}

#endif
