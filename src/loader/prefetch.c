/* SPDX-License-Identifier: MIT */
/* The prefetchers poll fences, since a callback would hold up the caller's stream. */
#include "base/thread.h"
#include "loader/loader.h"

static void step_out(struct pinstage_loader *loader)
{
	loader->busy++;
	pthread_mutex_unlock(&loader->lock);
}

static void step_in(struct pinstage_loader *loader)
{
	pthread_mutex_lock(&loader->lock);
	loader->busy--;
	if (loader->awaited || !loader->running)
		pthread_cond_broadcast(&loader->for_callers);
}

/*
 * Frees the oldest batch whose fence has passed. A fence that has failed does not say that the work
 * before it has stopped, so its batch is lent again only to carry that error, and never filled.
 */
static bool pass_fence(struct pinstage_loader *loader)
{
	struct pinstage_device *device = loader->device;
	const struct pinstage_batch *waiting = NULL;
	struct pinstage_batch *batch;

	TAILQ_FOREACH(batch, &loader->fenced, link) {
		int passed;

		if (waiting && waiting->fence_stream == batch->fence_stream)
			continue;
		step_out(loader);
		passed = device->backend->event_poll(device, batch->fence);
		step_in(loader);
		if (passed < 0)
			ps_error_save(&batch->error,
				      ps_fail(EIO,
					      "the work that a batch was put behind failed: %s",
					      pinstage_last_error()));
		if (passed) {
			batch->spoilt = passed < 0;
			TAILQ_REMOVE(&loader->fenced, batch, link);
			TAILQ_INSERT_TAIL(&loader->free, batch, link);
			return true;
		}
		waiting = batch;
	}
	return false;
}

static void load_next(struct pinstage_loader *loader)
{
	struct pinstage_batch *batch = TAILQ_FIRST(&loader->free);
	uint64_t position = ps_order_deal(&loader->order, &loader->planned, &batch->info);
	uint64_t since = ps_now();

	batch->end = loader->planned;
	batch->filled = false;
	TAILQ_REMOVE(&loader->free, batch, link);
	TAILQ_INSERT_TAIL(&loader->loading, batch, link);
	if (--loader->spare && !loader->polling)
		pthread_cond_signal(&loader->for_prefetcher);
	step_out(loader);
	if (!batch->spoilt)
		ps_loader_fill(loader, batch, position);
	step_in(loader);
	batch->filled = true;
	loader->stuck |= batch->error.code != 0;
	loader->stats.filling_ns += (ps_now() - since) / loader->prefetcher_count;
}

/*
 * Anything may have changed unnoticed while the prefetcher polled, so it never sleeps long after.
 */
static bool watch_fences(struct pinstage_loader *loader, uint64_t since)
{
	bool passed;

	loader->polling = true;
	passed = pass_fence(loader);
	if (!passed && TAILQ_EMPTY(&loader->free))
		ps_wait_until(&loader->for_prefetcher, &loader->lock,
			      ps_now() + ps_nap(ps_now() - since));
	loader->polling = false;
	return passed;
}

static bool has_more(const struct pinstage_loader *loader)
{
	return loader->running && !loader->stuck &&
	       !ps_order_ended(&loader->order, loader->planned);
}

void *ps_prefetcher_run(void *argument)
{
	struct pinstage_loader *loader = argument;
	uint64_t idle_since = 0;

	pthread_setname_np(pthread_self(), "pinstage-load");
	ps_device_adopt_thread(loader->device);
	pthread_mutex_lock(&loader->lock);
	while (!loader->closing) {
		if (has_more(loader) && !TAILQ_EMPTY(&loader->free))
			load_next(loader);
		else if (!has_more(loader) || !loader->spare || loader->polling)
			pthread_cond_wait(&loader->for_prefetcher, &loader->lock);
		else if (!watch_fences(loader, idle_since))
			continue;
		idle_since = ps_now();
	}
	pthread_mutex_unlock(&loader->lock);
	return NULL;
}

void ps_prefetcher_halt_locked(struct pinstage_loader *loader)
{
	struct pinstage_batch *batch;

	loader->running = false;
	while (loader->busy)
		pthread_cond_wait(&loader->for_callers, &loader->lock);

	/*
	 * Nobody else touches the loading batches now: the caller has the turn, or is the loader's
	 * last user.
	 */
	pthread_mutex_unlock(&loader->lock);
	TAILQ_FOREACH(batch, &loader->loading, link)
		pinstage_transfer_cancel(batch->transfer);
	TAILQ_FOREACH(batch, &loader->loading, link)
		ps_batch_settle(batch);
	pthread_mutex_lock(&loader->lock);

	TAILQ_FOREACH(batch, &loader->loading, link)
		loader->spare++;
	TAILQ_CONCAT(&loader->free, &loader->loading, link);
	loader->stuck = false;
}
