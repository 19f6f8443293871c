/* SPDX-License-Identifier: MIT */
#include "engine/plan/segment.h"

static uint64_t left_in_item(const struct ps_segment *segment)
{
	return ps_box_bytes(&segment->item->box) - segment->nth;
}

uint64_t ps_segment_head(const struct ps_segment *segment)
{
	return ps_min(left_in_item(segment), segment->bytes);
}

void ps_segment_skip(struct ps_segment *segment, uint64_t bytes)
{
	segment->bytes -= bytes;
	while (bytes && bytes >= left_in_item(segment)) {
		bytes -= left_in_item(segment);
		segment->item++;
		segment->nth = 0;
	}
	segment->nth += bytes;
}

static bool travel_alike(const struct ps_item *a, const struct ps_item *b)
{
	return a->route == b->route && a->on_host == b->on_host && !a->address == !b->address &&
	       !a->pin == !b->pin && !a->file->chunk_bytes == !b->file->chunk_bytes &&
	       ps_item_skips_slot(a) == ps_item_skips_slot(b) &&
	       ps_item_packs_on_lane(a) == ps_item_packs_on_lane(b) &&
	       (a->codec == b->codec ? a->decoder == b->decoder
				     : ps_item_growth(a) == ps_item_growth(b));
}

struct ps_segment ps_plan_segment(struct ps_segment *rest, uint64_t limit, uint64_t window)
{
	struct ps_segment segment = { rest->item, rest->nth, 0, rest->item->route };
	const struct ps_item *item = rest->item;
	uint64_t left = left_in_item(rest), nth = rest->nth;

	if (segment.route == PINSTAGE_ROUTE_MAPPED && !item->pin) {
		segment.bytes = ps_divide_up(left, ps_divide_up(left, window));
		ps_segment_skip(rest, segment.bytes);
		return segment;
	}
	while (left && left <= limit - segment.bytes) {
		segment.bytes += left;
		item++;
		nth = 0;
		left = segment.bytes < rest->bytes && travel_alike(segment.item, item)
			       ? ps_box_bytes(&item->box)
			       : 0;
	}
	left = left ? ps_item_whole_units(item, limit - segment.bytes) : 0;
	segment.bytes += left;
	*rest = (struct ps_segment){ item, nth + left, rest->bytes - segment.bytes, rest->route };
	return segment;
}

struct ps_segment ps_plan_chunk_segment(struct ps_segment *rest, uint64_t decoded_limit)
{
	struct ps_segment segment = { rest->item, 0, 0, rest->item->route };
	uint64_t decoded = 0;

	for (const struct ps_item *item = rest->item;
	     segment.bytes < rest->bytes && travel_alike(segment.item, item); item++) {
		if (item == segment.item || !ps_items_share_chunk(item - 1, item)) {
			if (decoded >= decoded_limit)
				break;
			decoded += item->file->chunk_bytes;
		}
		segment.bytes += ps_box_bytes(&item->box);
	}
	ps_segment_skip(rest, segment.bytes);
	return segment;
}
