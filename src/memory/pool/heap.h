/* SPDX-License-Identifier: MIT */
/*
 * A heap is a pool's record of its regions, and of the blocks that they are cut into. Nothing is
 * kept in the blocks' own memory, and lending or taking back a block allocates nothing. The heap
 * makes no system call, and the pool's lock guards it.
 */
#ifndef PS_MEMORY_POOL_HEAP_H
#define PS_MEMORY_POOL_HEAP_H

#include "os/pages.h"

#include <pinstage/common.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

enum ps_block_state {
	PS_BLOCK_NONE, /* No block starts at this page. */
	PS_BLOCK_FREE,
	PS_BLOCK_HOT, /* The block is free, but neither joined to its neighbours nor in a bin. */
	PS_BLOCK_LENT,
	PS_BLOCK_PENDING, /* The block was put back behind a fence. */
	PS_BLOCK_SLOTS,	  /* The block holds a queue's slots. */
};

struct ps_block {
	LIST_ENTRY(ps_block) link; /* A free block is listed in a bin. */
	struct ps_heap_arena *arena;
	uint32_t pages;
	/* This is the size of the lower neighbour, or 0 for the first block. */
	uint32_t pages_before;
	uint32_t pages_asked;
	enum ps_block_state state;
};

enum ps_arena_kind {
	PS_ARENA_SINGLE, /* The arena was made for one block, and is cut only on request. */
	PS_ARENA_COMMON, /* The arena was made to be cut. */
	PS_ARENA_RESERVE,
};

/*
 * An arena is a region with a record for each page. Only the records of pages where a block has
 * started are ever touched.
 */
struct ps_heap_arena {
	struct pinstage_region *region;
	char *data;
	uint64_t bytes;
	uint64_t pinned_bytes;
	enum ps_arena_kind kind;
	uint32_t pages;
	uint64_t idle_since;	    /* This time is 0 while a block is out. */
	struct ps_heap_arena *next; /* Evicted arenas are chained through this. */
	/* This copy of the lent blocks is for children of fork(). It may be empty. */
	struct ps_pages snapshot;
	struct ps_block blocks[];
};

#define PS_BINS 512
#define PS_HOT_BLOCKS 16

/* The bins list free blocks by size, with sixteen bins to each doubling. */
struct ps_bins {
	uint64_t filled[PS_BINS / 64];
	LIST_HEAD(, ps_block) lists[PS_BINS];
};

struct ps_heap {
	/*
	 * Hot blocks are the latest to come back, and keep the size that they were lent with. The
	 * next request is mostly for one of them.
	 */
	struct ps_block *hot[PS_HOT_BLOCKS];
	unsigned int hot_count;

	unsigned int page_shift;
	struct ps_heap_arena **arenas; /* The arenas are sorted by address. */
	size_t count, capacity;
	uint64_t bytes; /* This is the size of all arenas. */
	uint64_t pinned_bytes;
	uint64_t reserve_bytes;
	uint64_t idle_bytes; /* An idle arena has no block out or hot. */
	uint64_t clock;
	struct ps_bins whole; /* These bins hold the idle SINGLE arenas. */
	struct ps_bins parts; /* These bins hold all other free blocks. */
};

/* No arena has more pages than this. */
#define PS_HEAP_MAX_PAGES UINT32_MAX

/* Returns NULL if out of memory. The caller frees the arena with free(). */
struct ps_heap_arena *ps_arena_new(const struct ps_heap *heap, char *data, uint64_t bytes,
				   enum ps_arena_kind kind);

/* Adds an arena as one free block. Returns false if out of memory. */
bool ps_heap_add(struct ps_heap *heap, struct ps_heap_arena *arena);

/*
 * Removes the arena that has been idle longest. The reserve goes only if reserve_too is set and no
 * other arena is idle.
 */
struct ps_heap_arena *ps_heap_evict(struct ps_heap *heap, bool reserve_too);

/* Returns the free block that fits best, to within a sixteenth, or NULL. */
struct ps_block *ps_heap_fit(const struct ps_heap *heap, const struct ps_bins *bins,
			     uint64_t bytes);

/*
 * Cuts a free block after so many bytes, and returns the upper part. The caller must take one of
 * the two parts next.
 */
struct ps_block *ps_heap_cut(struct ps_heap *heap, struct ps_block *block, uint64_t bytes);

/* Takes the whole of a free block, for a request of so many bytes. */
void ps_heap_take(struct ps_heap *heap, struct ps_block *block, uint64_t bytes,
		  enum ps_block_state state);

/* Frees the pages that lent blocks have beyond their requests. No block may be hot. */
void ps_heap_cut_tails(struct ps_heap *heap);

/* Turns the hot blocks into free ones, since fitting and evicting see only free blocks. */
void ps_heap_cool(struct ps_heap *heap);

/*
 * Returns the record of the page that starts at this address, or NULL if the heap has no such page.
 */
struct ps_block *ps_heap_find(const struct ps_heap *heap, const void *data);

static inline uint64_t ps_heap_bytes(const struct ps_heap *heap, uint64_t pages)
{
	return pages << heap->page_shift;
}

static inline void ps_heap_give_back(struct ps_heap *heap, struct ps_block *block)
{
	if (heap->hot_count == PS_HOT_BLOCKS)
		ps_heap_cool(heap);
	block->state = PS_BLOCK_HOT;
	heap->hot[heap->hot_count++] = block;
}

/* Lends a hot block again that was last asked for with this size; or gives NULL. */
static inline struct ps_block *ps_heap_take_hot(struct ps_heap *heap, uint64_t bytes)
{
	for (unsigned int i = heap->hot_count; i--;) {
		struct ps_block *block = heap->hot[i];

		if (ps_heap_bytes(heap, block->pages_asked) == bytes) {
			heap->hot[i] = heap->hot[--heap->hot_count];
			block->state = PS_BLOCK_LENT;
			return block;
		}
	}
	return NULL;
}

static inline char *ps_block_data(const struct ps_heap *heap, const struct ps_block *block)
{
	return block->arena->data + ps_heap_bytes(heap, (uint64_t)(block - block->arena->blocks));
}

#endif
