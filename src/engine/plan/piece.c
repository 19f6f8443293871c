/* SPDX-License-Identifier: MIT */
#include "engine/plan/placing.h"

#define TABLE_ALIGNMENT 16

static bool continues_request(const struct ps_request *request, const struct ps_item *item,
			      struct ps_run run, uint64_t gap)
{
	return ps_request_continues(request, item->file, run.file_offset, gap);
}

struct ps_request *ps_plan_request(struct ps_piece *piece, const struct ps_item *item, char *data,
				   uint64_t offset)
{
	struct ps_request *request = &piece->requests[piece->request_count++];

	*request = (struct ps_request){ .file = ps_item_stored_file(item),
					.offset = offset,
					.write = item->saved,
					.direct = piece->source.route == PINSTAGE_ROUTE_DIRECT,
					.sparse = item->sparse };
	request->data = data;
	return request;
}

static uint64_t lengthen_request(struct ps_request *request, const struct ps_item *item,
				 struct ps_run run, uint64_t alignment)
{
	uint64_t last_row = run.file_offset + (run.rows - 1) * item->box.file.row_stride;

	request->needed = last_row + run.length - request->offset;
	request->length = ps_round_up(request->needed, alignment);
	request->payload += run.rows * run.length;
	return run.rows * run.length;
}

/* Adds the next copy to the last if it lengthens its one row, or follows its rows with more. */
static bool merge_copies(struct ps_copy_op *last, const struct ps_copy_op *next)
{
	uint64_t host_stride =
		last->rows > 1 ? last->host_stride : (uint64_t)(next->host - last->host);
	uint64_t delivered =
		last->codec ? ps_codec_delivered(last->codec, last->length) : last->length;

	if (last->memory != next->memory || last->codec != next->codec ||
	    last->decoder != next->decoder)
		return false;
	if (last->rows == 1 && next->rows == 1 && last->offset + delivered == next->offset &&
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
		.offset = ps_codec_delivered(item->codec, run.memory_offset),
		.host = host,
		.mirror = item->mirror,
		.length = run.length,
		.rows = run.rows,
		.memory_stride =
			item->box.rows > 1
				? ps_codec_delivered(item->codec, item->box.memory.row_stride)
				: 0,
		.host_stride = item->box.file.row_stride,
		.codec = item->codec,
		.decoder = item->decoder,
	};

	if (item->decoder == PS_DECODE_ON_DEVICE)
		piece->device_codec = item->codec;
	if (!piece->copy_op_count || !merge_copies(&piece->copy_ops[piece->copy_op_count - 1], &op))
		piece->copy_ops[piece->copy_op_count++] = op;
}

/* Each place_ function adds as much of a run as there is room for, and says how much that was. */

static uint64_t place_mapped(struct ps_piece *piece, const struct ps_item *item, struct ps_run run)
{
	add_copy_op(piece, item, run, NULL);
	return lengthen_request(ps_plan_request(piece, item, NULL, run.file_offset), item, run, 1);
}

static uint64_t place_pinned(struct ps_piece *piece, const struct ps_item *item, struct ps_run run,
			     uint64_t slot_bytes)
{
	struct ps_request *request = ps_piece_last_request(piece);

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
	if (!request || request->file != item->file)
		request = ps_plan_request(piece, item, NULL, 0);
	request->needed = ps_max(request->needed, run.file_offset + run.length);
	request->payload += run.length;
	return run.length;
}

static uint64_t place_in_buffer(struct ps_piece *piece, const struct ps_item *item,
				struct ps_run run, uint64_t room)
{
	struct ps_request *request = ps_piece_last_request(piece);
	char *data = item->address + run.memory_offset;

	run.length = ps_min(run.length, room);
	run.rows = 1;
	if (!run.length)
		return 0;
	if (!continues_request(request, item, run, 0) || request->data + request->length != data)
		request = ps_plan_request(piece, item, data, run.file_offset);
	return lengthen_request(request, item, run, 1);
}

/*
 * Returns how much of a row to take when not all of it fits. Part of a row of the destination is a
 * copy of its own, in this piece and in the next, which is worth some unused room to avoid.
 */
static uint64_t cut_row(const struct ps_piece *piece, const struct ps_item *item, struct ps_run run,
			uint64_t room)
{
	const struct ps_memory *memory = &item->buffer->memory;
	uint64_t length = ps_item_whole_units(item, room), excess = 0;

	if (memory->image && ps_codec_keeps_layout(item->codec))
		excess = ps_min((run.memory_offset + length) % memory->shape.row_pitch, length);
	else if (item->box.rows > 1)
		excess = length;
	if (excess > (piece->source.bytes + length) / 8 || excess % item->unit)
		return length;
	return length - excess;
}

