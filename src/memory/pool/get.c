/* SPDX-License-Identifier: MIT */
/*
 * This file lends a pool's blocks: out of a region that the pool holds, out of a new one, or after
 * a wait.
 */
#include "base/thread.h"
#include "memory/pool/pool.h"

/* Smaller blocks share regions that have a huge page each. */
#define SMALL_BLOCK PS_MIB

struct request {
	uint64_t bytes; /* The size is a whole number of pages. */
	enum ps_block_state state;
	bool pressed; /* No region can be added, so any block that fits will do. */
	struct ps_block *block;
};

/* Returns the bytes of the blocks that the caller has out. */
static uint64_t bytes_out(const struct pinstage_pool *pool)
{
	return pool->counts.used_bytes - pool->counts.slot_bytes;
}

static bool on_hugetlb(const struct pinstage_pool *pool)
{
	return ps_pages_are_hugetlb(pool->options.pages);
}

static inline void count_out(struct pinstage_pool *pool, struct request *request,
			     struct ps_block *block)
{
	struct pinstage_pool_info *counts = &pool->counts;
	bool for_caller = request->state == PS_BLOCK_LENT;

	ps_pool_policy_note_use(&pool->policy, counts->used_bytes + request->bytes,
				for_caller ? bytes_out(pool) : 0);
	counts->used_bytes += request->bytes;
	counts->peak_used_bytes = ps_max(counts->peak_used_bytes, counts->used_bytes);
	counts->slot_bytes += for_caller ? 0 : request->bytes;
	counts->gets += for_caller;
	pool->blocks_out += for_caller;
	request->block = block;
}

static void lend_whole(struct pinstage_pool *pool, struct request *request, struct ps_block *block)
{
	ps_heap_take(&pool->heap, block, request->bytes, request->state);
	count_out(pool, request, block);
}

/* Slots stay for long, so they take the upper end and leave the caller's blocks together. */
static void lend_part(struct pinstage_pool *pool, struct request *request, struct ps_block *block)
{
	uint64_t spare = ps_heap_bytes(&pool->heap, block->pages) - request->bytes;

	if (spare && request->state == PS_BLOCK_SLOTS)
		block = ps_heap_cut(&pool->heap, block, spare);
	else if (spare)
		ps_heap_cut(&pool->heap, block, request->bytes);
	lend_whole(pool, request, block);
}

/*
 * Returns whether the memory that cannot be released stays within the slack, if a whole region is
 * lent for this request.
 */
static bool close_enough(const struct pinstage_pool *pool, const struct request *request,
			 const struct ps_block *whole)
{
	uint64_t stranded = pool->heap.bytes - pool->heap.idle_bytes - pool->counts.used_bytes;
	uint64_t waste = whole->arena->bytes - request->bytes;

	if (!waste || request->state == PS_BLOCK_SLOTS)
		return !waste;
	return request->bytes >= SMALL_BLOCK &&
	       stranded + waste <= ps_pool_policy_slack(pool->policy.peak_bytes);
}

/*
 * Returns whether a request may cut a region that was made for a larger block, and so keep it from
 * being released. Slots would keep it for long, but a new region might cost the pool its reserve.
 * One small block never keeps a large part of the budget while there is a choice.
 */
static bool may_cut(const struct pinstage_pool *pool, const struct request *request,
		    const struct ps_block *block)
{
	if (request->pressed || on_hugetlb(pool) || block->arena->kind != PS_ARENA_SINGLE)
		return true;
	if (request->state == PS_BLOCK_SLOTS)
		return pool->heap.reserve_bytes;
	return pool->policy.steady ||
	       (ps_pool_policy_alone(&pool->policy, bytes_out(pool)) &&
		block->arena->bytes - request->bytes <= pool->counts.max_bytes / 4);
}

static bool lend_held(struct pinstage_pool *pool, struct request *request)
{
	struct ps_block *part, *whole, *best;

	ps_heap_cool(&pool->heap);
	if (request->pressed)
		ps_heap_cut_tails(&pool->heap);
	part = ps_heap_fit(&pool->heap, &pool->heap.parts, request->bytes);
	whole = ps_heap_fit(&pool->heap, &pool->heap.whole, request->bytes);
	best = part && (!whole || part->pages <= whole->pages ||
			part->arena->kind != PS_ARENA_SINGLE)
		       ? part
		       : whole;

	if (best && may_cut(pool, request, best))
		lend_part(pool, request, best);
	else if (whole && close_enough(pool, request, whole))
		lend_whole(pool, request, whole);
	else if (part && request->state == PS_BLOCK_LENT)
		lend_part(pool, request, part);
	return request->block;
}

