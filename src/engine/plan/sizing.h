/* SPDX-License-Identifier: MIT */
/* How a queue divides its budget, and how much of a slot a lane fills. Pure, like the planner. */
#ifndef PS_ENGINE_PLAN_SIZING_H
#define PS_ENGINE_PLAN_SIZING_H

#include "base/arith.h"

#define PS_MAX_LANES 256
#define PS_MIN_BUDGET (64 * PS_KIB)

/* In each lane: one is read while the other is copied. A third gains nothing. */
#define PS_SLOTS 2

/* A lane takes about as long to start as to read this much. */
#define PS_WORK_PER_LANE (16 * PS_MIB)

struct ps_sizing {
	unsigned int lanes;
	uint64_t slot_bytes; /* a power of two */
};

/* As close to the fastest sizing for so many lanes as a budget of at least PS_MIN_BUDGET allows. */
struct ps_sizing ps_sizing_fit(unsigned int lanes, uint64_t budget);

static inline uint64_t ps_lane_bytes(const struct ps_sizing *sizing)
{
	return PS_SLOTS * sizing->slot_bytes;
}

/* What a lane's latest piece was made of. */
enum ps_piece_kind {
	PS_PIECE_LONG_READS,
	PS_PIECE_SHORT_READS,
	PS_PIECE_SHORT_COPIES, /* They come out of the mapping of an immutable file. */
};

/*
 * The size of a lane's next piece. Small pieces stay in the CPU's cache and are read faster; large
 * ones cross the link faster. Which matters more depends on the machine and on the state of the
 * page cache, so a lane leans toward whichever side has been holding it up.
 */
uint64_t ps_sizing_tune(const struct ps_sizing *sizing, uint64_t piece_bytes, bool waited_for_link,
			enum ps_piece_kind kind);

#endif
