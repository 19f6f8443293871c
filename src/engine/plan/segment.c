/* SPDX-License-Identifier: MIT */
#include "engine/plan/segment.h"

#define ITEMS_AHEAD 256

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

/* Returns where the file's bytes end that follow the offset in the segment's own terms. */
static uint64_t end_of_run(struct ps_segment segment, const struct pinstage_file *file,
			   uint64_t offset)
{
	uint64_t end = offset;

	for (unsigned int i = 0; i < ITEMS_AHEAD && segment.bytes && segment.item->file == file;
	     i++) {
		const struct ps_item *item = segment.item;
		struct ps_run run = ps_box_run(&item->box, segment.nth);
		uint64_t bytes = run.length * (ps_item_rows_join(item) ? run.rows : 1);

		if (run.file_offset < end || run.file_offset - end > item->gap)
			break;
		bytes = ps_min(bytes, segment.bytes);
		end = ps_box_run(&item->box, segment.nth + bytes - 1).file_offset + 1;
		ps_segment_skip(&segment, bytes);
	}
	return end;
}

/* An item that a kernel unpacks counts original bytes, while its requests count stored ones. */
uint64_t ps_segment_continues(struct ps_segment segment, const struct pinstage_file *file,
			      uint64_t offset)
{
	const struct ps_item *item = segment.item;
	const struct ps_blocks *blocks = segment.bytes ? ps_item_blocks(item) : NULL;
	struct ps_packed_block first, last;
	uint64_t start;

	if (!blocks || blocks->stored != file)
		return end_of_run(segment, file, offset) - offset;
	start = ps_box_run(&item->box, segment.nth).file_offset;
	first = ps_blocks_at(blocks, start);
	last = ps_blocks_at(blocks, end_of_run(segment, item->file, start) - 1);
	if (first.stored_at + first.stored_bytes < offset || first.stored_at > offset + item->gap)
		return 0;
	return last.stored_at + last.stored_bytes - offset;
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
