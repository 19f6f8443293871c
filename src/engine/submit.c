/* SPDX-License-Identifier: MIT */
/* The making and unmaking of a transfer. */
#include "base/sized.h"
#include "base/thread.h"
#include "engine/prepare/coalesce.h"
#include "engine/prepare/route.h"
#include "engine/prepare/save_layout.h"
#include "engine/run/lane.h"
#include "engine/run/schedule.h"
#include "engine/run/write_order.h"
#include "memory/pool/pool.h"
#include "os/limits.h"

#include <stdlib.h>
#include <unistd.h>

static int import_options(struct pinstage_transfer *transfer,
			  const struct pinstage_transfer_options *theirs)
{
	struct pinstage_transfer_options *ours = &transfer->options;
	int err = ps_sized_import(ours, theirs, PS_SIZED(transfer_options));

	if (!err)
		err = ps_check_flags(ours->flags, PINSTAGE_TRANSFER_UNTIL_END, "transfer");
	if (!err)
		err = ps_route_check(ours->route);
	if (!err && ours->reserved)
		err = ps_fail(EINVAL, "the transfer's reserved option must be 0");
	if (!err && ours->after)
		err = ps_stream_check(ours->after, transfer->queue->device);
	if (!err && ours->pool && transfer->direction == PS_TO_DEVICE)
		err = ps_fail(EINVAL, "only a save takes a pool; give it to the queue instead");
	if (!err && ours->pool)
		err = ps_pool_check_for_slots(ours->pool, transfer->queue->device);
	return err;
}

static int prepare(struct pinstage_transfer *transfer, const struct pinstage_extent *extents,
		   uint64_t count, const struct pinstage_transfer_options *options)
{
	int err = import_options(transfer, options);

	if (!err)
		err = ps_transfer_import(transfer, extents, count);
	if (err)
		return err;
	ps_transfer_coalesce(transfer);
	err = ps_route_transfer(transfer,
				ps_route_needs_memory(transfer) ? ps_memory_available("") : 0);
	if (!err && transfer->options.pool && transfer->item_count && !transfer->sequential)
		err = ps_save_buffer_open(transfer);
	return err;
}

static int prepare_waiter(struct pinstage_transfer *transfer)
{
	const struct pinstage_stream *after = transfer->options.after;
	struct pinstage_queue *queue = transfer->queue;
	int err = 0;

	if (after)
		err = queue->device->backend->event_mark(queue->device, after->native,
							 &transfer->start_event);
	if (err || !(after || transfer->serial))
		return err;
	pthread_mutex_lock(&queue->lock);
	err = ps_waiter_open_locked(queue);
	pthread_mutex_unlock(&queue->lock);
	return err;
}

/* Gives the caller a transfer that is under way; or, after an error, one that never was. */
static int launch(struct pinstage_transfer *transfer, int err, struct pinstage_transfer **out)
{
	struct pinstage_queue *queue = transfer->queue;

	if (!err)
		err = prepare_waiter(transfer);
	if (!err && transfer->in_order)
		err = ps_write_order_join(transfer);
	if (err) {
		ps_transfer_yield_files(transfer);
		ps_transfer_free(transfer);
		return err;
	}
	transfer->launched_at = ps_now();
	transfer->unclaimed = transfer->info.total_bytes;
	transfer->unqueued = transfer->info.total_bytes;
	if (transfer->direction == PS_FROM_DEVICE) {
		transfer->uncopied = transfer->info.total_bytes;
		ps_writes_reserve(transfer);
	}
	pthread_mutex_lock(&queue->lock);
	if (transfer->options.after || !ps_write_order_is_first(transfer))
		ps_waiter_add_locked(transfer);
	else
		ps_schedule_start_locked(transfer);
	pthread_mutex_unlock(&queue->lock);
	ps_lanes_start(queue);
	*out = transfer;
	return 0;
}

static struct pinstage_transfer *new_transfer(struct pinstage_queue *queue,
					      enum ps_direction direction)
{
	struct pinstage_transfer *transfer =
		calloc(1, sizeof(*transfer) + queue->sizing.lanes * sizeof(struct ps_segment *));

	if (!transfer)
		return NULL;
	ps_object_init(&transfer->object);
	ps_object_hold(&queue->object);
	pthread_cond_init(&transfer->changed, NULL);
	transfer->queue = queue;
	transfer->direction = direction;
	transfer->submitted_at = ps_now();
	transfer->state = PS_PARKED;
	transfer->ended_fd = -1;
	return transfer;
}

static int submit(struct pinstage_queue *queue, enum ps_direction direction,
		  const struct pinstage_extent *extents, uint64_t count,
		  const struct pinstage_transfer_options *options, struct pinstage_transfer **out)
{
	struct pinstage_transfer *transfer;
	int err = ps_check(queue);

	if (err)
		return err;
	if (!out)
		return ps_fail(EINVAL, "the out-pointer for the transfer must not be NULL");
	transfer = new_transfer(queue, direction);
	if (!transfer)
		return ps_fail_memory();
	return launch(transfer, prepare(transfer, extents, count, options), out);
}

int ps_transfer_submit_prepared(struct pinstage_queue *queue,
				const struct ps_prepared_items *prepared,
				struct pinstage_transfer **out)
{
	struct pinstage_transfer *transfer = new_transfer(queue, PS_TO_DEVICE);

	if (!transfer)
		return ps_fail_memory();
	transfer->fifo_group = prepared->fifo_group;
	transfer->items = prepared->items;
	transfer->item_count = prepared->count;
	transfer->info.total_bytes = prepared->bytes;
	transfer->options.route = prepared->route;
	transfer->scatters = prepared->scatters;
	return launch(transfer, ps_route_segments(transfer), out);
}

int pinstage_transfer_load(struct pinstage_queue *queue, const struct pinstage_extent *extents,
			   uint64_t count, const struct pinstage_transfer_options *options,
			   struct pinstage_transfer **transfer)
{
	return submit(queue, PS_TO_DEVICE, extents, count, options, transfer);
}

int pinstage_transfer_save(struct pinstage_queue *queue, const struct pinstage_extent *extents,
			   uint64_t count, const struct pinstage_transfer_options *options,
			   struct pinstage_transfer **transfer)
{
	return submit(queue, PS_FROM_DEVICE, extents, count, options, transfer);
}

void ps_transfer_free(struct pinstage_transfer *transfer)
{
	struct pinstage_device *device = transfer->queue->device;

	if (transfer->start_event)
		device->backend->event_destroy(device, transfer->start_event);
	if (transfer->ended_fd >= 0)
		close(transfer->ended_fd);
	for (uint64_t i = 0; i < transfer->file_count; i++)
		pinstage_file_release(transfer->files[i]);
	for (uint64_t i = 0; i < transfer->buffer_count; i++)
		pinstage_buffer_release(transfer->buffers[i]);
	ps_save_buffer_close(&transfer->save_buffer);
	pinstage_queue_release(transfer->queue);
	pthread_cond_destroy(&transfer->changed);
	free(transfer->turns);
	free(transfer->segments);
	free(transfer->groups);
	free(transfer->buffers);
	free(transfer->files);
	if (!transfer->fifo_group)
		free(transfer->items);
	free(transfer);
}
