/* SPDX-License-Identifier: MIT */
/* This file makes and destroys pools, and adds and evicts their regions. */
#include "memory/pool/pool.h"

#include "base/label.h"
#include "base/sized.h"
#include "base/thread.h"
#include "os/limits.h"
#include "os/memory_budget.h"

#include <stdlib.h>

int ps_pool_make_arena(const struct pinstage_pool *pool, uint64_t bytes, enum ps_arena_kind kind,
		       struct ps_heap_arena **out)
{
	struct pinstage_region *region;
	struct ps_heap_arena *arena;
	int err = ps_region_alloc_internal(bytes, &pool->options, &region);

	if (err)
		return err;
	arena = ps_arena_new(&pool->heap, region->data, bytes, kind);
	if (!arena) {
		pinstage_region_release(region);
		return ps_fail_memory();
	}
	arena->region = region;
	arena->pinned_bytes = ps_region_describe(region).pinned_bytes;
	*out = arena;
	return 0;
}

void ps_pool_drop_arenas(struct ps_heap_arena *chain)
{
	while (chain) {
		struct ps_heap_arena *arena = chain;

		chain = arena->next;
		ps_pages_unmap(&arena->snapshot);
		pinstage_region_release(arena->region);
		free(arena);
	}
}

/* Nobody else attaches a pool's regions, so their fallbacks stand still. */
int ps_pool_add_arena_locked(struct pinstage_pool *pool, struct ps_heap_arena *arena)
{
	if (!ps_heap_add(&pool->heap, arena))
		return ps_fail_memory();
	pool->counts.fallbacks |= arena->region->fallbacks;
	pool->counts.peak_held_bytes =
		ps_max(pool->counts.peak_held_bytes, pool->counts.held_bytes);
	return 0;
}

uint64_t ps_pool_evict_locked(struct pinstage_pool *pool, uint64_t bytes, bool reserve_too,
			      struct ps_heap_arena **chain)
{
	uint64_t evicted = 0;
	struct ps_heap_arena *arena;

	ps_heap_cool(&pool->heap);
	while (evicted < bytes && (arena = ps_heap_evict(&pool->heap, reserve_too))) {
		evicted += arena->bytes;
		arena->next = *chain;
		*chain = arena;
	}
	return evicted;
}

static int import_options(struct pinstage_pool_options *ours,
			  struct pinstage_region_options *regions,
			  const struct pinstage_pool_options *theirs)
{
	uint64_t unit;
	int err = ps_sized_import(ours, theirs, PS_SIZED(pool_options));

	if (!err)
		err = ps_region_import_options(regions, ours->regions, PINSTAGE_ORIGIN_ALLOCATED);
	if (!err)
		err = ps_check_flags(ours->flags, PINSTAGE_POOL_COPY_ON_FORK, "pool");
	if (err)
		return err;
	unit = ps_pages_unit(regions->pages);
	if (!ours->max_bytes)
		ours->max_bytes = ps_max(ps_memory_budget(ps_region_placement(regions)) / 2, unit);
	if (ours->max_bytes < unit)
		return ps_fail(EINVAL, "a budget of %s is below one page of %s; raise it",
			       PS_SIZE(ours->max_bytes), PS_SIZE(unit));
	if (ours->max_bytes < ours->reserve_bytes)
		return ps_fail(EINVAL, "a budget of %s is below the reserve of %s; raise it",
			       PS_SIZE(ours->max_bytes), PS_SIZE(ours->reserve_bytes));
	ours->max_bytes =
		ps_round_down(ps_min(ours->max_bytes, PS_HEAP_MAX_PAGES * ps_page_size()), unit);
	ours->reserve_bytes = ps_round_up(ps_min(ours->reserve_bytes, ours->max_bytes), unit);
	return 0;
}

static struct pinstage_pool *make_pool(const struct pinstage_pool_options *options,
				       const struct pinstage_region_options *regions)
{
	struct pinstage_pool *pool = ps_labelled_new(struct pinstage_pool, regions->label);

	if (!pool)
		return NULL;
	pool->options = *regions;
	pool->options.label = NULL; /* Errors name the pool, and not the region. */
	if (regions->device)
		ps_object_hold(&regions->device->object);
	pool->unit = ps_pages_unit(regions->pages);
	pool->counts.label = pool->label;
	pool->counts.max_bytes = options->max_bytes;
	pool->heap.page_shift = (unsigned int)__builtin_ctzll(ps_page_size());
	pthread_mutex_init(&pool->fence_lock, NULL);
	pthread_mutex_init(&pool->lock, NULL);
	pthread_cond_init(&pool->changed, NULL);
	TAILQ_INIT(&pool->fences);
	return pool;
}

static int pin_reserve(struct pinstage_pool *pool, uint64_t bytes)
{
	struct ps_heap_arena *arena;
	int err = ps_pool_make_arena(pool, bytes, PS_ARENA_RESERVE, &arena);

	if (err)
		return err;
	pool->counts.held_bytes = bytes;
	err = ps_pool_add_arena_locked(pool, arena);
	if (err)
		ps_pool_drop_arenas(arena);
	return err;
}

