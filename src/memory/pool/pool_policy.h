/* SPDX-License-Identifier: MIT */
/*
 * How much a pool may hold beyond what is in use, and when it may cut up a region that was made for
 * a larger block. pinstage-design(7) has the reasons. Pure, and guarded by the pool.
 */
#ifndef PS_MEMORY_POOL_POOL_POLICY_H
#define PS_MEMORY_POOL_POOL_POLICY_H

#include "base/arith.h"

#define PS_POOL_POLICY_MISSES 32

/* What a pool has seen since it was made or trimmed. It starts as zeros. */
struct ps_pool_policy {
	uint64_t peak_bytes;	/* in use */
	uint64_t company_bytes; /* the most that the caller had out when it asked for more */
	uint64_t missed_bytes;
	uint64_t misses;		       /* since it last found them regular */
	uint64_t sizes[PS_POOL_POLICY_MISSES]; /* of the latest misses */
	bool steady; /* releasing regions would only have it pin their like again */
};

/* Just under a tenth, which leaves room for the rounding of sizes to pages. */
static inline uint64_t ps_pool_policy_slack(uint64_t peak_bytes)
{
	return ps_max(peak_bytes / 11, 16 * PS_MIB);
}

/* Used counts this block, and company is the caller's other blocks. */
static inline void ps_pool_policy_note_use(struct ps_pool_policy *policy, uint64_t used,
					   uint64_t company)
{
	policy->peak_bytes = ps_max(policy->peak_bytes, used);
	policy->company_bytes = ps_max(policy->company_bytes, company);
}

void ps_pool_policy_note_miss(struct ps_pool_policy *policy, uint64_t bytes);

/* No block has had sizeable company, counting that of the one now asked for. */
static inline bool ps_pool_policy_alone(const struct ps_pool_policy *policy, uint64_t company)
{
	return ps_max(policy->company_bytes, company) <= ps_pool_policy_slack(policy->peak_bytes);
}

#endif
