/* SPDX-License-Identifier: MIT */
#include "tensor/offload/ring.h"

static bool find_from(const struct ps_offload_ring *ring, uint64_t start, uint64_t bytes,
		      uint64_t *offset)
{
	const struct ps_group *group;

	TAILQ_FOREACH(group, &ring->groups, link) {
		uint64_t end = ps_round_up(group->offset + group->bytes, ring->alignment);

		if (group->offset >= start + bytes)
			break;
		if (end > start && (group->holds || group->wanted_in == ring->round))
			start = end;
	}
	*offset = start;
	return ps_range_within(start, bytes, ring->end);
}

bool ps_offload_ring_find(const struct ps_offload_ring *ring, uint64_t bytes, uint64_t *offset)
{
	return find_from(ring, ring->head, bytes, offset) ||
	       find_from(ring, ring->start, bytes, offset);
}

void ps_offload_ring_place(struct ps_offload_ring *ring, struct ps_group *group)
{
	struct ps_group *other = TAILQ_FIRST(&ring->groups), *next;
	uint64_t end = group->offset + group->bytes;

	group->placed = true;
	if (group->resident)
		return;
	for (; other && other->offset < end; other = next) {
		next = TAILQ_NEXT(other, link);
		if (other->offset + other->bytes > group->offset)
			ps_offload_ring_evict(ring, other);
	}
	if (other)
		TAILQ_INSERT_BEFORE(other, group, link);
	else
		TAILQ_INSERT_TAIL(&ring->groups, group, link);
	ring->head = ps_round_up(end, ring->alignment);
}

void ps_offload_ring_evict(struct ps_offload_ring *ring, struct ps_group *group)
{
	pinstage_transfer_release(group->transfer);
	group->transfer = NULL;
	if (group->placed && !group->resident)
		TAILQ_REMOVE(&ring->groups, group, link);
	group->placed = false;
}
