/* SPDX-License-Identifier: MIT */
/*
 * A packed block always lies in a slot whole, and is one copy. An item may begin or end inside it:
 * a load then delivers only part of what it unpacks, and a save writes only part of what it packs.
 */
#include "engine/plan/placing.h"

/* A block has this share in a piece. */
struct share {
	struct ps_packed_block block;
	uint64_t offset, end; /* The request covers this range of the stored file. */
	uint64_t skip;	      /* The copy leaves out so many of the original bytes. */
	uint64_t memory_offset;
	uint64_t payload;
};

static struct share share_of_load(const struct ps_item *item, struct ps_run run)
{
	struct ps_packed_block block = ps_blocks_at(item->codec->blocks, run.file_offset);
	uint64_t skip = run.file_offset - block.offset;

	return (struct share){ .block = block,
			       .offset = block.stored_at,
			       .end = block.stored_at + block.stored_bytes,
			       .skip = skip,
			       .memory_offset = run.memory_offset,
			       .payload = ps_min(run.length, block.bytes - skip) };
}

static struct share share_of_save(const struct ps_item *item, struct ps_run run)
{
	struct ps_packed_block first = ps_blocks_stored(item->codec->blocks, item->box.file.offset);
	struct ps_packed_block block = ps_blocks_stored(item->codec->blocks, run.file_offset);
	uint64_t end = ps_min(run.file_offset + run.length, block.stored_at + block.stored_bytes);

	return (struct share){ .block = block,
			       .offset = run.file_offset,
			       .end = end,
			       .memory_offset =
				       item->box.memory.offset + (block.offset - first.offset),
			       .payload = end - run.file_offset };
}

static void add_block_copy(struct ps_piece *piece, const struct ps_item *item,
			   const struct share *share, uint64_t position)
{
	piece->copy_ops[piece->copy_op_count++] = (struct ps_copy_op){
		.memory = &item->buffer->memory,
		.offset = share->memory_offset,
		.host = piece->slot + position,
		.length = share->payload,
		.rows = 1,
		.codec = item->codec,
		.decoder = item->decoder,
		.original_offset = share->block.offset + share->skip,
	};
	if (item->decoder == PS_DECODE_ON_DEVICE)
		piece->device_codec = item->codec;
}

uint64_t ps_plan_block(struct ps_piece *piece, const struct ps_item *item, struct ps_run run,
		       uint64_t slot_bytes)
{
	uint64_t alignment = piece->source.route == PINSTAGE_ROUTE_DIRECT ? item->alignment : 1;
	uint64_t table = ps_plan_table_room(piece, item, piece->copy_op_count + 1);
	struct share share = item->saved ? share_of_save(item, run) : share_of_load(item, run);
	uint64_t lead = share.block.stored_at % alignment, position = 0;
	struct ps_request *request = ps_piece_last_request(piece);
	bool joins = ps_request_continues(request, ps_item_stored_file(item), share.offset, 0);

	if (joins)
		position = (uint64_t)(request->data - piece->slot) + share.block.stored_at -
			   request->offset;
	/* A load of the stored bytes as they are may have put the request anywhere in the slot. */
	joins = joins && position % PS_BLOCK_ALIGNMENT == 0;
	if (!joins)
		position = ps_round_up(piece->used, ps_max(alignment, PS_BLOCK_ALIGNMENT)) + lead;
	if (ps_round_up(position + share.block.stored_bytes, alignment) + table > slot_bytes)
		return 0;
	add_block_copy(piece, item, &share, position);
	if (!joins) {
		uint64_t offset = item->saved ? share.offset : share.offset - lead;

		request = ps_plan_request(piece, item,
					  piece->slot + (position + offset - share.block.stored_at),
					  offset);
	}
	request->needed = share.end - request->offset;
	request->length = ps_round_up(request->needed, item->saved ? 1 : alignment);
	request->payload += share.payload;
	piece->used = ps_round_up(position + share.block.stored_bytes, item->saved ? 1 : alignment);
	return share.payload;
}
