/* SPDX-License-Identifier: MIT */
#include "host/room.h"

#include "base/arith.h"
#include "base/object.h"
#include "host/limits.h"

/* Left for page tables, the driver's records, threads, and the program's next steps. */
#define MARGIN (8 * PS_MIB)
#define MARGIN_SHARE 128

struct room {
	uint64_t bytes;
	const char *limit;
};

/* Under the process's lock. Both only grow, so that a claim can tell what ended while it looked. */
static struct {
	unsigned int generation;
	uint64_t claimed, unclaimed;
} claims;

static void lock_claims(void)
{
	if (ps_process_lock(&claims.generation))
		claims.unclaimed = claims.claimed;
}

static struct room measure(struct ps_placement placement)
{
	const struct room limits[] = {
		{ ps_machine_memory_available(""), "of host memory available; ask for less" },
		{ ps_cgroup_memory_available(""),
		  "that the cgroup's memory limit leaves; ask for less or raise the limit" },
		{ ps_node_available(placement),
		  "available on the NUMA nodes that it is bound to; ask for less or allow others" },
	};
	struct room room = limits[0];

	for (size_t i = 1; i < PS_COUNT(limits); i++)
		if (limits[i].bytes < room.bytes)
			room = limits[i];
	room.bytes -= ps_min(room.bytes, MARGIN + room.bytes / MARGIN_SHARE);
	return room;
}

static int judge(struct room room, struct ps_placement placement, uint64_t bytes)
{
	if (bytes <= room.bytes)
		return 0;
	if (placement.policy == PINSTAGE_PLACEMENT_BIND)
		return ps_fail(ENOMEM, "%s on node %d is more than the %s %s", PS_SIZE(bytes),
			       placement.node, PS_SIZE(room.bytes), room.limit);
	return ps_fail(ENOMEM, "%s is more than the %s %s", PS_SIZE(bytes), PS_SIZE(room.bytes),
		       room.limit);
}

uint64_t ps_room(struct ps_placement placement)
{
	return measure(placement).bytes;
}

int ps_room_check(struct ps_placement placement, uint64_t bytes)
{
	return judge(measure(placement), placement, bytes);
}

int ps_room_claim(struct ps_placement placement, uint64_t bytes)
{
	uint64_t counted;
	struct room room;
	int err;

	if (!bytes)
		return 0;
	lock_claims();
	counted = claims.unclaimed;
	ps_process_unlock();

	room = measure(placement);

	lock_claims();
	room.bytes -= ps_min(room.bytes, claims.claimed - counted);
	err = judge(room, placement, bytes);
	claims.claimed += err ? 0 : bytes;
	ps_process_unlock();
	return err;
}

void ps_room_unclaim(uint64_t bytes)
{
	lock_claims();
	claims.unclaimed += bytes;
	ps_process_unlock();
}
