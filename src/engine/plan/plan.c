/* SPDX-License-Identifier: MIT */
/* The planner's second half: from a segment to pieces. */
#include "engine/plan/plan.h"

#include "codec/convert.h"

#define TABLE_ALIGNMENT 16

static struct ps_io_op *last_io_op(struct ps_piece *piece)
{
	return piece->io_op_count ? &piece->io_ops[piece->io_op_count - 1] : NULL;
}

/* Whether a span can be lengthened to hold a run: it starts at its end, in its padding or a gap. */
static bool continues(const struct ps_io_op *io_op, const struct ps_item *item, struct ps_run run,
		      uint64_t gap)
{
	const struct ps_request *request = io_op ? &io_op->request : NULL;

	return request && request->file == item->file &&
	       run.file_offset >= request->offset + request->needed &&
	       run.file_offset - request->offset <= ps_max(request->length, request->needed + gap);
}

static struct ps_io_op *add_io_op(struct ps_piece *piece, const struct ps_item *item, char *data,
				  uint64_t offset)
{
	struct ps_io_op *io_op = &piece->io_ops[piece->io_op_count++];

	*io_op = (struct ps_io_op){ .request = { .file = item->file, .offset = offset },
				    .sparse = item->sparse };
	io_op->request.data = data;
	io_op->request.direct = piece->source.route == PINSTAGE_ROUTE_DIRECT;
	return io_op;
}

static uint64_t lengthen(struct ps_io_op *io_op, const struct ps_item *item, struct ps_run run,
			 uint64_t alignment)
{
	uint64_t last_row = run.file_offset + (run.rows - 1) * item->box.file.row_stride;

	io_op->request.needed = last_row + run.length - io_op->request.offset;
	io_op->request.length = ps_round_up(io_op->request.needed, alignment);
	io_op->payload += run.rows * run.length;
	return run.rows * run.length;
}

/* Adds the next copy to the last if it lengthens its one row, or follows its rows with more. */
static bool merge(struct ps_copy_op *last, const struct ps_copy_op *next)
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

