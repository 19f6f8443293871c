/* SPDX-License-Identifier: MIT */
#include "engine/submit.h"

#include "base/sized.h"
#include "base/thread.h"
#include "engine/job.h"
#include "engine/prepare/coalesce.h"
#include "engine/prepare/extents.h"
#include "engine/prepare/route.h"
#include "engine/prepare/save_layout.h"
#include "engine/run/lane.h"
#include "engine/run/schedule.h"
#include "engine/run/small_load.h"
#include "engine/run/write_order.h"
#include "memory/pool/pool.h"
#include "os/limits.h"

#include <stdlib.h>
#include <unistd.h>

static int prepare_waiter(struct pinstage_transfer *transfer)
{
	const struct pinstage_stream *after = transfer->job->options.after;
	struct pinstage_queue *queue = transfer->queue;
	int err = 0;

	if (after)
		err = queue->device->backend->event_mark(queue->device, after->native,
							 &transfer->wait.event);
	if (err || !(after || ps_job_is_serial(transfer->job)))
		return err;
	pthread_mutex_lock(&queue->lock);
	err = ps_waiter_open_locked(queue);
	pthread_mutex_unlock(&queue->lock);
	return err;
}

/* Does all that can fail, so that the launch cannot. */
static int prepare_transfer(struct pinstage_transfer *transfer)
{
	struct ps_job *job = transfer->job;
	int err = ps_workload_cut(&transfer->workload, job);

	if (!err && job->options.pool && job->item_count && !job->sequential)
		err = ps_save_buffer_open(transfer);
	if (!err)
		err = prepare_waiter(transfer);
	return !err && job->in_order ? ps_write_order_join(transfer) : err;
}

static void launch_transfer(struct pinstage_transfer *transfer)
{
	struct pinstage_queue *queue = transfer->queue;
	const struct ps_job *job = transfer->job;

	transfer->launched_at = ps_now();
	transfer->progress.unclaimed = job->bytes;
	transfer->progress.unqueued = job->bytes;
	if (job->direction == PS_FROM_DEVICE) {
		transfer->progress.uncopied = job->bytes;
		ps_save_reserve_space(job);
	}
	ps_small_load_try(transfer);
	pthread_mutex_lock(&queue->lock);
	if (job->options.after || !ps_write_order_is_first(transfer))
		ps_waiter_add_locked(transfer);
	else
		ps_schedule_start_locked(transfer);
	pthread_mutex_unlock(&queue->lock);
	ps_lanes_start(queue);
}

static struct pinstage_transfer *new_transfer(struct pinstage_queue *queue, struct ps_job *job)
{
	struct pinstage_transfer *transfer =
		calloc(1, sizeof(*transfer) + queue->sizing.lanes * sizeof(struct ps_segment *));

	if (!transfer)
		return NULL;
	ps_object_init(&transfer->object);
	ps_object_hold(&queue->object);
	pthread_cond_init(&transfer->changed, NULL);
	transfer->queue = queue;
	transfer->job = job;
	transfer->info.total_bytes = job->bytes;
	transfer->info.fallbacks = job->fallbacks;
	transfer->state = PS_PARKED;
	transfer->ended_fd = -1;
	return transfer;
}

static void free_keeping_job(struct pinstage_transfer *transfer)
{
	struct pinstage_device *device = transfer->queue->device;

	if (transfer->wait.event)
		device->backend->event_destroy(device, transfer->wait.event);
	if (transfer->ended_fd >= 0)
		close(transfer->ended_fd);
	ps_save_buffer_close(&transfer->save_buffer);
	pinstage_queue_release(transfer->queue);
	pthread_cond_destroy(&transfer->changed);
	free(transfer->order.turns);
	free(transfer->workload.segments);
	free(transfer);
}

void ps_transfer_free(struct pinstage_transfer *transfer)
{
	if (!transfer->job->reused)
		ps_job_destroy(transfer->job);
	free_keeping_job(transfer);
}

int ps_transfer_start(struct pinstage_queue *queue, struct ps_job *job,
		      struct pinstage_transfer **out)
{
	struct pinstage_transfer *transfer = new_transfer(queue, job);
	int err = transfer ? prepare_transfer(transfer) : ps_fail_memory();

	if (err) {
		if (transfer)
			free_keeping_job(transfer);
		return err;
	}
	launch_transfer(transfer);
	*out = transfer;
	return 0;
}

static int import_options(struct ps_job *job, const struct pinstage_transfer_options *theirs)
{
	struct pinstage_transfer_options *ours = &job->options;
	int err = ps_sized_import(ours, theirs, PS_SIZED(transfer_options));

	if (!err)
		err = ps_check_flags(ours->flags, PINSTAGE_TRANSFER_UNTIL_END, "transfer");
	if (!err)
		err = ps_route_check(ours->route);
	if (!err && ours->reserved)
		err = ps_fail(EINVAL, "the transfer's reserved option must be 0");
	if (!err && ours->after)
		err = ps_stream_check(ours->after, job->queue.link->device);
	if (!err && ours->pool && job->direction == PS_TO_DEVICE)
		err = ps_fail(EINVAL, "only a save takes a pool; give it to the queue instead");
	if (!err && ours->pool)
		err = ps_pool_check_for_slots(ours->pool, job->queue.link->device);
	return err;
}

static int prepare_job(struct ps_job *job, const struct pinstage_extent *extents, uint64_t count,
		       const struct pinstage_transfer_options *options)
{
	int err = import_options(job, options);

	if (!err)
		err = ps_job_import(job, extents, count);
	if (err)
		return err;
	ps_job_coalesce(job);
	return ps_route_job(job, ps_route_needs_memory(job) ? ps_memory_available("") : 0);
}

static int submit_extents(struct pinstage_queue *queue, enum ps_direction direction,
			  const void *fifo_group, const struct pinstage_extent *extents,
			  uint64_t count, const struct pinstage_transfer_options *options,
			  struct pinstage_transfer **out)
{
	static const struct ps_error untouched;
	struct ps_job *job;
	int err = ps_check(queue);

	if (err)
		return err;
	if (!out)
		return ps_fail(EINVAL, "the out-pointer for the transfer must not be NULL");
	job = calloc(1, sizeof(*job));
	if (!job)
		return ps_fail_memory();
	job->queue = ps_queue_traits(queue);
	job->direction = direction;
	job->fifo_group = fifo_group;
	job->begun_at = ps_now();
	err = prepare_job(job, extents, count, options);
	if (!err)
		err = ps_transfer_start(queue, job, out);
	if (err) {
		ps_job_yield_files(job, &untouched);
		ps_job_destroy(job);
	}
	return err;
}

int pinstage_transfer_load(struct pinstage_queue *queue, const struct pinstage_extent *extents,
			   uint64_t count, const struct pinstage_transfer_options *options,
			   struct pinstage_transfer **transfer)
{
	return submit_extents(queue, PS_TO_DEVICE, NULL, extents, count, options, transfer);
}

int ps_transfer_load_in_turn(struct pinstage_queue *queue, const void *fifo_group,
			     const struct pinstage_extent *extents, uint64_t count,
			     const struct pinstage_transfer_options *options,
			     struct pinstage_transfer **transfer)
{
	return submit_extents(queue, PS_TO_DEVICE, fifo_group, extents, count, options, transfer);
}

int pinstage_transfer_save(struct pinstage_queue *queue, const struct pinstage_extent *extents,
			   uint64_t count, const struct pinstage_transfer_options *options,
			   struct pinstage_transfer **transfer)
{
	return submit_extents(queue, PS_FROM_DEVICE, NULL, extents, count, options, transfer);
}
