/* SPDX-License-Identifier: MIT */
/* This file has the calls that take and put back batches, and that move a loader's cursor. */
#include "base/thread.h"
#include "loader/loader.h"

static int fail_not_yet(void)
{
	return ps_fail(ETIMEDOUT, "the next batch has not arrived; wait again");
}

static bool take_turn_locked(struct pinstage_loader *loader, uint64_t deadline)
{
	while (loader->turn_taken)
		if (!ps_wait_until(&loader->for_callers, &loader->lock, deadline))
			return false;
	loader->turn_taken = true;
	return true;
}

static void pass_turn_locked(struct pinstage_loader *loader)
{
	loader->turn_taken = false;
	pthread_cond_broadcast(&loader->for_callers);
}

static void begin_locked(struct pinstage_loader *loader, struct ps_cursor cursor)
{
	loader->taken = cursor;
	loader->planned = cursor;
	loader->running = true;
	ps_stats_begin_locked(loader);
	pthread_cond_signal(&loader->for_prefetcher);
}

static bool is_filled_locked(const struct pinstage_loader *loader)
{
	return !TAILQ_EMPTY(&loader->loading) && TAILQ_FIRST(&loader->loading)->filled;
}

static int await_submission_locked(struct pinstage_loader *loader, uint64_t deadline)
{
	bool in_time = true;

	if (loader->held == loader->ring_size)
		return ps_fail(
			ENOBUFS,
			"all %u batches of the ring are held; put one back, or raise the prefetch",
			loader->ring_size);
	loader->awaited = true;
	while (in_time && !is_filled_locked(loader)) {
		if (TAILQ_EMPTY(&loader->loading))
			pthread_cond_signal(&loader->for_prefetcher);
		in_time = ps_wait_until(&loader->for_callers, &loader->lock, deadline);
	}
	loader->awaited = false;
	return in_time ? 0 : fail_not_yet();
}

/* This function lets go of the lock while it waits. */
static int await_arrival_locked(struct pinstage_loader *loader, uint64_t deadline)
{
	struct pinstage_batch *batch = TAILQ_FIRST(&loader->loading);
	int64_t timeout = PINSTAGE_FOREVER;
	int err = ps_error_raise(&batch->error);

	if (err)
		return err;
	if (deadline != PS_NEVER)
		timeout = (int64_t)(deadline - ps_min(deadline, ps_now()));
	pthread_mutex_unlock(&loader->lock);
	err = pinstage_transfer_wait(batch->transfer, timeout);
	pthread_mutex_lock(&loader->lock);
	return err == -ETIMEDOUT ? fail_not_yet() : err;
}

static bool has_arrived_locked(const struct pinstage_loader *loader)
{
	const struct pinstage_batch *batch = TAILQ_FIRST(&loader->loading);

	return is_filled_locked(loader) && !batch->error.code &&
	       ps_transfer_report(batch->transfer);
}

/*
 * A caller that runs ahead of its own stream is kept waiting by that stream, and not by the loader.
 */
static bool has_work_left_locked(const struct pinstage_loader *loader)
{
	const struct pinstage_batch *newest = TAILQ_LAST(&loader->fenced, ps_batch_list);

	return newest && !loader->device->backend->event_poll(loader->device, newest->fence);
}

static int await_locked(struct pinstage_loader *loader, uint64_t deadline)
{
	uint64_t since = ps_now();
	int err = is_filled_locked(loader) ? 0 : await_submission_locked(loader, deadline);

	if (!err)
		err = await_arrival_locked(loader, deadline);
	if (err ? TAILQ_EMPTY(&loader->fenced) : !has_work_left_locked(loader))
		loader->stats.info.starved_ns += ps_now() - since;
	return err;
}

static int take_locked(struct pinstage_loader *loader, uint64_t deadline,
		       struct pinstage_batch **out)
{
	struct pinstage_batch *batch;
	int err;

	if (!loader->running)
		begin_locked(loader, loader->taken);
	if (ps_order_ended(&loader->order, loader->taken)) {
		*out = NULL;
		return 0;
	}
	err = has_arrived_locked(loader) ? 0 : await_locked(loader, deadline);
	if (err)
		return err;
	batch = TAILQ_FIRST(&loader->loading);
	TAILQ_REMOVE(&loader->loading, batch, link);
	batch->held = true;
	loader->held++;
	loader->taken = batch->end;
	ps_stats_add_batch_locked(loader, batch);
	*out = batch;
	return 0;
}

