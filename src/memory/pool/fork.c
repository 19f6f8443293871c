/* SPDX-License-Identifier: MIT */
/*
 * Giving a child of fork() the blocks that a pool has lent.
 *
 * The pinned pages themselves are never inherited: copy-on-write could part the parent from the
 * pages that a device or a direct read is using. Before the fork, lent blocks are copied into a
 * snapshot in ordinary memory, which the child moves to the region's address. The parent keeps the
 * snapshot until a block of that region comes back, so that many workers share one copy. Where
 * memory has no room for a snapshot, it is a private mapping of a scratch file instead.
 */
#include "memory/pool/pool.h"
#include "os/memory_budget.h"
#include "os/scratch_file.h"

#include <string.h>
#include <sysexits.h>
#include <unistd.h>

/* This lock guards the list and the flag. It is taken before a pool's lock, and both are held
 * across the fork. */
static pthread_mutex_t pools_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, pinstage_pool) pools;
static bool snapshot_missing; /* The fork that is under way lacks a snapshot. */

static int handlers_errnum;

/* Counts the bytes of lent pages that the snapshot lacks, and copies them if asked to. */
static uint64_t scan_lent_pages(const struct ps_heap *heap, const struct ps_heap_arena *arena,
				bool fresh, bool copy)
{
	uint64_t page = ps_heap_bytes(heap, 1), stale = 0;

	for (uint32_t first = 0; first < arena->pages; first += arena->blocks[first].pages) {
		const struct ps_block *block = &arena->blocks[first];
		uint64_t end = block->state == PS_BLOCK_LENT ? first + block->pages_asked : first;

		for (uint64_t at = first * page; at < end * page; at += page) {
			if (!fresh &&
			    memcmp(arena->snapshot.data + at, arena->data + at, page) == 0)
				continue;
			stale += page;
			if (copy)
				memcpy(arena->snapshot.data + at, arena->data + at, page);
		}
	}
	return stale;
}

static bool take_snapshot_on_disk(const struct ps_heap *heap, struct ps_heap_arena *arena)
{
	struct ps_scratch_file scratch;
	bool written = true;

	ps_pages_unmap(&arena->snapshot);
	if (!ps_scratch_file_open(&scratch, arena->bytes))
		return false;
	for (uint32_t first = 0; written && first < arena->pages;
	     first += arena->blocks[first].pages) {
		const struct ps_block *block = &arena->blocks[first];
		uint64_t offset = ps_heap_bytes(heap, first);

		if (block->state == PS_BLOCK_LENT)
			written = ps_scratch_file_write(&scratch, arena->data + offset, offset,
							ps_heap_bytes(heap, block->pages_asked));
	}
	written = written && ps_scratch_file_map(&scratch, &arena->snapshot);
	ps_scratch_file_close(&scratch);
	return written;
}

/* Returns false, and leaves the arena without a snapshot, if neither memory nor a disk has room. */
static bool update_snapshot(const struct ps_heap *heap, struct ps_heap_arena *arena)
{
	bool fresh = !arena->snapshot.bytes;
	uint64_t stale = scan_lent_pages(heap, arena, fresh, false);

	if (!stale)
		return true;
	if (ps_memory_budget_check_amortised(stale) ||
	    (fresh && ps_pages_reserve(&arena->snapshot, arena->bytes, PINSTAGE_PAGES_AUTO)))
		return take_snapshot_on_disk(heap, arena);
	scan_lent_pages(heap, arena, fresh, true);
	return true;
}

static void before_fork(void)
{
	struct pinstage_pool *pool;
	struct ps_error last;

	ps_error_save(&last, -EIO);
	pthread_mutex_lock(&pools_lock);
	snapshot_missing = false;
	LIST_FOREACH(pool, &pools, fork_link)
	{
		pthread_mutex_lock(&pool->lock);
		for (size_t i = 0; i < pool->heap.count; i++)
			snapshot_missing |= !update_snapshot(&pool->heap, pool->heap.arenas[i]);
	}
	ps_error_raise(&last);
}

static void unlock_pools(void)
{
	struct pinstage_pool *pool;

	LIST_FOREACH(pool, &pools, fork_link)
	{
		pthread_mutex_unlock(&pool->lock);
	}
	pthread_mutex_unlock(&pools_lock);
}

/*
 * A handler cannot make fork() fail, and a child that went on would crash at its first look at a
 * block. Copying in spite of the memory guard could get the parent killed.
 */
static _Noreturn void end_child(void)
{
	static const char line[] = "pinstage: cannot start a forked child, as neither memory nor "
				   "a disk has room for its copy of a pool's blocks; free some "
				   "blocks, or set TMPDIR to a disk with room\n";

	(void)!write(STDERR_FILENO, line, sizeof(line) - 1);
	_exit(EX_OSERR);
}

/* The child's own children inherit the moved snapshots as they do any memory. */
static void in_child(void)
{
	struct pinstage_pool *pool;

	LIST_FOREACH(pool, &pools, fork_link)
	{
		for (size_t i = 0; i < pool->heap.count; i++)
			snapshot_missing |= !ps_pages_move(&pool->heap.arenas[i]->snapshot,
							   pool->heap.arenas[i]->data);
	}
	if (snapshot_missing)
		end_child();
	unlock_pools();
	LIST_INIT(&pools);
}

static void install_handlers(void)
{
	handlers_errnum = pthread_atfork(before_fork, unlock_pools, in_child);
}

int ps_pool_watch_forks(struct pinstage_pool *pool)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install_handlers);
	if (handlers_errnum)
		return ps_fail_memory();
	pthread_mutex_lock(&pools_lock);
	LIST_INSERT_HEAD(&pools, pool, fork_link);
	pthread_mutex_unlock(&pools_lock);
	pool->copies_on_fork = true;
	return 0;
}

void ps_pool_unwatch_forks(struct pinstage_pool *pool)
{
	if (!pool->copies_on_fork)
		return;
	pthread_mutex_lock(&pools_lock);
	LIST_REMOVE(pool, fork_link);
	pthread_mutex_unlock(&pools_lock);
}
