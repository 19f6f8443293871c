/* SPDX-License-Identifier: MIT */
#include "os/memory_budget.h"

#include "base/arith.h"
#include "base/object.h"
#include "os/limits.h"
#include "os/sysfs.h"

/*
 * This margin is left for page tables, the driver's records, threads, and the program's next steps.
 */
#define MARGIN (8 * PS_MIB)
#define MARGIN_SHARE 128

/*
 * The limits may or may not show the pages that other threads touch while they are read. If an
 * answer depends on that, they are read again, and a request that stays in doubt is refused.
 */
#define MAX_READINGS 8

struct room {
	uint64_t bytes;
	const char *limit;
};

struct limits {
	struct room overall, nodes;
	bool binds;
};

/*
 * The process's lock guards the claims. Both counts only grow, so that a claim can tell which
 * others ended while it read the limits.
 */
static struct {
	unsigned int generation;
	uint64_t claimed, unclaimed;
} claims;

static void lock_claims(void)
{
	if (ps_process_lock(&claims.generation))
		claims.unclaimed = claims.claimed;
}

static struct room subtract_margin(struct room room, uint64_t claimed)
{
	room.bytes -= ps_min(room.bytes, MARGIN + room.bytes / MARGIN_SHARE + claimed);
	return room;
}

static struct limits read_limits(struct ps_placement placement)
{
	unsigned int failures = ps_sysfs_failures();
	struct room machine = { ps_machine_memory_available(""),
				"of host memory available; ask for less" };
	struct room cgroup = { ps_cgroup_memory_available(""),
			       "that the cgroup's memory limit leaves; ask for less, or raise "
			       "memory.max and memory.high" };
	struct limits limits = {
		.overall = cgroup.bytes < machine.bytes ? cgroup : machine,
		.nodes = { ps_node_available(placement), "available on the NUMA nodes that it is "
							 "bound to; ask for less or allow others" },
		.binds = placement.policy == PINSTAGE_PLACEMENT_BIND,
	};

	if (ps_sysfs_failures() != failures)
		limits.overall =
			(struct room){ 0, "known to be free, as the memory limits could not be "
					  "read; close some files or raise ulimit -n" };
	return limits;
}

/* Claims may be for other nodes, and BIND, which cannot be killed for a full one, ignores them. */
static struct room tightest_room(struct limits limits, uint64_t claimed)
{
	struct room overall = subtract_margin(limits.overall, claimed);
	struct room nodes = subtract_margin(limits.nodes, limits.binds ? 0 : claimed);

	return nodes.bytes < overall.bytes ? nodes : overall;
}

static int check_room(struct room room, struct ps_placement placement, uint64_t bytes)
{
	if (bytes <= room.bytes)
		return 0;
	if (placement.policy == PINSTAGE_PLACEMENT_BIND)
		return ps_fail(ENOMEM, "%s on node %d is more than the %s %s", PS_SIZE(bytes),
			       placement.node, PS_SIZE(room.bytes), room.limit);
	return ps_fail(ENOMEM, "%s is more than the %s %s", PS_SIZE(bytes), PS_SIZE(room.bytes),
		       room.limit);
}

uint64_t ps_memory_budget(struct ps_placement placement)
{
	uint64_t claimed;

	lock_claims();
	claimed = claims.claimed - claims.unclaimed;
	ps_process_unlock();
	return tightest_room(read_limits(placement), claimed).bytes;
}

int ps_memory_budget_check(struct ps_placement placement, uint64_t bytes)
{
	return check_room(tightest_room(read_limits(placement), 0), placement, bytes);
}

/* Reading the limits takes a dozen files, so requests share a check while the margin covers them.
 */
int ps_memory_budget_check_amortised(uint64_t bytes)
{
	static _Atomic uint64_t unchecked;
	int err;

	if (bytes < MARGIN / 2 && atomic_fetch_add(&unchecked, bytes) + bytes < MARGIN / 2)
		return 0;
	err = ps_memory_budget_check(PS_ANYWHERE, bytes);
	if (!err)
		unchecked = 0;
	return err;
}

int ps_memory_budget_check_remaining(struct ps_placement placement, const _Atomic uint64_t *bytes)
{
	unsigned int readings = 0;
	struct room room;
	uint64_t before;

	do {
		before = *bytes;
		room = tightest_room(read_limits(placement), 0);
	} while (*bytes <= room.bytes && room.bytes < before && ++readings < MAX_READINGS);
	return check_room(room, placement, before);
}

int ps_memory_budget_claim(struct ps_placement placement, uint64_t bytes)
{
	unsigned int readings = 0;
	struct room least, most;
	int err;

	if (!bytes)
		return 0;
	lock_claims();
	do {
		uint64_t counted = claims.unclaimed;
		struct limits limits;

		ps_process_unlock();
		limits = read_limits(placement);
		lock_claims();
		least = tightest_room(limits, claims.claimed - counted);
		most = tightest_room(limits, claims.claimed - claims.unclaimed);
	} while (least.bytes < bytes && bytes <= most.bytes && ++readings < MAX_READINGS);
	err = check_room(least, placement, bytes);
	claims.claimed += err ? 0 : bytes;
	ps_process_unlock();
	return err;
}

void ps_memory_budget_unclaim(uint64_t bytes)
{
	if (!bytes)
		return;
	lock_claims();
	claims.unclaimed += bytes;
	ps_process_unlock();
}
