/* SPDX-License-Identifier: MIT */
#include "stage/plan.h"

#include "base/arith.h"
#include "base/convert.h"

static uint64_t left_in_item(const struct ps_stretch *stretch)
{
	return ps_box_bytes(&stretch->item->box) - stretch->nth;
}

uint64_t ps_stretch_head(const struct ps_stretch *stretch)
{
	return ps_min(left_in_item(stretch), stretch->bytes);
}

void ps_stretch_skip(struct ps_stretch *stretch, uint64_t bytes)
{
	stretch->bytes -= bytes;
	while (bytes && bytes >= left_in_item(stretch)) {
		bytes -= left_in_item(stretch);
		stretch->item++;
		stretch->nth = 0;
	}
	stretch->nth += bytes;
}

static uint64_t whole_elements(const struct ps_item *item, uint64_t bytes)
{
	return ps_round_down(bytes, ps_conversion_unit(item->conversion));
}

static bool travel_alike(const struct ps_item *a, const struct ps_item *b)
{
	return a->route == b->route && a->on_host == b->on_host && !a->address == !b->address;
}

struct ps_stretch ps_plan_stretch(struct ps_stretch *rest, uint64_t limit, uint64_t window)
{
	struct ps_stretch stretch = { rest->item, rest->nth, 0, rest->item->route };
	uint64_t take = left_in_item(rest);

	if (stretch.route == PINSTAGE_ROUTE_MAPPED) {
		stretch.bytes = ps_divide_up(take, ps_divide_up(take, window));
		ps_stretch_skip(rest, stretch.bytes);
		return stretch;
	}
	while (take && rest->bytes && travel_alike(stretch.item, rest->item)) {
		take = whole_elements(rest->item,
				      ps_min(left_in_item(rest), limit - stretch.bytes));
		stretch.bytes += take;
		ps_stretch_skip(rest, take);
	}
	return stretch;
}

static struct ps_span *last_span(struct ps_piece *piece)
{
	return piece->span_count ? &piece->spans[piece->span_count - 1] : NULL;
}

/* Whether a span can be lengthened to hold a run: it starts at its end, or in its padding. */
static bool continues(const struct ps_span *span, const struct ps_item *item, struct ps_run run)
{
	return span && span->request.file == item->file &&
	       run.file_offset >= span->request.offset + span->request.needed &&
	       run.file_offset <= span->request.offset + span->request.length;
}

static struct ps_span *add_span(struct ps_piece *piece, const struct ps_item *item, char *data,
				uint64_t offset)
{
	struct ps_span *span = &piece->spans[piece->span_count++];

	*span = (struct ps_span){ .request = { .file = item->file, .offset = offset } };
	span->request.data = data;
	span->request.direct = piece->source.route == PINSTAGE_ROUTE_DIRECT;
	return span;
}

static void lengthen(struct ps_span *span, struct ps_run run, uint64_t alignment)
{
	span->request.needed = run.file_offset + run.length - span->request.offset;
	span->request.length = ps_round_up(span->request.needed, alignment);
	span->payload += run.length;
}

static void add_move(struct ps_piece *piece, const struct ps_item *item, struct ps_run run,
		     char *host)
{
	const struct ps_memory *memory = &item->buffer->memory;
	struct ps_move *move = piece->move_count ? &piece->moves[piece->move_count - 1] : NULL;

	if (!move || move->copy.memory != memory || move->conversion != item->conversion ||
	    move->copy.offset + move->copy.length != run.memory_offset ||
	    move->copy.host + move->copy.length != host) {
		move = &piece->moves[piece->move_count++];
		*move = (struct ps_move){ .copy = { memory, run.memory_offset, host, 0 },
					  .conversion = item->conversion };
	}
	move->copy.length += run.length;
}

/* Each of these adds as much of a run as there is room for, and says how much that was. */

static uint64_t place_mapped(struct ps_piece *piece, const struct ps_item *item, struct ps_run run)
{
	lengthen(add_span(piece, item, NULL, run.file_offset), run, 1);
	add_move(piece, item, run, NULL);
	return run.length;
}

static uint64_t place_in_buffer(struct ps_piece *piece, const struct ps_item *item,
				struct ps_run run, uint64_t room)
{
	struct ps_span *span = last_span(piece);
	char *data = item->address + run.memory_offset;

