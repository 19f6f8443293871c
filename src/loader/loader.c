/* SPDX-License-Identifier: MIT */
/* This file makes and destroys loaders. */
#include "loader/loader.h"

#include "base/sized.h"
#include "base/thread.h"
#include "engine/job.h"

#include <stdlib.h>

#define ALL_FLAGS                                                                             \
	(PINSTAGE_LOADER_SHUFFLE | PINSTAGE_LOADER_ENDLESS | PINSTAGE_LOADER_DROP_REMAINDER | \
	 PINSTAGE_LOADER_PAD_REMAINDER | PINSTAGE_LOADER_IMMUTABLE | PINSTAGE_LOADER_GROWING)

#define MAX_PREFETCH 4096

/* The default prefetch is enough to keep every slot of a full queue in use. */
#define PREFETCH_BYTES (128 * PS_MIB)
#define LEAST_PREFETCH 2
#define MOST_PREFETCH 63

/* Planning a record takes this much host memory, which would otherwise dwarf very small records. */
#define LEAST_RECORD_BYTES 256

/* A consumer of larger batches does not notice the waking of a thread for each. */
#define SMALL_BATCH (256 * PS_KIB)

/* With fewer records in a batch, or lanes in the queue, one prefetcher keeps up. */
#define RECORDS_PER_PREFETCHER 128
#define LANES_PER_PREFETCHER 4

static int import_options(struct pinstage_loader_options *ours,
			  const struct pinstage_loader_options *theirs)
{
	int err = ps_sized_import(ours, theirs, PS_SIZED(loader_options));

	if (!err)
		err = ps_route_check(ours->route);
	if (!err && ours->prefetch > MAX_PREFETCH)
		return ps_fail(EINVAL, "a prefetch of %u batches is too much; ask for at most %d",
			       ours->prefetch, MAX_PREFETCH);
	if (!err && (ours->flags & PINSTAGE_LOADER_IMMUTABLE) &&
	    (ours->flags & PINSTAGE_LOADER_GROWING))
		return ps_fail(EINVAL, "files cannot be both immutable and growing; choose one");
	return err ? err : ps_check_flags(ours->flags, ALL_FLAGS, "loader");
}

static uint64_t file_flags_of(const struct pinstage_loader_options *options)
{
	return (options->flags & PINSTAGE_LOADER_IMMUTABLE ? PINSTAGE_FILE_IMMUTABLE : 0) |
	       (options->flags & PINSTAGE_LOADER_GROWING ? PINSTAGE_FILE_GROWING : 0);
}

static bool is_jumbled(const struct ps_order *order)
{
	return order->shuffled || order->own;
}

/* Estimates the size of a usual batch. The sums stop growing where they no longer matter. */
static void weigh_batch(const struct pinstage_loader *loader, uint64_t *bytes, uint64_t *work)
{
	uint64_t records = ps_min(ps_order_largest_batch(&loader->order), PS_GIB);
	uint64_t sources = ps_max(loader->set.field_count / loader->set.column_count, 1);

	*bytes = 0;
	*work = 0;
	for (uint64_t i = 0; i < loader->set.field_count; i++) {
		const struct ps_field *field = &loader->set.fields[i];
		bool apart = is_jumbled(&loader->order) || field->stride != field->part_bytes;
		uint64_t mean = ps_min(field->mean, PS_GIB);
		uint64_t wide = ps_max(mean, ps_codec_delivered(field->conversion.codec, mean));

		*bytes += ps_min(records * ps_max(wide, LEAST_RECORD_BYTES), PS_GIB);
		*work += ps_template_work(&field->template, records * mean, apart ? records : 1);
	}
	*bytes /= sources;
	*work /= sources;
}

