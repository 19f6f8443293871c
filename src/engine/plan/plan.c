/* SPDX-License-Identifier: MIT */
/* The planner's second half: from a stretch to pieces. */
#include "engine/plan/plan.h"

#include "codec/convert.h"

#define TABLE_ALIGNMENT 16

static struct ps_span *last_span(struct ps_piece *piece)
{
	return piece->span_count ? &piece->spans[piece->span_count - 1] : NULL;
}

/* Whether a span can be lengthened to hold a run: it starts at its end, in its padding or a gap. */
static bool continues(const struct ps_span *span, const struct ps_item *item, struct ps_run run,
		      uint64_t gap)
{
	const struct ps_request *request = span ? &span->request : NULL;

	return request && request->file == item->file &&
	       run.file_offset >= request->offset + request->needed &&
	       run.file_offset - request->offset <= ps_max(request->length, request->needed + gap);
}

static struct ps_span *add_span(struct ps_piece *piece, const struct ps_item *item, char *data,
				uint64_t offset)
{
	struct ps_span *span = &piece->spans[piece->span_count++];

	*span = (struct ps_span){ .request = { .file = item->file, .offset = offset },
				  .sparse = item->sparse };
	span->request.data = data;
	span->request.direct = piece->source.route == PINSTAGE_ROUTE_DIRECT;
	return span;
}

static uint64_t lengthen(struct ps_span *span, const struct ps_item *item, struct ps_run run,
			 uint64_t alignment)
{
	uint64_t last_row = run.file_offset + (run.rows - 1) * item->box.file.row_stride;

	span->request.needed = last_row + run.length - span->request.offset;
	span->request.length = ps_round_up(span->request.needed, alignment);
	span->payload += run.rows * run.length;
	return run.rows * run.length;
}

/* Adds the next move to the last if it lengthens its one row, or follows its rows with more. */
static bool merge(struct ps_move *last, const struct ps_move *next)
{
	uint64_t host_stride =
		last->rows > 1 ? last->host_stride : (uint64_t)(next->host - last->host);

	if (last->memory != next->memory || last->conversion != next->conversion)
		return false;
	if (last->rows == 1 && next->rows == 1 && last->offset + last->length == next->offset &&
	    last->host + last->length == next->host) {
		last->length += next->length;
		return true;
	}
	if (!next->memory_stride || last->memory_stride != next->memory_stride ||
	    last->length != next->length ||
	    last->offset + last->rows * last->memory_stride != next->offset ||
	    last->host + last->rows * host_stride != next->host ||
	    (next->rows > 1 && next->host_stride != host_stride))
		return false;
	last->host_stride = host_stride;
	last->rows += next->rows;
	return true;
}

static void add_move(struct ps_piece *piece, const struct ps_item *item, struct ps_run run,
		     char *host)
{
	struct ps_move move = {
		.memory = &item->buffer->memory,
		.offset = run.memory_offset,
		.host = host,
		.mirror = item->mirror,
		.length = run.length,
		.rows = run.rows,
		.memory_stride = item->box.rows > 1 ? item->box.memory.row_stride : 0,
		.host_stride = item->box.file.row_stride,
		.conversion = item->conversion,
	};

	if (!piece->move_count || !merge(&piece->moves[piece->move_count - 1], &move))
		piece->moves[piece->move_count++] = move;
}

/* Each place_ function adds as much of a run as there is room for, and says how much that was. */

static uint64_t place_mapped(struct ps_piece *piece, const struct ps_item *item, struct ps_run run)
{
	add_move(piece, item, run, NULL);
	return lengthen(add_span(piece, item, NULL, run.file_offset), item, run, 1);
}

static uint64_t place_pinned(struct ps_piece *piece, const struct ps_item *item, struct ps_run run,
			     uint64_t slot_bytes)
{
	struct ps_span *span = last_span(piece);

	if ((piece->move_count + 1) * sizeof(struct ps_scrap) > slot_bytes)
		return 0;
	piece->moves[piece->move_count++] = (struct ps_move){
		.memory = &item->buffer->memory,
		.offset = run.memory_offset,
		.host = item->pin->data + run.file_offset,
		.pinned_at = item->pin->address + run.file_offset,
		.length = run.length,
		.rows = 1,
	};
	if (!span || span->request.file != item->file)
		span = add_span(piece, item, NULL, 0);
	span->request.needed = ps_max(span->request.needed, run.file_offset + run.length);
	span->payload += run.length;
	return run.length;
}