	run.length = ps_min(run.length, room);
	if (!run.length)
		return 0;
	if (!continues(span, item, run) || span->request.data + span->request.length != data)
		span = add_span(piece, item, data, run.file_offset);
	lengthen(span, run, 1);
	return run.length;
}

static uint64_t place_in_slot(struct ps_piece *piece, const struct ps_item *item, struct ps_run run,
			      char *slot, uint64_t slot_bytes)
{
	uint64_t alignment = piece->source.route == PINSTAGE_ROUTE_DIRECT ? item->alignment : 1;
	uint64_t limit = ps_round_down(slot_bytes, alignment);
	struct ps_span *span = last_span(piece);
	bool joins = continues(span, item, run);
	uint64_t start = span ? (uint64_t)(span->request.data - slot) : 0;
	uint64_t base = joins ? span->request.offset : ps_round_down(run.file_offset, alignment);
	uint64_t position;

	if (span && !joins)
		start = ps_round_up(start + span->request.length, alignment);
	position = start + run.file_offset - base;
	run.length = whole_elements(item, ps_min(run.length, limit - ps_min(position, limit)));
	if (!run.length)
		return 0;
	lengthen(joins ? span : add_span(piece, item, slot + start, base), run, alignment);
	add_move(piece, item, run, slot + position);
	return run.length;
}

/*
 * What is aligned on both sides goes in place, and only the ends through the slot. A piece takes
 * one kind or the other, so it ends where they meet.
 */
static uint64_t place_direct(struct ps_piece *piece, const struct ps_item *item, struct ps_run run,
			     char *slot, uint64_t slot_bytes)
{
	uint64_t alignment = item->alignment;
	uint64_t head = -run.file_offset % alignment;
	bool has_middle = item->direct_in_place && run.length >= head + alignment &&
			  ((uintptr_t)item->address + run.memory_offset + head) % alignment == 0;
	bool in_place = has_middle && !head;

	if (piece->span_count && in_place != !piece->move_count)
		return 0;
	if (in_place)
		return place_in_buffer(
			piece, item, run,
			ps_round_down(ps_min(run.length, slot_bytes - piece->source.bytes),
				      alignment));
	if (has_middle)
		run.length = head;
	return place_in_slot(piece, item, run, slot, slot_bytes);
}

void ps_plan_piece(struct ps_stretch *stretch, char *slot, uint64_t slot_bytes,
		   struct ps_piece *piece)
{
	uint64_t taken = 1;

	piece->source = *stretch;
	piece->source.bytes = 0;
	piece->span_count = 0;
	piece->move_count = 0;
	while (taken && stretch->bytes && piece->span_count < PS_PIECE_PARTS &&
	       piece->move_count < PS_PIECE_PARTS) {
		const struct ps_item *item = stretch->item;
		struct ps_run run = ps_box_run(&item->box, stretch->nth);

		run.length = ps_min(run.length, stretch->bytes);
		if (stretch->route == PINSTAGE_ROUTE_MAPPED)
			taken = place_mapped(piece, item, run);
		else if (stretch->route == PINSTAGE_ROUTE_DIRECT)
			taken = place_direct(piece, item, run, slot, slot_bytes);
		else if (item->address)
			taken = place_in_buffer(piece, item, run, slot_bytes - piece->source.bytes);
		else
			taken = place_in_slot(piece, item, run, slot, slot_bytes);
		piece->source.bytes += taken;
		ps_stretch_skip(stretch, taken);
	}
}

bool ps_plan_may_cut(const struct ps_piece *piece, uint64_t bytes)
{
	struct ps_stretch rest = piece->source;

	ps_stretch_skip(&rest, bytes);
	return !rest.bytes || whole_elements(rest.item, rest.nth) == rest.nth;
}

/* Spans and moves both list the piece's bytes in order. */
void ps_plan_cut(struct ps_piece *piece, uint64_t bytes)
{
	unsigned int spans = 0, moves = 0;

	piece->source.bytes = bytes;
	for (uint64_t left = bytes; left; left -= piece->spans[spans++].payload)
		piece->spans[spans].payload = ps_min(piece->spans[spans].payload, left);
	for (uint64_t left = bytes; left && piece->move_count;
	     left -= piece->moves[moves++].copy.length)
		piece->moves[moves].copy.length = ps_min(piece->moves[moves].copy.length, left);
	piece->span_count = spans;
	piece->move_count = moves;
}