int pinstage_pool_create(const struct pinstage_pool_options *options, struct pinstage_pool **pool)
{
	struct pinstage_region_options regions = { 0 };
	struct pinstage_pool *made = NULL;
	struct pinstage_pool_options ours;
	int err = pool ? import_options(&ours, &regions, options) : ps_fail_null("the out-pointer");

	if (!err) {
		made = make_pool(&ours, &regions);
		err = made ? 0 : ps_fail_memory();
	}
	if (!err && ours.reserve_bytes)
		err = pin_reserve(made, ours.reserve_bytes);
	if (!err && (ours.flags & PINSTAGE_POOL_COPY_ON_FORK))
		err = ps_pool_watch_forks(made);
	if (err)
		pinstage_pool_release(made);
	else
		*pool = made;
	return ps_error_label(err, "pool", regions.label);
}

int pinstage_pool_trim(struct pinstage_pool *pool, uint64_t keep_bytes)
{
	struct ps_heap_arena *chain = NULL;
	uint64_t evicted;
	int err = ps_check(pool);

	if (err)
		return err;
	ps_pool_poll_fences(pool, true);
	pthread_mutex_lock(&pool->lock);
	evicted = ps_pool_evict_locked(
		pool, pool->heap.bytes - ps_min(pool->heap.bytes, keep_bytes), true, &chain);
	if (evicted)
		pool->policy = (struct ps_pool_policy){ .peak_bytes = pool->counts.used_bytes };
	ps_pool_begin_move_locked(pool, 0);
	pthread_mutex_unlock(&pool->lock);

	ps_pool_drop_arenas(chain);

	pthread_mutex_lock(&pool->lock);
	ps_pool_end_move_locked(pool, evicted);
	pthread_mutex_unlock(&pool->lock);
	return 0;
}

int pinstage_pool_query(const struct pinstage_pool *pool, struct pinstage_pool_info *info)
{
	struct pinstage_pool_info ours;
	int err = ps_check(pool);

	if (err)
		return err;
	ps_pool_poll_fences(ps_mutable(pool), true);
	pthread_mutex_lock(ps_mutable(&pool->lock));
	ours = pool->counts;
	ours.pinned_bytes = pool->heap.pinned_bytes;
	ours.regions = pool->heap.count;
	pthread_mutex_unlock(ps_mutable(&pool->lock));
	ours.peak_held_bytes = ps_max(ours.peak_held_bytes, ours.held_bytes);
	return ps_sized_export(info, &ours, PS_SIZED(pool_info));
}

int ps_pool_check_for_slots(const struct pinstage_pool *pool, const struct pinstage_device *device)
{
	const struct pinstage_device *ours;
	int err = ps_check(pool);

	if (err)
		return err;
	ours = pool->options.device;
	if (pool->options.flags & (PINSTAGE_REGION_READ_ONLY | PINSTAGE_REGION_WRITE_COMBINED))
		err = ps_fail(EINVAL, "read-only or write-combined memory cannot be a queue's "
				      "slots; use another pool");
	else if (!ps_device_is_host(device) && !(ours && ps_device_shares(ours, device)) &&
		 !(ours && ours->backend == device->backend && ours->backend->attach_has_flags &&
		   (pool->options.flags & PINSTAGE_REGION_PORTABLE)))
		err = ps_fail(
			EXDEV,
			"its memory is not attached in the context of %s; make it on that device",
			device->info.name);
	return ps_pool_label(pool, err);
}

/* A release leaves the thread's last error alone. */
static void await_fences(struct pinstage_pool *pool)
{
	uint64_t since = ps_now();
	struct ps_error before;

	ps_error_save(&before, -EIO);
	for (ps_pool_poll_fences(pool, true); !TAILQ_EMPTY(&pool->fences);
	     ps_pool_poll_fences(pool, true))
		ps_take_nap(ps_now() - since);
	ps_error_raise(&before);
}

void ps_pool_destroy(struct pinstage_pool *pool)
{
	ps_pool_unwatch_forks(pool);
	await_fences(pool);
	for (size_t i = 0; i < pool->heap.count; i++)
		ps_pool_drop_arenas(pool->heap.arenas[i]);
	free(pool->heap.arenas);
	pinstage_device_release(pool->options.device);
	pthread_cond_destroy(&pool->changed);
	pthread_mutex_destroy(&pool->lock);
	pthread_mutex_destroy(&pool->fence_lock);
	free(pool);
}

void pinstage_pool_release(struct pinstage_pool *pool)
{
	struct ps_heap_arena *chain = NULL;
	bool last;

	if (!pool || !ps_object_drop(&pool->object))
		return;
	pthread_mutex_lock(&pool->lock);
	pool->released = true;
	last = !pool->blocks_out;
	if (!last)
		ps_pool_evict_locked(pool, UINT64_MAX, true, &chain);
	pthread_mutex_unlock(&pool->lock);
	ps_pool_drop_arenas(chain);
	if (last)
		ps_pool_destroy(pool);
}