/* Lanes start now, so that the first batches are as fast as the rest. */
static int make_ring(struct pinstage_loader *loader, uint64_t prefetch)
{
	const struct ps_order *order = &loader->order;
	uint64_t bytes, work, size;
	int err = 0;

	weigh_batch(loader, &bytes, &work);
	if (!prefetch)
		prefetch =
			ps_clamp(PREFETCH_BYTES / ps_max(bytes, 1), LEAST_PREFETCH, MOST_PREFETCH);
	size = prefetch + 1;
	loader->worth_waking = bytes < SMALL_BATCH ? (unsigned int)size / 4 : 1;
	loader->ring = calloc(size, sizeof(struct pinstage_batch *));
	if (!loader->ring)
		return ps_fail_memory();
	for (; loader->ring_size < size; loader->ring_size++) {
		struct pinstage_batch **batch = &loader->ring[loader->ring_size];

		err = ps_batch_new(&loader->set, order, loader->queue, batch);
		if (err)
			return err;
		(*batch)->loader = loader;
		TAILQ_INSERT_TAIL(&loader->free, *batch, link);
		loader->spare++;
	}
	if (!order->endless)
		size = ps_min(size, ps_order_batches_left(order, 0));
	ps_queue_warm_up(loader->queue, work * size);
	return 0;
}

/* Listing a shuffled record takes about as long as the link does for 4 KiB. */
static int start_prefetchers(struct pinstage_loader *loader)
{
	uint64_t wanted = ps_clamp(ps_order_largest_batch(&loader->order) / RECORDS_PER_PREFETCHER,
				   1, PS_MAX_PREFETCHERS);
	int err = 0;

	wanted = ps_min(wanted,
			ps_divide_up(ps_queue_max_lanes(loader->queue), LANES_PER_PREFETCHER));
	while (!err && loader->prefetcher_count < wanted) {
		err = ps_thread_start(&loader->prefetchers[loader->prefetcher_count],
				      ps_prefetcher_run, loader);
		loader->prefetcher_count += !err;
	}
	return loader->prefetcher_count ? 0 : err;
}

static int check_seed(const struct pinstage_loader *loader)
{
	bool draws = loader->order.shuffled;

	for (uint64_t i = 0; i < loader->set.field_count; i++)
		draws |= loader->set.fields[i].patches != NULL;
	if (loader->order.seed && !draws)
		return ps_fail(EINVAL,
			       "a seed does nothing without PINSTAGE_LOADER_SHUFFLE; add that");
	return 0;
}

static int build_loader(struct pinstage_loader *loader, const struct pinstage_field *fields,
			uint64_t field_count, const struct pinstage_loader_options *options)
{
	struct ps_dataset *set = &loader->set;
	struct ps_mixture *mixture = loader->order.mixture;
	uint64_t all_fields = 0;
	int err = ps_order_import(&loader->order, options);

	if (!err && !ps_multiply(field_count, mixture ? mixture->source_count : 1, &all_fields))
		return ps_fail(EOVERFLOW, "the number of fields overflows; check it");
	if (!err)
		err = ps_dataset_import(set, fields, all_fields, field_count,
					file_flags_of(options));
	if (!err)
		err = check_seed(loader);
	if (!err && mixture)
		err = ps_sources_join(set, mixture);
	if (!err)
		err = ps_order_settle(&loader->order, options, set->fields->records,
				      ps_field_name(set->fields));
	if (!err)
		err = ps_loader_identity_take(&loader->identity, set, &loader->order);
	if (!err)
		err = ps_dataset_route(set, loader->queue, options->route,
				       is_jumbled(&loader->order));
	if (!err)
		err = make_ring(loader, options->prefetch);
	return err ? err : start_prefetchers(loader);
}

static struct pinstage_loader *new_loader(struct pinstage_queue *queue, uint64_t epoch)
{
	struct pinstage_loader *loader = calloc(1, sizeof(*loader));

	if (!loader)
		return NULL;
	ps_object_init(&loader->object);
	loader->queue = queue;
	loader->device = ps_queue_device(queue);
	ps_object_hold(&loader->device->object);
	loader->taken.epoch = epoch;
	pthread_mutex_init(&loader->lock, NULL);
	pthread_cond_init(&loader->for_callers, NULL);
	pthread_cond_init(&loader->for_prefetcher, NULL);
	TAILQ_INIT(&loader->free);
	TAILQ_INIT(&loader->loading);
	TAILQ_INIT(&loader->fenced);
	return loader;
}