static void add_copy_op(struct ps_piece *piece, const struct ps_item *item, struct ps_run run,
			char *host)
{
	struct ps_copy_op op = {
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

	if (!piece->copy_op_count || !merge(&piece->copy_ops[piece->copy_op_count - 1], &op))
		piece->copy_ops[piece->copy_op_count++] = op;
}

/* Each place_ function adds as much of a run as there is room for, and says how much that was. */

static uint64_t place_mapped(struct ps_piece *piece, const struct ps_item *item, struct ps_run run)
{
	add_copy_op(piece, item, run, NULL);
	return lengthen(add_io_op(piece, item, NULL, run.file_offset), item, run, 1);
}

static uint64_t place_pinned(struct ps_piece *piece, const struct ps_item *item, struct ps_run run,
			     uint64_t slot_bytes)
{
	struct ps_io_op *io_op = last_io_op(piece);

	if ((piece->copy_op_count + 1) * sizeof(struct ps_kernel_entry) > slot_bytes)
		return 0;
	piece->copy_ops[piece->copy_op_count++] = (struct ps_copy_op){
		.memory = &item->buffer->memory,
		.offset = run.memory_offset,
		.host = item->pin->data + run.file_offset,
		.pinned_at = item->pin->address + run.file_offset,
		.length = run.length,
		.rows = 1,
	};
	if (!io_op || io_op->request.file != item->file)
		io_op = add_io_op(piece, item, NULL, 0);
	io_op->request.needed = ps_max(io_op->request.needed, run.file_offset + run.length);
	io_op->payload += run.length;
	return run.length;
}

static uint64_t place_in_buffer(struct ps_piece *piece, const struct ps_item *item,
				struct ps_run run, uint64_t room)
{
	struct ps_io_op *io_op = last_io_op(piece);
	char *data = item->address + run.memory_offset;

	run.length = ps_min(run.length, room);
	run.rows = 1;
	if (!run.length)
		return 0;
	if (!continues(io_op, item, run, 0) || io_op->request.data + io_op->request.length != data)
		io_op = add_io_op(piece, item, data, run.file_offset);
	return lengthen(io_op, item, run, 1);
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

/* What a table for so many copies takes from the slot, if they are enough for one. */
static uint64_t table_room(const struct ps_item *item, unsigned int copy_ops)
{
	if (item->on_host || copy_ops < PS_WORTH_A_KERNEL)
		return 0;
	return copy_ops * sizeof(struct ps_kernel_entry) + TABLE_ALIGNMENT;
}

/* A direct read is rounded out to whole blocks. A write only lies as if it had been. */
static uint64_t place_in_slot(struct ps_piece *piece, const struct ps_item *item, struct ps_run run,
			      uint64_t slot_bytes)
{
	uint64_t alignment = piece->source.route == PINSTAGE_ROUTE_DIRECT ? item->alignment : 1;
	uint64_t table = ps_min(table_room(item, piece->copy_op_count + 1), slot_bytes);
	uint64_t limit = ps_round_down(slot_bytes - table, alignment);
	struct ps_io_op *io_op = last_io_op(piece);
	bool joins = continues(io_op, item, run, item->gap);
	uint64_t lead = run.file_offset % alignment, position, taken;
	char *slot = piece->slot;

	if (joins)
		position = (uint64_t)(io_op->request.data - slot) + run.file_offset -
			   io_op->request.offset;
	else
		position = ps_round_up(piece->used, alignment) + lead;
	run = fit(piece, item, run, limit - ps_min(position, limit));
	if (!run.length)
		return 0;
	add_copy_op(piece, item, run, slot + position);
	if (item->saved)
		lead = 0;
	if (!joins)
		io_op = add_io_op(piece, item, slot + position - lead, run.file_offset - lead);
	taken = lengthen(io_op, item, run, item->saved ? 1 : alignment);
	piece->used = (uint64_t)(io_op->request.data - slot) + io_op->request.length;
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

	if (piece->io_op_count && in_place != !piece->copy_op_count)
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
	const struct ps_io_op *io_op = last_io_op(piece);

	return io_op && (item->in_order || piece->source.item->in_order) &&
	       !continues(io_op, item, run, 0);
}

static uint64_t place(struct ps_piece *piece, const struct ps_segment *segment, uint64_t slot_bytes)
{
	const struct ps_item *item = segment->item;
	struct ps_run run = ps_box_run(&item->box, segment->nth);

	run.length = ps_min(run.length, segment->bytes);
	if (run.rows > 1)
		run.rows = ps_min(run.rows, segment->bytes / run.length);
	if (breaks_order(piece, item, run))
		return 0;
	if (item->pin)
		return place_pinned(piece, item, run, slot_bytes);
	if (segment->route == PINSTAGE_ROUTE_MAPPED)
		return place_mapped(piece, item, run);
	if (segment->route == PINSTAGE_ROUTE_DIRECT)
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
	if (!item->pin && !table_room(item, piece->copy_op_count))
		return;
	piece->used = ps_round_up(piece->used, TABLE_ALIGNMENT);
	piece->table = (struct ps_kernel_entry *)(piece->slot + piece->used);
	piece->used += piece->copy_op_count * sizeof(struct ps_kernel_entry);
}

void ps_plan_piece(struct ps_segment *segment, char *slot, uint64_t slot_bytes,
		   struct ps_piece *piece)
{
	unsigned int growth = ps_conversion_growth(segment->item->conversion);
	uint64_t room = slot_bytes / growth, taken = 1;

	piece->source = *segment;
	piece->source.bytes = 0;
	piece->slot = slot;
	piece->used = 0;
	piece->io_op_count = 0;
	piece->copy_op_count = 0;
	while (taken && segment->bytes && piece->io_op_count < PS_PIECE_IO_OPS &&
	       piece->copy_op_count < PS_PIECE_COPY_OPS) {
		taken = place(piece, segment, room);
		piece->source.bytes += taken;
		ps_segment_skip(segment, taken);
	}
	piece->used *= growth;
	place_table(piece);
}

bool ps_plan_may_cut(const struct ps_piece *piece, uint64_t bytes)
{
	struct ps_segment rest = piece->source;

	ps_segment_skip(&rest, bytes);
	return !rest.bytes || ps_item_whole_units(rest.item, rest.nth) == rest.nth;
}

static void cut_copy_ops(struct ps_piece *piece, uint64_t bytes)
{
	struct ps_copy_op *op = piece->copy_ops;
	uint64_t rows;

	while (bytes && bytes >= op->rows * op->length) {
		bytes -= op->rows * op->length;
		op++;
	}
	rows = bytes ? bytes / op->length : 0;
	if (rows) {
		op[1] = op[0];
		op->rows = rows;
		op++;
		op->offset += rows * op->memory_stride;
		op->host += rows * op->host_stride;
		bytes -= rows * op->length;
	}
	if (bytes) {
		op->length = bytes;
		op->rows = 1;
		op++;
	}
	piece->copy_op_count = (unsigned int)(op - piece->copy_ops);
}

/* Requests and copies both list the piece's bytes in order. */
void ps_plan_cut(struct ps_piece *piece, uint64_t bytes)
{
	unsigned int io_ops = 0;

	piece->source.bytes = bytes;
	for (uint64_t left = bytes; left; left -= piece->io_ops[io_ops++].payload)
		piece->io_ops[io_ops].payload = ps_min(piece->io_ops[io_ops].payload, left);
	piece->io_op_count = io_ops;
	if (piece->copy_op_count)
		cut_copy_ops(piece, bytes);
}
