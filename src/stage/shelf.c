/* SPDX-License-Identifier: MIT */
#include "stage/shelf.h"

#include "host/limits.h"
#include "region/pool.h"

#include <stdlib.h>

/* A request for more than a pool's reserve would have it replaced, and not be served from it. */
#define LARGEST_BLOCK (256 * PS_MIB)

/* Smaller blocks than the largest are the dregs of a pool, and only so many are worth asking for.
 */
#define SPARE_BLOCKS 256

static void take_blocks(struct ps_shelf *shelf, uint64_t bytes, uint64_t max_blocks)
{
	uint64_t size = LARGEST_BLOCK;

	while (bytes && size >= PS_SMALLEST_STRIDE && shelf->block_count < max_blocks) {
		void *data;

		size = ps_min(size, ps_round_up(bytes, PS_SMALLEST_STRIDE));
		if (pinstage_pool_get(shelf->pool, size, 0, &data)) {
			size = ps_round_down(size / 2, PS_SMALLEST_STRIDE);
			continue;
		}
		shelf->blocks[shelf->block_count++] = (struct ps_pages){ data, size };
		bytes -= ps_min(bytes, size);
	}
}

int ps_shelf_open(struct ps_shelf *shelf, struct pinstage_pool *pool, uint64_t bytes,
		  uint64_t pieces)
{
	uint64_t max_blocks = bytes / LARGEST_BLOCK + SPARE_BLOCKS;

	ps_object_hold(&pool->object);
	shelf->pool = pool;
	shelf->max_places = pieces + 2 * max_blocks;
	shelf->blocks = calloc(max_blocks, sizeof(*shelf->blocks));
	shelf->places = calloc(shelf->max_places, sizeof(*shelf->places));
	if (!shelf->blocks || !shelf->places)
		return ps_fail_memory();
	take_blocks(shelf, bytes, max_blocks);
	return 0;
}

bool ps_shelf_fill(struct ps_shelf *shelf, struct ps_stretch *stretch, uint64_t slot_bytes,
		   struct ps_piece *piece)
{
	const struct ps_pages *block;
	struct ps_place *place;

	/* The planner can count on this much. */
	if (shelf->current < shelf->block_count &&
	    shelf->blocks[shelf->current].bytes - shelf->used <
		    ps_min(slot_bytes, PS_SMALLEST_STRIDE)) {
		shelf->current++;
		shelf->used = 0;
	}
	if (shelf->current == shelf->block_count || shelf->filled == shelf->max_places)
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
