/* SPDX-License-Identifier: MIT */
/* This file takes groups and puts them back, and loads those that the forecast expects. */
#include "base/thread.h"
#include "tensor/offload/offload.h"

/* A group that comes back within so many takes is likely to be in the ring still. */
#define SHORT_ABSENCE 4

/* The residents are reviewed whenever so many times the size of all groups has been wanted. */
#define PASSES_PER_REVIEW 4

static bool find_place(const struct pinstage_offload *offload, struct ps_group *group)
{
	return group->resident ||
	       ps_offload_ring_find(&offload->ring, group->bytes, &group->offset);
}

/* The group has found its place. Either the stream is behind the fence, or the fence has passed. */
static int start_load(struct pinstage_offload *offload, struct ps_group *group,
		      struct pinstage_stream *after)
{
	int err;

	ps_offload_ring_place(&offload->ring, group);
	err = ps_group_load(group, &offload->route, after);
	if (err)
		ps_offload_ring_evict(&offload->ring, group);
	return err;
}

/* A layer may take its group once for the weight and again for the bias. */
static bool may_take_latest_again(const struct pinstage_offload *offload)
{
	uint64_t most = offload->latest->most_takes_in_a_row;

	return !most || offload->takes_in_a_row < most;
}

/*
 * Loads the expected groups in order, until one finds no room. A load that cannot start is left to
 * the take of its group, which reports why.
 */
static void prefetch(struct pinstage_offload *offload, struct pinstage_stream *after)
{
	uint64_t depth = ps_forecast_depth(&offload->forecast), round = ++offload->ring.round;

	if (may_take_latest_again(offload))
		offload->latest->wanted_in = round;
	for (uint64_t ahead = 0; ahead < depth; ahead++) {
		struct ps_group *group =
			&offload->groups[ps_forecast_peek(&offload->forecast, ahead)];

		group->wanted_in = round;
		if (group->placed)
			continue;
		if (!find_place(offload, group) ||
		    (!after && ps_offload_fence_wait(&offload->fence, 0)) ||
		    start_load(offload, group, after))
			return;
	}
}

/* The takes of one group in a row count as one, so a take that is repeated adds nothing. */
static void record_use(struct pinstage_offload *offload, struct ps_group *group)
{
	struct ps_group *latest = offload->latest;

	if (group == latest)
		return;
	if (latest)
		latest->most_takes_in_a_row =
			ps_max(latest->most_takes_in_a_row, offload->takes_in_a_row);
	if (!offload->holds && offload->used_bytes >= offload->all_bytes * PASSES_PER_REVIEW)
		ps_offload_review_residents(offload);
	offload->latest = group;
	offload->takes_in_a_row = 0;
	ps_forecast_record(&offload->forecast, (uint32_t)(group - offload->groups));
	if (!group->last_used || offload->forecast.count - group->last_used > SHORT_ABSENCE) {
		group->uses++;
		offload->used_bytes += (double)group->bytes;
	}
	group->last_used = offload->forecast.count;
}

/* Loads are served oldest first, so those that are under way would delay the one that is needed. */
static void abandon_prefetches(struct pinstage_offload *offload)
{
	struct ps_group *group, *next;

	TAILQ_FOREACH(group, &offload->ring.groups, link)
		pinstage_transfer_cancel(group->transfer);
	for (group = TAILQ_FIRST(&offload->ring.groups); group; group = next) {
		next = TAILQ_NEXT(group, link);
		if (group->transfer && pinstage_transfer_wait(group->transfer, PINSTAGE_FOREVER))
			ps_offload_ring_evict(&offload->ring, group);
	}
}

static int load_on_demand(struct pinstage_offload *offload, struct ps_group *group,
			  uint64_t deadline)
{
	int err;

	offload->ring.round++;
	if (!find_place(offload, group))
		return ps_fail(ENOBUFS,
			       "the groups that are held leave no room for %s in a ring of %s; put "
			       "one back, or enlarge the buffer",
			       PS_SIZE(group->bytes), PS_SIZE(offload->info.ring_bytes));
	err = ps_offload_fence_wait(&offload->fence, deadline);
	if (err)
		return err;
	abandon_prefetches(offload);
	offload->info.misses++;
	return start_load(offload, group, NULL);
}

static int await_load(struct pinstage_offload *offload, struct ps_group *group, uint64_t deadline)
{
	int64_t timeout = PINSTAGE_FOREVER;
	int err;

	if (deadline != PS_NEVER)
		timeout = (int64_t)(deadline - ps_min(deadline, ps_now()));
	err = pinstage_transfer_wait(group->transfer, timeout);
	if (err == -ETIMEDOUT)
		return ps_fail(ETIMEDOUT, "the group has not arrived; wait again");
	if (err) {
		ps_offload_ring_evict(&offload->ring, group);
		return err;
	}
	pinstage_transfer_release(group->transfer);
	group->transfer = NULL;
	if (group->host_copy)
		offload->info.from_host_bytes += group->payload_bytes;
	else
		offload->info.from_file_bytes += group->payload_bytes;
	return 0;
}

static void keep_in_host_memory(struct pinstage_offload *offload, struct ps_group *group)
{
	uint64_t room = offload->max_host_bytes - offload->info.host_bytes;

	if (room && !group->resident && !group->packing_tried)
		offload->info.host_bytes += ps_group_pack(group, &offload->route, room);
}

static int take_group(struct pinstage_offload *offload, struct ps_group *group, uint64_t deadline)
{
	int err = 0;

	record_use(offload, group);
	if (!group->placed)
		err = load_on_demand(offload, group, deadline);
	if (err)
		return err;
	group->holds++;
	prefetch(offload, NULL);
	if (group->transfer)
		err = await_load(offload, group, deadline);
	if (err) {
		group->holds--;
		return err;
	}
	keep_in_host_memory(offload, group);
	offload->holds++;
	offload->takes_in_a_row++;
	return 0;
}

int pinstage_offload_take(struct pinstage_offload *offload, uint64_t group, int64_t timeout_ns,
			  uint64_t *offset)
{
	uint64_t deadline = ps_deadline(timeout_ns);
	int err = offset ? ps_check(offload) : ps_fail_null("the out-pointer");

	if (!err)
		err = ps_check_index(group, offload->count, "group");
	if (err)
		return err;
	if (!ps_offload_take_turn(offload, deadline))
		return ps_fail(ETIMEDOUT, "another thread is waiting for its group; wait again");
	err = take_group(offload, &offload->groups[group], deadline);
	if (!err)
		*offset = offload->groups[group].offset;
	ps_offload_pass_turn(offload);
	return err;
}

static int put_group(struct pinstage_offload *offload, struct ps_group *group,
		     struct pinstage_stream *after)
{
	int err = 0;

	if (!group->holds)
		return ps_fail(EINVAL, "group %td is not held; put it back once for each take",
			       group - offload->groups);
	if (after)
		err = ps_offload_fence_extend(&offload->fence, after);
	if (err)
		return err;
	group->holds--;
	offload->holds--;
	prefetch(offload, after);
	return 0;
}

int pinstage_offload_put(struct pinstage_offload *offload, uint64_t group,
			 struct pinstage_stream *after)
{
	int err = ps_check(offload);

	if (!err)
		err = ps_check_index(group, offload->count, "group");
	if (!err && after)
		err = ps_stream_check(after, offload->fence.device);
	if (err)
		return err;
	ps_offload_take_turn(offload, PS_NEVER);
	err = put_group(offload, &offload->groups[group], after);
	ps_offload_pass_turn(offload);
	return err;
}
