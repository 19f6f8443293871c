/* SPDX-License-Identifier: MIT */
/* This file chooses the groups that stay in the buffer. It makes no system or driver call. */
#ifndef PS_TENSOR_OFFLOAD_RESIDENCY_H
#define PS_TENSOR_OFFLOAD_RESIDENCY_H

#include <stdbool.h>
#include <stdint.h>

struct ps_candidate {
	uint32_t group;
	bool resident;	/* This is the result. */
	uint64_t bytes; /* The size includes the padding up to the next group. */
	uint64_t uses;	/* The group was wanted so often lately. */
};

/*
 * Marks the residents, and leaves the candidates in the order of their groups. The rest of the
 * budget can hold any other candidate.
 */
void ps_residency_choose(struct ps_candidate *candidates, uint64_t count, uint64_t budget);

#endif