int pinstage_loader_next(struct pinstage_loader *loader, int64_t timeout_ns,
			 struct pinstage_batch **batch)
{
	uint64_t deadline = ps_deadline(timeout_ns);
	int err = batch ? ps_check(loader) : ps_fail_null("the out-pointer");

	if (err)
		return err;
	pthread_mutex_lock(&loader->lock);
	if (take_turn_locked(loader, deadline)) {
		err = take_locked(loader, deadline, batch);
		pass_turn_locked(loader);
	} else {
		err = fail_not_yet();
	}
	pthread_mutex_unlock(&loader->lock);
	return err;
}

static void move_to(struct pinstage_loader *loader, struct ps_cursor cursor)
{
	pthread_mutex_lock(&loader->lock);
	take_turn_locked(loader, PS_NEVER);
	ps_prefetcher_halt_locked(loader);
	begin_locked(loader, cursor);
	pass_turn_locked(loader);
	pthread_mutex_unlock(&loader->lock);
}

int pinstage_loader_seek(struct pinstage_loader *loader, uint64_t epoch, uint64_t index)
{
	const struct ps_order *order;
	int err = ps_check(loader);

	if (err)
		return err;
	order = &loader->order;
	if (index > ps_order_batches_left(order, 0))
		return ps_fail(
			ERANGE,
			"cannot pass over %" PRIu64 " batches, as an epoch of %s has %" PRIu64,
			index, ps_field_name(loader->set.fields), ps_order_batches_left(order, 0));
	move_to(loader, (struct ps_cursor){ epoch, ps_order_position(order, index) });
	return 0;
}

int pinstage_loader_save_state(const struct pinstage_loader *loader, void *state, uint64_t size)
{
	int err = state ? ps_check(loader) : ps_fail_null("the state");

	if (err)
		return err;
	if (size < PINSTAGE_LOADER_STATE_BYTES)
		return ps_fail(ERANGE,
			       "a loader's state takes %d bytes, but there is room for %" PRIu64,
			       PINSTAGE_LOADER_STATE_BYTES, size);
	pthread_mutex_lock(ps_mutable(&loader->lock));
	ps_state_write(&loader->identity, loader->taken, state);
	pthread_mutex_unlock(ps_mutable(&loader->lock));
	return 0;
}

int pinstage_loader_restore_state(struct pinstage_loader *loader, const void *state, uint64_t size)
{
	struct ps_cursor cursor;
	int err = state ? ps_check(loader) : ps_fail_null("the state");

	if (!err)
		err = ps_state_read(&loader->identity, &loader->order,
				    ps_field_name(loader->set.fields), state, size, &cursor);
	if (!err)
		move_to(loader, cursor);
	return err;
}

/* Waking a thread costs more than all the rest of this, so small batches are refilled in runs. */
static void give_back_locked(struct pinstage_loader *loader, struct pinstage_batch *batch,
			     bool fenced)
{
	struct ps_batch_list *list = fenced ? &loader->fenced : &loader->free;

	TAILQ_INSERT_TAIL(list, batch, link);
	loader->held--;
	loader->spare++;
	if ((loader->awaited || loader->spare >= loader->worth_waking) &&
	    !(fenced && loader->polling))
		pthread_cond_signal(&loader->for_prefetcher);
}

int pinstage_batch_put(struct pinstage_batch *batch, struct pinstage_stream *after)
{
	struct pinstage_loader *loader;
	bool last;
	int err = 0;

	if (!batch || ps_object_inherited(&batch->object))
		return 0;
	loader = batch->loader;
	if (after)
		err = ps_stream_check(after, loader->device);
	if (!err && !atomic_exchange(&batch->held, false))
		return ps_fail(EINVAL, "the batch has been put back already; put each once");
	if (!err && after) {
		batch->fence_stream = after->native;
		err = loader->device->backend->event_mark(loader->device, after->native,
							  &batch->fence);
		batch->held = err;
	}
	if (err)
		return err;
	pthread_mutex_lock(&loader->lock);
	give_back_locked(loader, batch, after);
	last = loader->released && !loader->held;
	pthread_mutex_unlock(&loader->lock);
	if (last)
		ps_loader_destroy(loader);
	return 0;
}
