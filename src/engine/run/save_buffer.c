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

static void take_blocks(struct ps_shelf *shelf, uint64_t bytes, uint64_t max_blocks)
{
	uint64_t size = LARGEST_BLOCK;

	while (bytes && shelf->block_count < max_blocks) {
		void *data;

		size = ps_min(size, ps_round_up(bytes, ps_page_size()));
		if (pinstage_pool_get(shelf->pool, size, 0, &data) == 0) {
			shelf->blocks[shelf->block_count++] = (struct ps_pages){ data, size };
			bytes -= ps_min(bytes, size);
		} else if (size / 2 >= SMALLEST_BLOCK) {
			size = ps_round_down(size / 2, SMALLEST_BLOCK);
		} else {
			return;
		}
	}
}

/* A guess at what tables and alignment add. What finds no place goes through a slot. */
static uint64_t padding_of(const struct pinstage_transfer *transfer, uint64_t bytes,
			   uint64_t pieces)
{
	const struct ps_box *first = &transfer->items->box;
	uint64_t page = ps_page_size(), ranges = ps_min(transfer->ranges, bytes);
	uint64_t padding = SMALLEST_BLOCK + pieces * page + ranges * sizeof(struct ps_scrap);

	if (transfer->item_count == 1 && ps_box_straight(first) && first->file.offset % page == 0 &&
	    transfer->items->unit == 1)
		return 0;
	if (transfer->items->route != PINSTAGE_ROUTE_BUFFERED)
		padding += ps_min(2 * ranges * page, bytes / 32);
	return padding;
}

/* The padding is asked for by itself, so that a reserve of just the source's size is used. */
int ps_shelf_open(struct pinstage_transfer *transfer)
{
	struct pinstage_pool *pool = transfer->options.pool;
	struct ps_shelf *shelf = &transfer->shelf;
	uint64_t bytes = ps_min(transfer->info.total_bytes,
				ps_min(pool->counts.max_bytes, ps_memory_total()));
	uint64_t max_blocks = bytes / LARGEST_BLOCK + SPARE_BLOCKS;
	uint64_t pieces = bytes / transfer->queue->sizing.slot_bytes + transfer->stretch_count +
			  ps_min(transfer->ranges, bytes) / PS_PIECE_SPANS;

	ps_object_hold(&pool->object);
	shelf->pool = pool;
	shelf->max_places = 4 * (pieces + max_blocks);
	shelf->blocks = calloc(max_blocks, sizeof(*shelf->blocks));
	shelf->places = calloc(shelf->max_places, sizeof(*shelf->places));
	if (!shelf->blocks || !shelf->places)
		return ps_fail_memory();
	take_blocks(shelf, bytes, max_blocks);
	take_blocks(shelf, padding_of(transfer, bytes, pieces), max_blocks);
	return 0;
}

/* What the planner needs to make any headway. */
static uint64_t least_room(const struct ps_stretch *stretch)
{
	const struct ps_item *item = stretch->item;

	return stretch->route == PINSTAGE_ROUTE_DIRECT ? item->alignment * ps_min(item->unit, 2)
						       : item->unit;
}

bool ps_shelf_find_room(struct ps_shelf *shelf, const struct ps_stretch *stretch)
{
	while (shelf->current < shelf->block_count &&
	       shelf->blocks[shelf->current].bytes - shelf->used < least_room(stretch)) {
		shelf->current++;
		shelf->used = 0;
	}
	return shelf->current < shelf->block_count && shelf->filled < shelf->max_places;
}

bool ps_shelf_fill(struct ps_shelf *shelf, struct ps_stretch *stretch, uint64_t slot_bytes,
		   struct ps_piece *piece)
{
	const struct ps_pages *block;
	struct ps_place *place;

	if (!ps_shelf_find_room(shelf, stretch))
		return false;
	block = &shelf->blocks[shelf->current];
	place = &shelf->places[shelf->filled++];
	*place = (struct ps_place){ *stretch, block->data + shelf->used,
				    ps_min(slot_bytes, block->bytes - shelf->used) };
	ps_plan_piece(stretch, place->data, place->room, piece);
	shelf->used += ps_round_up(piece->used, ps_page_size());
	return true;
}

void ps_shelf_return(struct ps_shelf *shelf)
{
	while (shelf->block_count)
		pinstage_pool_put(shelf->pool, shelf->blocks[--shelf->block_count].data, NULL);
}

void ps_shelf_close(struct ps_shelf *shelf)
{
	ps_shelf_return(shelf);
	pinstage_pool_release(shelf->pool);
	free(shelf->places);
	free(shelf->blocks);
}