/*
 * Returns the size of the region to make for a request, or 0 if the budget has no room even without
 * the idle regions.
 */
static uint64_t size_region(const struct pinstage_pool *pool, const struct request *request)
{
	uint64_t room = pool->counts.max_bytes - (pool->counts.held_bytes - pool->heap.idle_bytes);
	uint64_t bytes = request->bytes;

	if (bytes > room)
		return 0;
	if (bytes < SMALL_BLOCK && request->state == PS_BLOCK_LENT && !on_hugetlb(pool) &&
	    !request->pressed)
		bytes = ps_min(ps_round_up(PS_HUGE_PAGE, bytes), ps_round_down(room, bytes));
	return ps_round_up(bytes, pool->unit);
}

static uint64_t excess_bytes(uint64_t bytes, uint64_t limit)
{
	return bytes - ps_min(bytes, limit);
}

/* Evicts the idle regions that the budget or the policy leaves no room for. */
static uint64_t make_room(struct pinstage_pool *pool, const struct request *request, uint64_t bytes,
			  struct ps_heap_arena **chain)
{
	uint64_t peak = ps_max(pool->policy.peak_bytes, pool->counts.used_bytes + request->bytes);
	uint64_t frugal = pool->heap.reserve_bytes + peak + ps_pool_policy_slack(peak);
	uint64_t held = pool->counts.held_bytes + bytes, evicted;

	evicted = ps_pool_evict_locked(pool, excess_bytes(held, request->pressed ? 0 : frugal),
				       false, chain);
	return evicted + ps_pool_evict_locked(pool,
					      excess_bytes(held - evicted, pool->counts.max_bytes),
					      true, chain);
}

/*
 * Lets go of the lock while it makes the region. Meanwhile the evicted regions or the new one count
 * against the budget, whichever is more.
 */
static int lend_new(struct pinstage_pool *pool, struct request *request, uint64_t bytes)
{
	bool common = bytes > request->bytes && !on_hugetlb(pool);
	struct ps_heap_arena *chain = NULL, *arena = NULL;
	uint64_t evicted = make_room(pool, request, bytes, &chain);
	int err;

	ps_pool_begin_move_locked(pool, excess_bytes(bytes, evicted));
	pthread_mutex_unlock(&pool->lock);
	ps_pool_drop_arenas(chain);
	err = ps_pool_make_arena(pool, bytes, common ? PS_ARENA_COMMON : PS_ARENA_SINGLE, &arena);
	pthread_mutex_lock(&pool->lock);

	if (!err)
		err = ps_pool_add_arena_locked(pool, arena);
	if (!err) {
		lend_part(pool, request, arena->blocks);
		pool->counts.misses += request->state == PS_BLOCK_LENT;
		if (!common && request->state == PS_BLOCK_LENT)
			ps_pool_policy_note_miss(&pool->policy, request->bytes);
	} else if (arena) {
		pthread_mutex_unlock(&pool->lock);
		ps_pool_drop_arenas(arena);
		pthread_mutex_lock(&pool->lock);
	}
	ps_pool_end_move_locked(pool, err ? ps_max(bytes, evicted) : excess_bytes(evicted, bytes));
	return err;
}

/*
 * Leaves the request without a block if the budget is spent. This function lets go of the lock
 * while it works.
 */
static int lend_somehow(struct pinstage_pool *pool, struct request *request)
{
	uint64_t bytes;
	int err = 0;

	if (pool->counts.pending_bytes) {
		pthread_mutex_unlock(&pool->lock);
		ps_pool_poll_fences(pool, true);
		pthread_mutex_lock(&pool->lock);
	}
	request->pressed = false;
	if (lend_held(pool, request))
		return 0;
	bytes = size_region(pool, request);
	if (bytes)
		err = lend_new(pool, request, bytes);
	if (request->block || (err && err != -ENOMEM))
		return err;

	request->pressed = true;
	if (lend_held(pool, request))
		return 0;
	/* The system has no room, and might have without the regions that are idle. */
	bytes = pool->heap.idle_bytes ? size_region(pool, request) : 0;
	return bytes ? lend_new(pool, request, bytes) : err;
}

static void sleep_until(struct pinstage_pool *pool, uint64_t deadline)
{
	pool->waiters++;
	ps_wait_until(&pool->changed, &pool->lock, deadline);
	pool->waiters--;
}