/* A loader that comes to be takes over the mixture, which may be NULL, and clears the pointer. */
static int create_loader(struct pinstage_queue *queue, const struct pinstage_field *fields,
			 uint64_t field_count, struct ps_mixture **mixture,
			 const struct pinstage_loader_options *options,
			 struct pinstage_loader **loader)
{
	struct pinstage_loader_options ours;
	struct pinstage_loader *made;
	int err = loader ? ps_queue_enter(queue) : ps_fail_null("the out-pointer");

	if (err)
		return err;
	err = import_options(&ours, options);
	made = err ? NULL : new_loader(queue, ours.epoch);
	if (!made) {
		ps_queue_leave(queue);
		return err ? err : ps_fail_memory();
	}
	made->order.mixture = *mixture;
	*mixture = NULL;
	err = build_loader(made, fields, field_count, &ours);
	if (err)
		pinstage_loader_release(made);
	else
		*loader = made;
	return err;
}

int pinstage_loader_create(struct pinstage_queue *queue, const struct pinstage_field *fields,
			   uint64_t field_count, const struct pinstage_loader_options *options,
			   struct pinstage_loader **loader)
{
	struct ps_mixture *none = NULL;

	return create_loader(queue, fields, field_count, &none, options, loader);
}

int pinstage_loader_create_mix(struct pinstage_queue *queue, const struct pinstage_field *fields,
			       uint64_t field_count, const uint64_t *shares, uint64_t source_count,
			       const struct pinstage_loader_options *options,
			       struct pinstage_loader **loader)
{
	struct ps_mixture *mixture = NULL;
	int err = ps_mixture_new(shares, source_count, &mixture);

	if (!err)
		err = create_loader(queue, fields, field_count, &mixture, options, loader);
	free(mixture);
	return err;
}

/* A release leaves the thread's last error alone. */
static void await_fences(struct pinstage_loader *loader)
{
	const struct pinstage_batch *batch;
	uint64_t since = ps_now();
	struct ps_error before;

	ps_error_save(&before, -EIO);
	TAILQ_FOREACH(batch, &loader->fenced, link) {
		while (!loader->device->backend->event_poll(loader->device, batch->fence))
			ps_take_nap(ps_now() - since);
	}
	ps_error_raise(&before);
}

void ps_loader_destroy(struct pinstage_loader *loader)
{
	await_fences(loader);
	for (unsigned int i = 0; i < loader->ring_size; i++)
		ps_batch_free(loader->ring[i], loader->device);
	free(loader->ring);
	pthread_cond_destroy(&loader->for_prefetcher);
	pthread_cond_destroy(&loader->for_callers);
	pthread_mutex_destroy(&loader->lock);
	pinstage_device_release(loader->device);
	free(loader);
}

static void stop_loading(struct pinstage_loader *loader)
{
	pthread_mutex_lock(&loader->lock);
	ps_prefetcher_halt_locked(loader);
	loader->closing = true;
	pthread_cond_broadcast(&loader->for_prefetcher);
	pthread_mutex_unlock(&loader->lock);
	for (unsigned int i = 0; i < loader->prefetcher_count; i++)
		pthread_join(loader->prefetchers[i], NULL);
	for (unsigned int i = 0; i < loader->ring_size; i++)
		ps_batch_settle(loader->ring[i]);
}

void pinstage_loader_release(struct pinstage_loader *loader)
{
	bool last;

	if (!loader || !ps_object_drop(&loader->object))
		return;
	stop_loading(loader);
	ps_dataset_free(&loader->set);
	ps_order_free(&loader->order);
	ps_queue_leave(loader->queue);

	pthread_mutex_lock(&loader->lock);
	loader->released = true;
	last = !loader->held;
	pthread_mutex_unlock(&loader->lock);
	if (last)
		ps_loader_destroy(loader);
}
