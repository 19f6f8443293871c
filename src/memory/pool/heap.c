/* SPDX-License-Identifier: MIT */
#include "memory/pool/heap.h"

#include <stdlib.h>
#include <string.h>

#define BIN_BITS 4

static uint32_t pages_of(const struct ps_heap *heap, uint64_t bytes)
{
	return (uint32_t)(bytes >> heap->page_shift);
}

/* A bin is chosen by the leading five bits of the size, and by how many bits follow them. */
static unsigned int bin_of(uint32_t pages)
{
	unsigned int dropped = 31 - BIN_BITS - (unsigned int)__builtin_clz(pages | 1U << BIN_BITS);

	return (dropped << BIN_BITS) + (pages >> dropped);
}

static bool fills_arena(const struct ps_block *block)
{
	return block->pages == block->arena->pages;
}

static struct ps_bins *bins_of(struct ps_heap *heap, const struct ps_block *block)
{
	return fills_arena(block) && block->arena->kind == PS_ARENA_SINGLE ? &heap->whole
									   : &heap->parts;
}

static void add_to_bin(struct ps_heap *heap, struct ps_block *block)
{
	struct ps_bins *bins = bins_of(heap, block);
	unsigned int bin = bin_of(block->pages);

	block->state = PS_BLOCK_FREE;
	LIST_INSERT_HEAD(&bins->lists[bin], block, link);
	bins->filled[bin / 64] |= UINT64_C(1) << bin % 64;
	if (fills_arena(block)) {
		block->arena->idle_since = ++heap->clock;
		heap->idle_bytes += block->arena->bytes;
	}
}

static void remove_from_bin(struct ps_heap *heap, struct ps_block *block)
{
	struct ps_bins *bins = bins_of(heap, block);
	unsigned int bin = bin_of(block->pages);

	LIST_REMOVE(block, link);
	if (LIST_EMPTY(&bins->lists[bin]))
		bins->filled[bin / 64] &= ~(UINT64_C(1) << bin % 64);
	if (fills_arena(block)) {
		block->arena->idle_since = 0;
		heap->idle_bytes -= block->arena->bytes;
	}
}

/* Returns the block's upper neighbour, or NULL. */
static struct ps_block *block_after(struct ps_block *block)
{
	struct ps_block *next = block + block->pages;

	return next < block->arena->blocks + block->arena->pages ? next : NULL;
}

static void resize_block(struct ps_block *block, uint32_t pages)
{
	block->pages = pages;
	if (block_after(block))
		block_after(block)->pages_before = pages;
}

struct ps_block *ps_heap_fit(const struct ps_heap *heap, const struct ps_bins *bins, uint64_t bytes)
{
	uint32_t pages = pages_of(heap, bytes);
	unsigned int bin = bin_of(pages);
	struct ps_block *block, *best = NULL;

	LIST_FOREACH(block, &bins->lists[bin], link)
	{
		if (block->pages == pages)
			return block;
		if (block->pages > pages && (!best || block->pages < best->pages))
			best = block;
	}
	for (bin++; !best && bin < PS_BINS; bin += 64 - bin % 64) {
		uint64_t above = bins->filled[bin / 64] >> bin % 64;

		if (above)
			best = LIST_FIRST(&bins->lists[bin + (unsigned int)__builtin_ctzll(above)]);
	}
	return best;
}

static struct ps_block *shelve_tail(struct ps_heap *heap, struct ps_block *block, uint32_t pages)
{
	struct ps_block *tail = block + pages;

	tail->arena = block->arena;
	resize_block(tail, block->pages - pages);
	resize_block(block, pages);
	add_to_bin(heap, tail);
	return tail;
}

struct ps_block *ps_heap_cut(struct ps_heap *heap, struct ps_block *block, uint64_t bytes)
{
	struct ps_block *upper;

	remove_from_bin(heap, block);
	upper = shelve_tail(heap, block, pages_of(heap, bytes));
	add_to_bin(heap, block);
	return upper;
}

void ps_heap_take(struct ps_heap *heap, struct ps_block *block, uint64_t bytes,
		  enum ps_block_state state)
{
	remove_from_bin(heap, block);
	block->state = state;
	block->pages_asked = pages_of(heap, bytes);
}

/* Only a block that fills its arena is lent with more than it asked for. */
void ps_heap_cut_tails(struct ps_heap *heap)
{
	for (size_t i = 0; i < heap->count; i++) {
		struct ps_block *block = heap->arenas[i]->blocks;

		if (block->state != PS_BLOCK_FREE && block->pages > block->pages_asked)
			shelve_tail(heap, block, block->pages_asked);
	}
}

