/* SPDX-License-Identifier: MIT */
/*
 * The ring is the part of the buffer that streamed groups share. Each new group follows the one
 * before, and passes over any that must stay.
 */
#ifndef PS_TENSOR_OFFLOAD_RING_H
#define PS_TENSOR_OFFLOAD_RING_H

#include "tensor/offload/group.h"

struct ps_offload_ring {
	uint64_t start, end;
	uint64_t alignment;
	uint64_t head;		       /* The search for the next place starts here. */
	uint64_t round;		       /* Groups that are wanted in this round must stay. */
	TAILQ_HEAD(, ps_group) groups; /* The groups are in the order of their offsets. */
};

/* Gives an offset at which only groups lie that are neither held nor wanted, if there is one. */
bool ps_offload_ring_find(const struct ps_offload_ring *ring, uint64_t bytes, uint64_t *offset);

/* Evicts the groups that are in the way of this one, which has its offset. */
void ps_offload_ring_place(struct ps_offload_ring *ring, struct ps_group *group);

/* Takes any group out of the buffer, also a resident one. Its load has ended on return. */
void ps_offload_ring_evict(struct ps_offload_ring *ring, struct ps_group *group);

#endif
