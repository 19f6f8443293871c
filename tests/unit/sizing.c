/* SPDX-License-Identifier: MIT */
#include "engine/plan/sizing.h"

#include <criterion/criterion.h>

Test(sizing, every_budget_is_kept_and_leaves_a_lane_with_slots_of_whole_pages)
{
	for (unsigned int lanes = 1; lanes <= PS_MAX_LANES; lanes += 5) {
		for (uint64_t budget = PS_MIN_BUDGET; budget < 4 * PS_GIB; budget += budget / 3) {
			struct ps_sizing sizing = ps_sizing_fit(lanes, budget);

			cr_assert(sizing.lanes >= 1 && sizing.lanes <= lanes);
			cr_assert_leq(sizing.lanes * sizing.slot_bytes * 2, budget);
			cr_assert(sizing.slot_bytes && sizing.slot_bytes % 4096 == 0);
		}
	}
}

Test(sizing, a_modest_budget_shrinks_slots_before_it_drops_lanes)
{
	cr_assert_eq(ps_sizing_fit(16, 16 * PS_MIB).lanes, 16);
	cr_assert_eq(ps_sizing_fit(16, 8 * PS_MIB).lanes, 8);
}

Test(sizing, pieces_grow_to_the_slot_while_the_link_is_the_limit_and_shrink_while_it_is_not)
{
	struct ps_sizing sizing = ps_sizing_fit(16, 256 * PS_MIB);
	uint64_t bytes = sizing.slot_bytes / 2;

	for (int i = 0; i < 100; i++)
		bytes = ps_sizing_tune(&sizing, bytes, true, PS_PIECE_LONG_READS);
	cr_assert_eq(bytes, sizing.slot_bytes);
	for (int i = 0; i < 100; i++)
		bytes = ps_sizing_tune(&sizing, bytes, false, PS_PIECE_LONG_READS);
	cr_assert(bytes >= PS_MIB && bytes < sizing.slot_bytes / 2);
	for (int i = 0; i < 100; i++)
		bytes = ps_sizing_tune(&sizing, bytes, false, PS_PIECE_SHORT_READS);
	cr_assert_eq(bytes, sizing.slot_bytes / 2, "batches suit fewer calls of the driver");
	for (int i = 0; i < 100; i++)
		bytes = ps_sizing_tune(&sizing, bytes, false, PS_PIECE_SHORT_COPIES);
	cr_assert(bytes >= 256 * PS_KIB && bytes < PS_MIB, "copies suit smaller pieces");
}

Test(sizing, a_piece_never_outgrows_a_small_slot)
{
	struct ps_sizing sizing = ps_sizing_fit(1, PS_MIN_BUDGET);

	cr_assert_eq(ps_sizing_tune(&sizing, sizing.slot_bytes, true, PS_PIECE_LONG_READS),
		     32 * PS_KIB);
	cr_assert_eq(ps_sizing_tune(&sizing, sizing.slot_bytes, false, PS_PIECE_LONG_READS),
		     32 * PS_KIB);
}
