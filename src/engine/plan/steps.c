/* SPDX-License-Identifier: MIT */
/* This file lists the steps that each kind of piece takes through its slot. */
#include "engine/plan/piece.h"

#define STEPS(...) ((const enum ps_step[]){ __VA_ARGS__, PS_STEP_END })

static const enum ps_step *const loaded = STEPS(PS_STEP_READ, PS_STEP_CHECK_VERSIONS,
						PS_STEP_DECODE, PS_STEP_COPY, PS_STEP_CHECK_STATUS);
static const enum ps_step *const mapped = STEPS(PS_STEP_MAP, PS_STEP_COPY, PS_STEP_CHECK_VERSIONS);
static const enum ps_step *const pinned = STEPS(PS_STEP_COPY, PS_STEP_CHECK_VERSIONS);
static const enum ps_step *const held = STEPS(PS_STEP_COPY, PS_STEP_CHECK_STATUS);
static const enum ps_step *const saved[] = {
	[PS_PHASE_WHOLE] = STEPS(PS_STEP_COPY, PS_STEP_CHECK_STATUS, PS_STEP_ENCODE,
				 PS_STEP_RELEASE_SOURCE, PS_STEP_FILL_GAP, PS_STEP_WRITE),
	[PS_PHASE_TO_BUFFER] =
		STEPS(PS_STEP_COPY, PS_STEP_CHECK_STATUS, PS_STEP_ENCODE, PS_STEP_RELEASE_SOURCE),
	[PS_PHASE_FROM_BUFFER] = STEPS(PS_STEP_FILL_GAP, PS_STEP_WRITE),
};
static const enum ps_step *const packed_on_lane[] = {
	[PS_PHASE_WHOLE] =
		STEPS(PS_STEP_PACK, PS_STEP_RELEASE_SOURCE, PS_STEP_FILL_GAP, PS_STEP_WRITE),
	[PS_PHASE_TO_BUFFER] = STEPS(PS_STEP_PACK, PS_STEP_RELEASE_SOURCE),
	[PS_PHASE_FROM_BUFFER] = STEPS(PS_STEP_FILL_GAP, PS_STEP_WRITE),
};

const enum ps_step *ps_plan_steps(const struct ps_piece *piece, enum ps_save_phase phase)
{
	const struct ps_item *item = piece->source.item;

	if (item->saved)
		return ps_item_packs_on_lane(item) ? packed_on_lane[phase] : saved[phase];
	if (item->pin)
		return pinned;
	if (ps_item_skips_slot(item))
		return held;
	return piece->source.route == PINSTAGE_ROUTE_MAPPED ? mapped : loaded;
}
