/* SPDX-License-Identifier: MIT */
/* An offload has no thread: takes and puts submit the loads, and the engine does the waiting. */
#ifndef PS_TENSOR_OFFLOAD_OFFLOAD_H
#define PS_TENSOR_OFFLOAD_OFFLOAD_H

#include "tensor/offload/fence.h"
#include "tensor/offload/forecast.h"
#include "tensor/offload/residency.h"
#include "tensor/offload/ring.h"

struct pinstage_offload {
	struct ps_object object;
	struct ps_group_route route;
	uint64_t max_host_bytes;
	uint64_t count;
	double all_bytes; /* This is the sum of the groups' sizes. */
	struct ps_arena arena;

	/* The lock guards only the turn, which a take keeps while it waits. It is taken alone. */
	pthread_mutex_t lock;
	pthread_cond_t turn_passed;
	bool turn_taken;

	/* The rest belongs to the caller who has the turn. */
	struct ps_group *groups;
	struct ps_candidate *candidates; /* There is one for each group. */
	struct ps_offload_ring ring;
	struct ps_offload_fence fence;
	struct ps_forecast forecast;
	struct ps_group *latest; /* This group was wanted last. It is NULL at first. */
	uint64_t takes_in_a_row; /* The latest group was taken so often since another was. */
	uint64_t holds;		 /* This is the sum of the groups' holds. */
	double used_bytes;	 /* So much was wanted since the residents were reviewed. */
	struct pinstage_offload_info info;
};

/* Returns false if another caller still has the turn at the deadline. */
bool ps_offload_take_turn(struct pinstage_offload *offload, uint64_t deadline);
void ps_offload_pass_turn(struct pinstage_offload *offload);

/* Chooses the residents anew if the groups' uses show a clear gain. No group may be held. */
void ps_offload_review_residents(struct pinstage_offload *offload);

#endif
