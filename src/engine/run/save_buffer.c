/* SPDX-License-Identifier: MIT */
#include "engine/run/queue.h"
#include "memory/pool/pool.h"
#include "os/limits.h"

#include <stdlib.h>

/* A request for more than a pool's reserve would have it replaced, and not be served from it. */
#define LARGEST_BLOCK (256 * PS_MIB)

/* Smaller blocks are the dregs of a pool, and only so many are worth asking for. */
#define SPARE_BLOCKS 256
#define SMALLEST_BLOCK (64 * PS_KIB)

static void take_blocks(struct ps_save_buffer *save_buffer, uint64_t bytes, uint64_t max_blocks)
{
	uint64_t size = LARGEST_BLOCK;

	while (bytes && save_buffer->block_count < max_blocks) {
		void *data;

		size = ps_min(size, ps_round_up(bytes, ps_page_size()));
		if (pinstage_pool_get(save_buffer->pool, size, 0, &data) == 0) {
			save_buffer->blocks[save_buffer->block_count++] =
				(struct ps_pages){ data, size };
			bytes -= ps_min(bytes, size);
		} else if (size / 2 >= SMALLEST_BLOCK) {
			size = ps_round_down(size / 2, SMALLEST_BLOCK);
		} else {
			return;
		}
	}
}

/* Guesses what tables and alignment add. A piece that finds no chunk goes through a slot. */
static uint64_t padding_of(const struct pinstage_transfer *transfer, uint64_t bytes,
			   uint64_t pieces)
{
	const struct ps_box *first = &transfer->job->items->box;
	uint64_t page = ps_page_size(), ranges = ps_min(transfer->job->ranges, bytes);
	uint64_t padding = SMALLEST_BLOCK + pieces * page + ranges * sizeof(struct ps_kernel_entry);

	if (transfer->job->held.saved_view)
		padding += bytes / 64 + transfer->workload.segment_count * PS_BLOCK_BYTES;
	else if (transfer->job->item_count == 1 && ps_box_straight(first) &&
		 first->file.offset % page == 0 && transfer->job->items->unit == 1)
		return 0;
	if (transfer->job->items->route != PINSTAGE_ROUTE_BUFFERED)
		padding += ps_min(2 * ranges * page, bytes / 32);
	return padding;
}

/* The padding is asked for by itself, so that a reserve of just the source's size is used. */
int ps_save_buffer_open(struct pinstage_transfer *transfer)
{
	struct pinstage_pool *pool = transfer->job->options.pool;
	struct ps_save_buffer *save_buffer = &transfer->save_buffer;
	uint64_t bytes = ps_min(transfer->info.total_bytes,
				ps_min(pool->counts.max_bytes, ps_memory_total()));
	uint64_t max_blocks = bytes / LARGEST_BLOCK + SPARE_BLOCKS;
	uint64_t pieces = bytes / transfer->queue->sizing.slot_bytes +
			  transfer->workload.segment_count +
			  ps_min(transfer->job->ranges, bytes) / PS_PIECE_REQUESTS;

	ps_object_hold(&pool->object);
	save_buffer->pool = pool;
	save_buffer->max_chunks = 4 * (pieces + max_blocks);
	save_buffer->blocks = calloc(max_blocks, sizeof(*save_buffer->blocks));
	save_buffer->chunks = calloc(save_buffer->max_chunks, sizeof(*save_buffer->chunks));
	if (!save_buffer->blocks || !save_buffer->chunks)
		return ps_fail_memory();
	take_blocks(save_buffer, bytes, max_blocks);
	take_blocks(save_buffer, padding_of(transfer, bytes, pieces), max_blocks);
	return 0;
}

/* Returns the least room in which the planner makes headway. */
static uint64_t least_room(const struct ps_segment *segment)
{
	const struct ps_item *item = segment->item;

	if (ps_item_blocks(item))
		return ps_plan_least_slot(item);
	return segment->route == PINSTAGE_ROUTE_DIRECT ? item->alignment * ps_min(item->unit, 2)
						       : item->unit;
}

bool ps_save_buffer_find_room(struct ps_save_buffer *save_buffer, const struct ps_segment *segment)
{
	while (save_buffer->current < save_buffer->block_count &&
	       save_buffer->blocks[save_buffer->current].bytes - save_buffer->used <
		       least_room(segment)) {
		save_buffer->current++;
		save_buffer->used = 0;
	}
	return save_buffer->current < save_buffer->block_count &&
	       save_buffer->filled < save_buffer->max_chunks;
}

bool ps_save_buffer_fill(struct ps_save_buffer *save_buffer, struct ps_segment *segment,
			 uint64_t slot_bytes, struct ps_piece *piece)
{
	const struct ps_pages *block;
	struct ps_save_chunk *chunk;

	if (!ps_save_buffer_find_room(save_buffer, segment))
		return false;
	block = &save_buffer->blocks[save_buffer->current];
	chunk = &save_buffer->chunks[save_buffer->filled++];
	*chunk = (struct ps_save_chunk){ *segment, block->data + save_buffer->used,
					 ps_min(slot_bytes, block->bytes - save_buffer->used) };
	ps_plan_piece(segment, chunk->data, chunk->room, piece);
	save_buffer->used += ps_round_up(piece->used, ps_page_size());
	return true;
}

void ps_save_buffer_return(struct ps_save_buffer *save_buffer)
{
	while (save_buffer->block_count)
		pinstage_pool_put(save_buffer->pool,
				  save_buffer->blocks[--save_buffer->block_count].data, NULL);
}

void ps_save_buffer_close(struct ps_save_buffer *save_buffer)
{
	ps_save_buffer_return(save_buffer);
	pinstage_pool_release(save_buffer->pool);
	free(save_buffer->chunks);
	free(save_buffer->blocks);
}
