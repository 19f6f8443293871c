/* SPDX-License-Identifier: MIT */
#include "engine/plan/sizing.h"

/* Copies of this size fill the link. Larger slots are slower, and cost more CPU. */
#define FULL_SLOT (4 * PS_MIB)

/* Below this a copy is mostly overhead, and fewer lanes do better than smaller slots. */
#define SMALL_SLOT (512 * PS_KIB)

static const uint64_t smallest_piece[] = {
	/* A piece costs some 25 microseconds of calls, which below this outweighs the cache. */
	[PS_PIECE_LONG_READS] = 3 * PS_MIB / 2,
	/* These are mostly batches, whose consumer waits behind the lanes for the driver's lock. */
	[PS_PIECE_SHORT_READS] = 2 * PS_MIB,
	/* Copies out of a mapping gain most from the cache. */
	[PS_PIECE_SHORT_COPIES] = 512 * PS_KIB,
};

#define TUNING_STEP (128 * PS_KIB)

struct ps_sizing ps_sizing_fit(unsigned int lanes, uint64_t budget)
{
	struct ps_sizing sizing = { lanes, FULL_SLOT };

	while (sizing.lanes * ps_lane_bytes(&sizing) > budget) {
		if (sizing.slot_bytes > SMALL_SLOT || sizing.lanes == 1)
			sizing.slot_bytes /= 2;
		else
			sizing.lanes--;
	}
	return sizing;
}

/* Two steps up for one down: it settles where a third of the pieces find the link still busy. */
uint64_t ps_sizing_tune(const struct ps_sizing *sizing, uint64_t piece_bytes, bool waited_for_link,
			enum ps_piece_kind kind)
{
	if (waited_for_link)
		piece_bytes += 2 * TUNING_STEP;
	else
		piece_bytes -= ps_min(piece_bytes, TUNING_STEP);
	return ps_clamp(piece_bytes, smallest_piece[kind], sizing->slot_bytes);
}