/* The budget is not spent just because other threads' regions are on their way in or out. */
static int lend_unless_spent(struct pinstage_pool *pool, struct request *request)
{
	int err = lend_somehow(pool, request);
	uint64_t moves = pool->moves_begun;

	while (!err && !request->block && pool->moves_ended < moves &&
	       request->bytes <= pool->counts.max_bytes - pool->counts.used_bytes) {
		sleep_until(pool, PS_NEVER);
		err = lend_somehow(pool, request);
	}
	return err;
}

static int fail_spent(const struct pinstage_pool *pool, int errnum, uint64_t bytes,
		      const char *remedy)
{
	const struct pinstage_pool_info *counts = &pool->counts;

	return ps_fail(errnum,
		       "no room for %s in a budget of %s, with %s in use, %s of that by queues; %s",
		       PS_SIZE(bytes), PS_SIZE(counts->max_bytes), PS_SIZE(counts->used_bytes),
		       PS_SIZE(counts->slot_bytes), remedy);
}

/* A request is hopeless if only queues hold blocks, since they keep their slots. */
static bool is_hopeless(const struct pinstage_pool *pool, uint64_t bytes)
{
	return bytes > pool->counts.max_bytes - pool->counts.slot_bytes ||
	       (!bytes_out(pool) && pool->moves_ended == pool->moves_begun);
}

/* No driver tells of an event without a thread of its own, so fences are polled. */
static int await_change(struct pinstage_pool *pool, uint64_t bytes, uint64_t since,
			uint64_t deadline)
{
	uint64_t now = ps_now();

	if (is_hopeless(pool, bytes))
		return fail_spent(pool, ENOMEM, bytes, "raise the budget, or lower theirs");
	if (pool->lost_bytes)
		return ps_error_raise(&pool->lost_error);
	if (now >= deadline)
		return fail_spent(pool, ETIMEDOUT, bytes, "put blocks back or raise the budget");
	if (pool->counts.pending_bytes)
		deadline = ps_min(deadline, now + ps_nap(now - since));
	sleep_until(pool, deadline);
	return 0;
}

static int lend_in_time(struct pinstage_pool *pool, struct request *request, int64_t timeout_ns)
{
	int err = lend_unless_spent(pool, request);
	uint64_t since = ps_now(), deadline = ps_deadline(timeout_ns);

	pool->counts.waits += !err && !request->block;
	while (!err && !request->block) {
		err = await_change(pool, request->bytes, since, deadline);
		if (!err)
			err = lend_somehow(pool, request);
	}
	return err;
}

static inline int check_size(const struct pinstage_pool *pool, uint64_t size,
			     struct request *request)
{
	uint64_t in_page = ps_heap_bytes(&pool->heap, 1) - 1;

	if (!size)
		return ps_fail(EINVAL, "a block cannot be empty; ask for at least one byte");
	if (size > pool->counts.max_bytes)
		return ps_fail(ENOMEM,
			       "%s is more than the whole budget of %s; ask for less or raise it",
			       PS_SIZE(size), PS_SIZE(pool->counts.max_bytes));
	request->bytes = (size + in_page) & ~in_page;
	return 0;
}

int pinstage_pool_get(struct pinstage_pool *pool, uint64_t size, int64_t timeout_ns, void **block)
{
	struct request request = { .state = PS_BLOCK_LENT };
	struct ps_block *hot;
	int err = block ? ps_check(pool) : ps_fail_null("the out-pointer");

	if (err)
		return err;
	err = check_size(pool, size, &request);
	if (err)
		return ps_pool_label(pool, err);
	pthread_mutex_lock(&pool->lock);
	hot = ps_heap_take_hot(&pool->heap, request.bytes);
	if (hot)
		count_out(pool, &request, hot);
	else if (!lend_held(pool, &request))
		err = lend_in_time(pool, &request, timeout_ns);
	if (!err)
		*block = ps_block_data(&pool->heap, request.block);
	pthread_mutex_unlock(&pool->lock);
	return ps_pool_label(pool, err);
}

int ps_pool_draw_slots(struct pinstage_pool *pool, uint64_t bytes, char **data,
		       struct pinstage_region **region)
{
	struct request request = { .state = PS_BLOCK_SLOTS };
	int err = check_size(pool, bytes, &request);

	if (err)
		return ps_pool_label(pool, err);
	pthread_mutex_lock(&pool->lock);
	err = lend_unless_spent(pool, &request);
	if (!err && !request.block)
		err = fail_spent(pool, ENOMEM, bytes, "make the queue first, or raise the budget");
	if (!err) {
		*data = ps_block_data(&pool->heap, request.block);
		*region = request.block->arena->region;
		ps_pool_wake_locked(pool); /* A waiter's request may now be hopeless. */
	}
	pthread_mutex_unlock(&pool->lock);
	return ps_pool_label(pool, err);
}
