/* SPDX-License-Identifier: MIT */
/* This file takes a pool's blocks back, at once or behind a fence. */
#include "memory/pool/pool.h"

#include <pinstage/cuda.h>
#include <pinstage/opencl.h>
#include <stdlib.h>

/* A fence is made from the work on a stream, or from a caller's event. */
struct cause {
	struct pinstage_device *device;
	int (*make_event)(struct pinstage_device *device, void *native, void **event);
	void *native;
};

static uint64_t bytes_of(const struct pinstage_pool *pool, const struct ps_block *block)
{
	return ps_heap_bytes(&pool->heap, block->pages_asked);
}

static void take_back_locked(struct pinstage_pool *pool, struct ps_block *block)
{
	uint64_t bytes = bytes_of(pool, block);

	pool->counts.used_bytes -= bytes;
	pool->counts.pending_bytes -= block->state == PS_BLOCK_PENDING ? bytes : 0;
	pool->counts.slot_bytes -= block->state == PS_BLOCK_SLOTS ? bytes : 0;
	if (block->arena->snapshot.bytes)
		ps_pages_unmap(&block->arena->snapshot);
	ps_heap_give_back(&pool->heap, block);
	ps_pool_wake_locked(pool);
}

static void drop_fence(struct ps_fence *fence)
{
	if (fence->event)
		fence->device->backend->event_destroy(fence->device, fence->event);
	pinstage_device_release(fence->device);
	free(fence);
}

/* An event that has failed does not say that the work before it has stopped. */
static void settle_block(struct pinstage_pool *pool, struct ps_block *block, bool failed)
{
	pthread_mutex_lock(&pool->lock);
	if (failed) {
		pool->lost_bytes += bytes_of(pool, block);
		block->arena->region->abandoned = true;
		ps_error_save(
			&pool->lost_error,
			ps_fail(EIO,
				"the budget is spent, and %s of it is behind work that failed: %s",
				PS_SIZE(pool->lost_bytes), pinstage_last_error()));
		ps_pool_wake_locked(pool);
	} else {
		take_back_locked(pool, block);
	}
	pthread_mutex_unlock(&pool->lock);
}

void ps_pool_poll_fences(struct pinstage_pool *pool, bool all)
{
	struct ps_fence *fence, *next;

	pthread_mutex_lock(&pool->fence_lock);
	for (fence = TAILQ_FIRST(&pool->fences); fence; fence = next) {
		int passed = fence->device->backend->event_poll(fence->device, fence->event);

		next = passed || all ? TAILQ_NEXT(fence, link) : NULL;
		if (!passed)
			continue;
		TAILQ_REMOVE(&pool->fences, fence, link);
		settle_block(pool, fence->block, passed < 0);
		drop_fence(fence);
	}
	pthread_mutex_unlock(&pool->fence_lock);
}

static int find_lent_locked(struct pinstage_pool *pool, void *data, struct ps_block **out)
{
	struct ps_block *block = ps_heap_find(&pool->heap, data);

	if (block && (block->state == PS_BLOCK_FREE || block->state == PS_BLOCK_HOT ||
		      block->state == PS_BLOCK_PENDING))
		return ps_fail(EINVAL, "the block at %p has been put already; put each once", data);
	if (!block || block->state != PS_BLOCK_LENT)
		return ps_fail(EINVAL,
			       "%p is not a block that it has lent, or has been put already; pass "
			       "what pinstage_pool_get gave, once",
			       data);
	*out = block;
	return 0;
}

/*
 * Returns true if the caller must now destroy the pool. Otherwise another thread may destroy it as
 * soon as it is unlocked.
 */
static bool count_in_locked(struct pinstage_pool *pool)
{
	return --pool->blocks_out == 0 && pool->released;
}

static int put_now(struct pinstage_pool *pool, void *data)
{
	struct ps_block *block;
	bool last = false;
	int err;

	pthread_mutex_lock(&pool->lock);
	err = ps_pool_label(pool, find_lent_locked(pool, data, &block));
	if (!err) {
		take_back_locked(pool, block);
		last = count_in_locked(pool);
	}
	pthread_mutex_unlock(&pool->lock);
	if (last)
		ps_pool_destroy(pool);
	return err;
}

/* A destruction begins with a poll, so it waits until the lock of the fences has been let go. */
static int post_fence(struct pinstage_pool *pool, void *data, struct ps_fence *fence)
{
	bool last = false;
	int err;

	pthread_mutex_lock(&pool->fence_lock);
	pthread_mutex_lock(&pool->lock);
	err = ps_pool_label(pool, find_lent_locked(pool, data, &fence->block));
	if (!err) {
		fence->block->state = PS_BLOCK_PENDING;
		pool->counts.pending_bytes += bytes_of(pool, fence->block);
		TAILQ_INSERT_TAIL(&pool->fences, fence, link);
		ps_pool_wake_locked(pool);
		last = count_in_locked(pool);
	}
	pthread_mutex_unlock(&pool->lock);
	pthread_mutex_unlock(&pool->fence_lock);
	if (last)
		ps_pool_destroy(pool);
	return err;
}

static int put_behind(struct pinstage_pool *pool, void *data, struct cause cause)
{
	struct ps_fence *fence = calloc(1, sizeof(*fence));
	int err;

	if (!fence)
		return ps_pool_label(pool, ps_fail_memory());
	/*
	 * Without this poll, blocks would count as used until the next miss, and their events would
	 * pile up.
	 */
	ps_pool_poll_fences(pool, false);
	ps_object_hold(&cause.device->object);
	fence->device = cause.device;
	err = ps_pool_label(pool, cause.make_event(cause.device, cause.native, &fence->event));
	if (!err)
		err = post_fence(pool, data, fence);
	if (err)
		drop_fence(fence);
	return err;
}

int pinstage_pool_put(struct pinstage_pool *pool, void *block, struct pinstage_stream *after)
{
	int err = ps_check(pool);

	if (!err && after)
		err = ps_object_check(&after->object, "stream");
	if (err || !block)
		return err;
	if (!after)
		return put_now(pool, block);
	return put_behind(
		pool, block,
		(struct cause){ after->device, after->device->backend->event_mark, after->native });
}

static int put_behind_event(struct pinstage_pool *pool, void *block,
			    const struct ps_backend *backend, void *event)
{
	struct pinstage_device *device;
	int err = ps_check(pool);

	if (err)
		return err;
	device = pool->options.device;
	if (!device)
		err = ps_fail(EINVAL,
			      "it was made without a device; put the block behind a stream");
	else
		err = ps_device_expect(device, backend);
	if (err || !block)
		return ps_pool_label(pool, err);
	return put_behind(pool, block, (struct cause){ device, backend->event_borrow, event });
}

int pinstage_pool_put_cuda(struct pinstage_pool *pool, void *block, struct CUevent_st *after)
{
	return after ? put_behind_event(pool, block, &ps_cuda_backend, after)
		     : ps_fail_null("the event");
}

int pinstage_pool_put_opencl(struct pinstage_pool *pool, void *block, struct _cl_event *after)
{
	return after ? put_behind_event(pool, block, &ps_opencl_backend, after)
		     : ps_fail_null("the event");
}

void ps_pool_return_slots(struct pinstage_pool *pool, char *data)
{
	pthread_mutex_lock(&pool->lock);
	take_back_locked(pool, ps_heap_find(&pool->heap, data));
	pthread_mutex_unlock(&pool->lock);
}