static struct ps_run fit_run(const struct ps_piece *piece, const struct ps_item *item,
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

/* With a codec there is a spare entry, for a cut inside a row. */
static uint64_t table_bytes(const struct ps_codec *codec, unsigned int copies)
{
	if (!codec)
		return copies * sizeof(struct ps_kernel_entry);
	return (copies + 1) * sizeof(struct ps_kernel_entry) + PS_STATUS_BYTES +
	       codec->parameter_bytes;
}

uint64_t ps_plan_table_room(const struct ps_piece *piece, const struct ps_item *item,
			    unsigned int copies)
{
	const struct ps_codec *codec =
		item->decoder == PS_DECODE_ON_DEVICE ? item->codec : piece->device_codec;

	if (item->on_host || (!codec && copies < PS_WORTH_A_KERNEL))
		return 0;
	return table_bytes(codec, copies) + TABLE_ALIGNMENT;
}

/* A direct read is rounded out to whole blocks. A write only lies as if it had been. */
static uint64_t place_in_slot(struct ps_piece *piece, const struct ps_item *item, struct ps_run run,
			      uint64_t slot_bytes)
{
	uint64_t alignment = piece->source.route == PINSTAGE_ROUTE_DIRECT ? item->alignment : 1;
	uint64_t table =
		ps_min(ps_plan_table_room(piece, item, piece->copy_op_count + 1), slot_bytes);
	uint64_t limit = ps_round_down(slot_bytes - table, alignment);
	struct ps_request *request = ps_piece_last_request(piece);
	bool joins = continues_request(request, item, run, item->gap);
	uint64_t lead = run.file_offset % alignment, position, taken;
	char *slot = piece->slot;

	if (joins)
		position = (uint64_t)(request->data - slot) + run.file_offset - request->offset;
	else
		position = ps_round_up(piece->used, alignment) + lead;
	run = fit_run(piece, item, run, limit - ps_min(position, limit));
	if (!run.length)
		return 0;
	add_copy_op(piece, item, run, slot + position);
	if (item->saved)
		lead = 0;
	if (!joins)
		request = ps_plan_request(piece, item, slot + position - lead,
					  run.file_offset - lead);
	taken = lengthen_request(request, item, run, item->saved ? 1 : alignment);
	piece->used = (uint64_t)(request->data - slot) + request->length;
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

	if (piece->request_count && in_place != !piece->copy_op_count)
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
	const struct ps_request *request = ps_piece_last_request(piece);

	return request && (item->in_order || piece->source.item->in_order) &&
	       !continues_request(request, item, run, 0);
}

/* A piece carries the parameters of one kernel. */
static bool needs_other_kernel(const struct ps_piece *piece, const struct ps_item *item)
{
	return piece->device_codec && item->decoder == PS_DECODE_ON_DEVICE &&
	       item->codec != piece->device_codec;
}

/* A whole chunk is decoded straight into its place, so one that the next piece can hold waits. */
static bool would_cut_chunk(const struct ps_piece *piece, const struct ps_segment *segment,
			    uint64_t slot_bytes)
{
	const struct ps_item *first = segment->item;
	uint64_t bytes = 0, copies = 0, filled = ps_max(piece->used, piece->source.bytes);

	if (!first->file->chunk_bytes || !filled || segment->nth ||
	    ps_items_share_chunk(first - 1, first))
		return false;
	for (const struct ps_item *item = first;
	     bytes < segment->bytes && ps_items_share_chunk(first, item); item++) {
		bytes += ps_box_bytes(&item->box);
		copies += item->box.planes;
	}
	if (bytes != first->file->chunk_bytes || copies > PS_PIECE_COPY_OPS ||
	    bytes + ps_plan_table_room(piece, first, (unsigned int)copies) > slot_bytes)
		return false;
	copies += piece->copy_op_count;
	return copies > PS_PIECE_COPY_OPS ||
	       filled + bytes + ps_plan_table_room(piece, first, (unsigned int)copies) > slot_bytes;
}

static uint64_t place_run(struct ps_piece *piece, const struct ps_segment *segment,
			  uint64_t slot_bytes)
{
	const struct ps_item *item = segment->item;
	struct ps_run run = ps_box_run(&item->box, segment->nth);

	run.length = ps_min(run.length, segment->bytes);
	if (run.rows > 1)
		run.rows = ps_min(run.rows, segment->bytes / run.length);
	if (breaks_order(piece, item, run) || needs_other_kernel(piece, item) ||
	    would_cut_chunk(piece, segment, slot_bytes))
		return 0;
	if (ps_item_blocks(item))
		return ps_plan_block(piece, item, run, slot_bytes);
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
	if (!item->pin && !piece->device_codec &&
	    !ps_plan_table_room(piece, item, piece->copy_op_count))
		return;
	piece->used = ps_round_up(piece->used, TABLE_ALIGNMENT);
	piece->table = (struct ps_kernel_entry *)(piece->slot + piece->used);
	piece->used += table_bytes(piece->device_codec, piece->copy_op_count);
}

void ps_plan_piece(struct ps_segment *segment, char *slot, uint64_t slot_bytes,
		   struct ps_piece *piece)
{
	unsigned int growth = ps_item_growth(segment->item);
	uint64_t room = slot_bytes / growth, taken = 1;

	piece->source = *segment;
	piece->source.bytes = 0;
	piece->slot = slot;
	piece->used = 0;
	piece->device_codec = NULL;
	piece->status = NULL;
	piece->request_count = 0;
	piece->copy_op_count = 0;
	while (taken && segment->bytes && piece->request_count < PS_PIECE_REQUESTS &&
	       piece->copy_op_count < PS_PIECE_COPY_OPS) {
		taken = place_run(piece, segment, room);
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
	unsigned int requests = 0;

	piece->source.bytes = bytes;
	for (uint64_t left = bytes; left; left -= piece->requests[requests++].payload)
		piece->requests[requests].payload = ps_min(piece->requests[requests].payload, left);
	piece->request_count = requests;
	if (piece->copy_op_count)
		cut_copy_ops(piece, bytes);
}
