/* SPDX-License-Identifier: MIT */
/*
 * A pool's books: its regions, and the blocks that they are cut into. Nothing is kept in the memory
 * itself, and lending or taking back a block allocates nothing. Pure, and guarded by the pool.
 */
#ifndef PS_MEMORY_POOL_HEAP_H
#define PS_MEMORY_POOL_HEAP_H

#include "os/pages.h"

#include <pinstage/common.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

enum ps_block_state {
	PS_BLOCK_NONE, /* no block starts at this page */
	PS_BLOCK_FREE,
	PS_BLOCK_HOT, /* free, but neither joined to its neighbours nor in a bin */
	PS_BLOCK_LENT,
	PS_BLOCK_PENDING, /* put back behind a fence */
	PS_BLOCK_SLOTS,	  /* a queue's */
};

struct ps_block {
	LIST_ENTRY(ps_block) link; /* in a bin, while it is free */
	struct ps_arena *arena;
	uint32_t pages;
	uint32_t pages_before; /* of its lower neighbour; 0 if it is the first */
	uint32_t pages_asked;
	enum ps_block_state state;
};

enum ps_arena_kind {
	PS_ARENA_SINGLE, /* made for one block, and cut only on request */
	PS_ARENA_COMMON, /* made to be cut */
	PS_ARENA_RESERVE,
};

/* A region, with a record for each page. Only those where a block has started are ever touched. */
struct ps_arena {
	struct pinstage_region *region;
	char *data;
	uint64_t bytes;
	uint64_t pinned_bytes;
	enum ps_arena_kind kind;
	uint32_t pages;
	uint64_t idle_since;	  /* 0 while a block is out */
	struct ps_arena *next;	  /* once it has been evicted */
	struct ps_pages snapshot; /* of its lent blocks, for children of fork(); or empty */
	struct ps_block blocks[];
};

#define PS_BINS 512
#define PS_HOT_BLOCKS 16

/* Free blocks by size, sixteen bins to a doubling. */
struct ps_bins {
	uint64_t filled[PS_BINS / 64];
	LIST_HEAD(, ps_block) lists[PS_BINS];
};

struct ps_heap {
	/* The latest to come back, as they were lent. What is asked for next is mostly among them.
	 */
	struct ps_block *hot[PS_HOT_BLOCKS];
	unsigned int hot_count;

	unsigned int page_shift;
	struct ps_arena **arenas; /* by address */
	size_t count, capacity;
	uint64_t bytes; /* of the arenas */
	uint64_t pinned_bytes;
	uint64_t reserve_bytes;
	uint64_t idle_bytes; /* of those with no block out or hot */
	uint64_t clock;
	struct ps_bins whole; /* SINGLE arenas that are idle */
	struct ps_bins parts; /* all other free blocks */
};

/* The largest arena. */
#define PS_HEAP_MAX_PAGES UINT32_MAX

/* NULL if out of memory. It is freed with free(). */
struct ps_arena *ps_arena_new(const struct ps_heap *heap, char *data, uint64_t bytes,
			      enum ps_arena_kind kind);

/* All of it becomes one free block. False if out of memory. */
bool ps_heap_add(struct ps_heap *heap, struct ps_arena *arena);

/* Removes the arena that has been idle longest, and the reserve only if it may and no other is. */
struct ps_arena *ps_heap_evict(struct ps_heap *heap, bool reserve_too);

/* The free block that fits best, to within a sixteenth; or NULL. */
struct ps_block *ps_heap_fit(const struct ps_heap *heap, const struct ps_bins *bins,
			     uint64_t bytes);

/* Cuts a free block after so many bytes, and gives the upper part. Take one of the two next. */
struct ps_block *ps_heap_cut(struct ps_heap *heap, struct ps_block *block, uint64_t bytes);

/* Takes the whole of a free block, for a request of so many bytes. */
void ps_heap_take(struct ps_heap *heap, struct ps_block *block, uint64_t bytes,
		  enum ps_block_state state);

/* Frees what blocks that are out have beyond their requests. None may be hot. */
void ps_heap_cut_tails(struct ps_heap *heap);

/* Makes the hot blocks free ones, which is all that fitting and evicting see. */
void ps_heap_cool(struct ps_heap *heap);

/* The record of the page that starts at this address, or NULL if the heap has no such page. */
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
