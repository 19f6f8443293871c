/* SPDX-License-Identifier: MIT */
#ifndef PS_MEMORY_POOL_POOL_H
#define PS_MEMORY_POOL_POOL_H

#include "memory/pool/heap.h"
#include "memory/pool/pool_policy.h"
#include "memory/region/region.h"

#include <pinstage/pool.h>

/* A fence keeps a block that has been put back until an event has passed. */
struct ps_fence {
	struct ps_block *block;
	struct pinstage_device *device;
	void *event;
	TAILQ_ENTRY(ps_fence) link;
};

struct pinstage_pool {
	/* The caller's handle and the queues hold references, but blocks do not. */
	struct ps_object object;
	struct pinstage_region_options options;
	uint64_t unit; /* The size of each region is a multiple of this. */
	bool copies_on_fork;
	LIST_ENTRY(pinstage_pool) fork_link; /* The pools that copy on fork form a list. */

	/*
	 * This lock guards the fences, and is held while the driver is asked about them. It is
	 * taken before the other lock.
	 */
	pthread_mutex_t fence_lock;
	TAILQ_HEAD(, ps_fence) fences; /* The oldest fence comes first. */

	/*
	 * This lock guards all that follows. It is never held across a driver call, or the making
	 * of a region.
	 */
	pthread_mutex_t lock;
	pthread_cond_t changed; /* This says that there may be room now, or a fence to watch. */
	unsigned int waiters;
	uint64_t moves_begun, moves_ended; /* A move is the making or the release of regions. */
	bool released;
	uint64_t blocks_out;		  /* The caller has yet to put these blocks. */
	struct pinstage_pool_info counts; /* The heap keeps the remaining counts. */
	struct ps_pool_policy policy;
	struct ps_heap heap;
	uint64_t lost_bytes; /* These bytes are pending for good, behind work that failed. */
	struct ps_error lost_error;

	char label[];
};

static inline void ps_pool_wake_locked(struct pinstage_pool *pool)
{
	if (pool->waiters)
		pthread_cond_broadcast(&pool->changed);
}

/* Regions count against the budget from before they are made until they have really gone. */
static inline void ps_pool_begin_move_locked(struct pinstage_pool *pool, uint64_t added_bytes)
{
	pool->counts.held_bytes += added_bytes;
	pool->moves_begun++;
}

static inline void ps_pool_end_move_locked(struct pinstage_pool *pool, uint64_t freed_bytes)
{
	pool->counts.held_bytes -= freed_bytes;
	pool->moves_ended++;
	ps_pool_wake_locked(pool);
}

static inline int ps_pool_label(const struct pinstage_pool *pool, int err)
{
	return ps_error_label(err, "pool", pool->label);
}

/* Makes a region and its records. The caller must not hold the lock. */
int ps_pool_make_arena(const struct pinstage_pool *pool, uint64_t bytes, enum ps_arena_kind kind,
		       struct ps_heap_arena **out);

/* Releases a chain of arenas that are in no heap. The caller must not hold the lock. */
void ps_pool_drop_arenas(struct ps_heap_arena *chain);

/* Adds an arena to the heap. Its bytes must have been counted as held already. */
int ps_pool_add_arena_locked(struct pinstage_pool *pool, struct ps_heap_arena *arena);

/* Chains idle arenas until they have so many bytes between them, and returns how many they have. */
uint64_t ps_pool_evict_locked(struct pinstage_pool *pool, uint64_t bytes, bool reserve_too,
			      struct ps_heap_arena **chain);

/* Takes back blocks whose fences have passed: all, or those before the first that has not. */
void ps_pool_poll_fences(struct pinstage_pool *pool, bool all);

/*
 * These two start and stop giving children of fork() a copy of the lent blocks. The caller must not
 * hold the lock.
 */
int ps_pool_watch_forks(struct pinstage_pool *pool);
void ps_pool_unwatch_forks(struct pinstage_pool *pool);

/* Destroys a pool that has been released and has no block out. */
void ps_pool_destroy(struct pinstage_pool *pool);

/* Fails unless the pool's memory can be the slots of a queue on this device. */
int ps_pool_check_for_slots(const struct pinstage_pool *pool, const struct pinstage_device *device);

/*
 * Lends a queue its slots, or gives -ENOMEM without waiting. The region lives until the slots are
 * returned.
 */
int ps_pool_draw_slots(struct pinstage_pool *pool, uint64_t bytes, char **data,
		       struct pinstage_region **region);
void ps_pool_return_slots(struct pinstage_pool *pool, char *data);

#endif