static uint64_t place_in_buffer(struct ps_piece *piece, const struct ps_item *item,
				struct ps_run run, uint64_t room)
{
	struct ps_span *span = last_span(piece);
	char *data = item->address + run.memory_offset;

	run.length = ps_min(run.length, room);
	run.rows = 1;
	if (!run.length)
		return 0;
	if (!continues(span, item, run, 0) || span->request.data + span->request.length != data)
		span = add_span(piece, item, data, run.file_offset);
	return lengthen(span, item, run, 1);
}

/*
 * How much of a row to take when not all of it fits. Part of a row of the destination is a copy of
 * its own, in this piece and in the next, which is worth some unused room to avoid.
 */
static uint64_t cut_row(const struct ps_piece *piece, const struct ps_item *item, struct ps_run run,
			uint64_t room)
{
	const struct ps_memory *memory = &item->buffer->memory;
	uint64_t length = ps_item_whole_units(item, room), excess = 0;

	if (memory->image)
		excess = ps_min((run.memory_offset + length) % memory->shape.row_pitch, length);
	else if (item->box.rows > 1)
		excess = length;
	if (excess > (piece->source.bytes + length) / 8 || excess % item->unit)
		return length;
	return length - excess;
}

static struct ps_run fit(const struct ps_piece *piece, const struct ps_item *item,
			 struct ps_run run, uint64_t room)
{
	if (run.length > room) {
		run.length = cut_row(piece, item, run, room);
		run.rows = 1;
	} else if (ps_item_rows_join(item)) {
		run.rows = ps_min(run.rows, 1 + (room - run.length) / item->box.file.row_stride);
	} else {
		run.rows = 1;
	}
	return run;
}

/* What a table for so many moves takes from the slot, if they are enough for one. */
static uint64_t table_room(const struct ps_item *item, unsigned int moves)
{
	if (item->on_host || moves < PS_WORTH_A_KERNEL)
		return 0;
	return moves * sizeof(struct ps_scrap) + TABLE_ALIGNMENT;
}

/* A direct read is rounded out to whole blocks. A write only lies as if it had been. */
static uint64_t place_in_slot(struct ps_piece *piece, const struct ps_item *item, struct ps_run run,
			      uint64_t slot_bytes)
{
	uint64_t alignment = piece->source.route == PINSTAGE_ROUTE_DIRECT ? item->alignment : 1;
	uint64_t table = ps_min(table_room(item, piece->move_count + 1), slot_bytes);
	uint64_t limit = ps_round_down(slot_bytes - table, alignment);
	struct ps_span *span = last_span(piece);
	bool joins = continues(span, item, run, item->gap);
	uint64_t lead = run.file_offset % alignment, position, taken;
	char *slot = piece->slot;

	if (joins)
		position = (uint64_t)(span->request.data - slot) + run.file_offset -
			   span->request.offset;
	else
		position = ps_round_up(piece->used, alignment) + lead;
	run = fit(piece, item, run, limit - ps_min(position, limit));
	if (!run.length)
		return 0;
	add_move(piece, item, run, slot + position);
	if (item->saved)
		lead = 0;
	if (!joins)
		span = add_span(piece, item, slot + position - lead, run.file_offset - lead);
	taken = lengthen(span, item, run, item->saved ? 1 : alignment);
	piece->used = (uint64_t)(span->request.data - slot) + span->request.length;
	return taken;
}

/*
 * What is aligned on both sides goes in place, and only the ends through the slot. A piece takes
 * one kind or the other, so it ends where they meet.
 */
static uint64_t place_direct(struct ps_piece *piece, const struct ps_item *item, struct ps_run run,
			     uint64_t slot_bytes)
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
	if (item->direct_in_place)
		run.rows = 1;
	return place_in_slot(piece, item, run, slot_bytes);
}

