/* SPDX-License-Identifier: MIT */
/* This file gives a loader's statistics, and its other reports. */
#include "base/sized.h"
#include "base/thread.h"
#include "loader/loader.h"
#include "loader/patches/patches.h"

void ps_stats_begin_locked(struct pinstage_loader *loader)
{
	struct ps_loader_stats *stats = &loader->stats;

	*stats = (struct ps_loader_stats){ .began_at = ps_now(),
					   .before = ps_queue_times(loader->queue),
					   .info.fallbacks = stats->info.fallbacks };
}

void ps_stats_add_batch_locked(struct pinstage_loader *loader, const struct pinstage_batch *batch)
{
	struct pinstage_loader_info *info = &loader->stats.info;
	struct pinstage_transfer_info all = *ps_transfer_report(batch->transfer);

	if (!info->taken_batches++)
		loader->stats.first_starved_ns = info->starved_ns;
	info->taken_bytes += all.done_bytes - batch->offset_bytes;
	info->buffered_bytes += all.buffered_bytes - batch->offset_bytes;
	info->direct_bytes += all.direct_bytes;
	info->mapped_bytes += all.mapped_bytes;
	info->fallbacks |= all.fallbacks;
	info->elapsed_ns = ps_now() - loader->stats.began_at;
}

/*
 * The consumer is the limit if it waits for less than a twentieth of the time. Otherwise the limit
 * is whatever the lanes wait for, if they wait for a quarter of their time and the prefetchers keep
 * up.
 */
static enum pinstage_limit find_limit(const struct ps_loader_stats *stats,
				      const struct pinstage_loader_info *info)
{
	uint64_t starved =
		info->starved_ns - (info->taken_batches > 1 ? stats->first_starved_ns : 0);

	if (!info->taken_batches)
		return PINSTAGE_LIMIT_UNKNOWN;
	if (starved <= info->elapsed_ns / 20)
		return PINSTAGE_LIMIT_CONSUMER;
	if (info->disk_ns > ps_max(info->link_ns, info->cpu_ns / 3))
		return PINSTAGE_LIMIT_DISK;
	if (info->link_ns > info->cpu_ns / 3 && stats->filling_ns < info->elapsed_ns / 10 * 9)
		return PINSTAGE_LIMIT_LINK;
	return PINSTAGE_LIMIT_CPU;
}

static void add_times_locked(const struct pinstage_loader *loader,
			     struct pinstage_loader_info *info)
{
	struct ps_lane_times now = ps_queue_times(loader->queue), before = loader->stats.before;

	if (!loader->stats.began_at)
		return;
	info->cpu_ns = now.cpu_ns - before.cpu_ns;
	info->disk_ns = now.disk_ns - before.disk_ns;
	info->link_ns = now.link_ns - before.link_ns;
}

int pinstage_loader_query(const struct pinstage_loader *loader, struct pinstage_loader_info *info)
{
	struct pinstage_loader_info ours;
	int err = ps_check(loader);

	if (err)
		return err;
	pthread_mutex_lock(ps_mutable(&loader->lock));
	ours = loader->stats.info;
	ours.epoch = loader->taken.epoch;
	ours.batches_left = ps_order_batches_left(&loader->order, loader->taken.position);
	add_times_locked(loader, &ours);
	ours.limit = find_limit(&loader->stats, &ours);
	pthread_mutex_unlock(ps_mutable(&loader->lock));
	ours.records = loader->identity.records;
	ours.batches = ps_order_batches_left(&loader->order, 0);
	ours.pinned_bytes = loader->set.pinned_bytes;
	ours.fallbacks |= loader->set.fallbacks;
	ours.prefetch = loader->ring_size - 1;
	return ps_sized_export(info, &ours, PS_SIZED(loader_info));
}

int pinstage_loader_query_field(const struct pinstage_loader *loader, uint64_t field,
				struct pinstage_loader_field_info *info)
{
	struct pinstage_loader_field_info ours = { 0 };
	const struct ps_field *found;
	int err = ps_check(loader);

	if (!err)
		err = ps_check_index(field, loader->set.column_count, "field");
	if (err)
		return err;
	found = &loader->set.fields[field];
	ours.bytes = ps_codec_delivered(found->conversion.codec, found->part_bytes);
	if (found->patches) {
		ours.dtype = found->conversion.delivered;
		ours.rank = found->patches->rank;
		ours.shape = found->patches->shape;
	}
	if (found->array) {
		ours.dtype = found->conversion.delivered ? found->conversion.delivered
							 : found->array->dtype;
		ours.rank = found->array->rank;
		ours.shape = found->array->shape;
	}
	return ps_sized_export(info, &ours, PS_SIZED(loader_field_info));
}
