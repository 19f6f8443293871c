/* SPDX-License-Identifier: MIT */
/*
 * The first half of the planner cuts a job's items into segments, each of which one lane works
 * through on one route.
 */
#ifndef PS_ENGINE_PLAN_SEGMENT_H
#define PS_ENGINE_PLAN_SEGMENT_H

#include "engine/plan/item.h"

/*
 * A segment is so many bytes of consecutive items, from the nth byte of the first, as if all were
 * packed.
 */
struct ps_segment {
	const struct ps_item *item;
	uint64_t nth;
	uint64_t bytes;
	enum pinstage_route route;
};

/* Drops bytes from the front of a segment. */
void ps_segment_skip(struct ps_segment *segment, uint64_t bytes);

/* Returns how many bytes of the segment lie in its first item. */
uint64_t ps_segment_head(const struct ps_segment *segment);

/*
 * Returns how far a file is read straight on from an offset by the start of the segment, through
 * the gaps that its pieces read through. It looks at only so many items as a read-ahead needs.
 */
uint64_t ps_segment_continues(struct ps_segment segment, const struct pinstage_file *file,
			      uint64_t offset);

/*
 * Takes the next segment from the front of all that is left. It has at most limit bytes, or window
 * bytes if its item needs a window. Such an item is cut evenly, so that no window is under half of
 * that size.
 */
struct ps_segment ps_plan_segment(struct ps_segment *rest, uint64_t limit, uint64_t window);

/*
 * Does the same where the first item is of a chunked file. The segment ends with the chunk that
 * brings it to the limit, which counts whole chunks however little of them is taken.
 */
struct ps_segment ps_plan_chunk_segment(struct ps_segment *rest, uint64_t decoded_limit);

#endif