static void join_blocks(struct ps_block *lower, struct ps_block *upper)
{
	upper->state = PS_BLOCK_NONE;
	resize_block(lower, lower->pages + upper->pages);
}

static void set_free(struct ps_heap *heap, struct ps_block *block)
{
	struct ps_block *upper = block_after(block), *lower = block - block->pages_before;

	if (upper && upper->state == PS_BLOCK_FREE) {
		remove_from_bin(heap, upper);
		join_blocks(block, upper);
	}
	if (lower->state == PS_BLOCK_FREE) {
		remove_from_bin(heap, lower);
		join_blocks(lower, block);
		block = lower;
	}
	add_to_bin(heap, block);
}

void ps_heap_cool(struct ps_heap *heap)
{
	for (unsigned int i = 0; i < heap->hot_count; i++)
		set_free(heap, heap->hot[i]);
	heap->hot_count = 0;
}

/* Returns how many arenas start at or below an address. */
static size_t count_arenas_below(const struct ps_heap *heap, const void *data)
{
	size_t low = 0, high = heap->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if ((uintptr_t)heap->arenas[middle]->data <= (uintptr_t)data)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct ps_block *ps_heap_find(const struct ps_heap *heap, const void *data)
{
	size_t below = count_arenas_below(heap, data);
	struct ps_heap_arena *arena = below ? heap->arenas[below - 1] : NULL;
	uint64_t offset = arena ? (uintptr_t)data - (uintptr_t)arena->data : 0;

	if (!arena || offset >= arena->bytes ||
	    ps_heap_bytes(heap, pages_of(heap, offset)) != offset)
		return NULL;
	return &arena->blocks[pages_of(heap, offset)];
}

struct ps_heap_arena *ps_arena_new(const struct ps_heap *heap, char *data, uint64_t bytes,
				   enum ps_arena_kind kind)
{
	uint32_t pages = pages_of(heap, bytes);
	struct ps_heap_arena *arena = calloc(1, sizeof(*arena) + pages * sizeof(arena->blocks[0]));

	if (!arena)
		return NULL;
	arena->data = data;
	arena->bytes = bytes;
	arena->kind = kind;
	arena->pages = pages;
	arena->blocks[0] = (struct ps_block){ .arena = arena, .pages = pages };
	return arena;
}

bool ps_heap_add(struct ps_heap *heap, struct ps_heap_arena *arena)
{
	size_t at = count_arenas_below(heap, arena->data);

	if (heap->count == heap->capacity) {
		size_t capacity = 2 * heap->capacity + 16;
		struct ps_heap_arena **larger =
			realloc(heap->arenas, capacity * sizeof(struct ps_heap_arena *));

		if (!larger)
			return false;
		heap->arenas = larger;
		heap->capacity = capacity;
	}
	memmove(heap->arenas + at + 1, heap->arenas + at,
		(heap->count++ - at) * sizeof(struct ps_heap_arena *));
	heap->arenas[at] = arena;
	heap->bytes += arena->bytes;
	heap->reserve_bytes += arena->kind == PS_ARENA_RESERVE ? arena->bytes : 0;
	heap->pinned_bytes += arena->pinned_bytes;
	add_to_bin(heap, arena->blocks);
	return true;
}

struct ps_heap_arena *ps_heap_evict(struct ps_heap *heap, bool reserve_too)
{
	uint64_t oldest = UINT64_MAX;
	struct ps_heap_arena *arena;
	size_t at = 0;

	for (size_t i = 0; i < heap->count; i++) {
		uint64_t since = heap->arenas[i]->idle_since;

		if (since && heap->arenas[i]->kind == PS_ARENA_RESERVE)
			since = reserve_too ? heap->clock + 1 : 0;
		if (since && since < oldest) {
			oldest = since;
			at = i;
		}
	}
	if (oldest == UINT64_MAX)
		return NULL;
	arena = heap->arenas[at];
	remove_from_bin(heap, arena->blocks);
	memmove(heap->arenas + at, heap->arenas + at + 1,
		(--heap->count - at) * sizeof(struct ps_heap_arena *));
	heap->bytes -= arena->bytes;
	heap->reserve_bytes -= arena->kind == PS_ARENA_RESERVE ? arena->bytes : 0;
	heap->pinned_bytes -= arena->pinned_bytes;
	return arena;
}