/* A gap in a file that is written in order is filled between two pieces. */
static bool breaks_order(struct ps_piece *piece, const struct ps_item *item, struct ps_run run)
{
	const struct ps_span *span = last_span(piece);

	return span && (item->in_order || piece->source.item->in_order) &&
	       !continues(span, item, run, 0);
}

static uint64_t place(struct ps_piece *piece, const struct ps_stretch *stretch, uint64_t slot_bytes)
{
	const struct ps_item *item = stretch->item;
	struct ps_run run = ps_box_run(&item->box, stretch->nth);

	run.length = ps_min(run.length, stretch->bytes);
	if (run.rows > 1)
		run.rows = ps_min(run.rows, stretch->bytes / run.length);
	if (breaks_order(piece, item, run))
		return 0;
	if (item->pin)
		return place_pinned(piece, item, run, slot_bytes);
	if (stretch->route == PINSTAGE_ROUTE_MAPPED)
		return place_mapped(piece, item, run);
	if (stretch->route == PINSTAGE_ROUTE_DIRECT)
		return place_direct(piece, item, run, slot_bytes);
	if (item->address)
		return place_in_buffer(piece, item, run, slot_bytes - piece->source.bytes);
	return place_in_slot(piece, item, run, slot_bytes);
}

/* The table follows the bytes, so that one copy takes both. */
static void place_table(struct ps_piece *piece)
{
	const struct ps_item *item = piece->source.item;

	piece->table = NULL;
	if (!item->pin && !table_room(item, piece->move_count))
		return;
	piece->used = ps_round_up(piece->used, TABLE_ALIGNMENT);
	piece->table = (struct ps_scrap *)(piece->slot + piece->used);
	piece->used += piece->move_count * sizeof(struct ps_scrap);
}

void ps_plan_piece(struct ps_stretch *stretch, char *slot, uint64_t slot_bytes,
		   struct ps_piece *piece)
{
	unsigned int growth = ps_conversion_growth(stretch->item->conversion);
	uint64_t room = slot_bytes / growth, taken = 1;

	piece->source = *stretch;
	piece->source.bytes = 0;
	piece->slot = slot;
	piece->used = 0;
	piece->span_count = 0;
	piece->move_count = 0;
	while (taken && stretch->bytes && piece->span_count < PS_PIECE_SPANS &&
	       piece->move_count < PS_PIECE_MOVES) {
		taken = place(piece, stretch, room);
		piece->source.bytes += taken;
		ps_stretch_skip(stretch, taken);
	}
	piece->used *= growth;
	place_table(piece);
}

bool ps_plan_may_cut(const struct ps_piece *piece, uint64_t bytes)
{
	struct ps_stretch rest = piece->source;

	ps_stretch_skip(&rest, bytes);
	return !rest.bytes || ps_item_whole_units(rest.item, rest.nth) == rest.nth;
}

static void cut_moves(struct ps_piece *piece, uint64_t bytes)
{
	struct ps_move *move = piece->moves;
	uint64_t rows;

	while (bytes && bytes >= move->rows * move->length) {
		bytes -= move->rows * move->length;
		move++;
	}
	rows = bytes ? bytes / move->length : 0;
	if (rows) {
		move[1] = move[0];
		move->rows = rows;
		move++;
		move->offset += rows * move->memory_stride;
		move->host += rows * move->host_stride;
		bytes -= rows * move->length;
	}
	if (bytes) {
		move->length = bytes;
		move->rows = 1;
		move++;
	}
	piece->move_count = (unsigned int)(move - piece->moves);
}

/* Spans and moves both list the piece's bytes in order. */
void ps_plan_cut(struct ps_piece *piece, uint64_t bytes)
{
	unsigned int spans = 0;

	piece->source.bytes = bytes;
	for (uint64_t left = bytes; left; left -= piece->spans[spans++].payload)
		piece->spans[spans].payload = ps_min(piece->spans[spans].payload, left);
	piece->span_count = spans;
	if (piece->move_count)
		cut_moves(piece, bytes);
}
