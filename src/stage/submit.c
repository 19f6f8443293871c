/* SPDX-License-Identifier: MIT */
/* The making and unmaking of a transfer. */
#include "base/sized.h"
#include "base/thread.h"
#include "host/limits.h"
#include "stage/lane.h"
#include "stage/route.h"
#include "stage/schedule.h"

#include <stdlib.h>
#include <unistd.h>

static int import_options(struct pinstage_transfer *transfer,
			  const struct pinstage_transfer_options *theirs)
{
	struct pinstage_transfer_options *ours = &transfer->options;
	int err = ps_sized_import(ours, sizeof(*ours), theirs, "pinstage_transfer_options");

	if (!err)
		err = ps_check_flags(ours->flags, PINSTAGE_TRANSFER_UNTIL_END, "transfer");
	if (!err && ours->route > PINSTAGE_ROUTE_MAPPED)
		err = ps_fail(EINVAL, "unknown route %u; use one of enum pinstage_route",
			      ours->route);
	if (!err && ours->after)
		err = ps_stream_check(ours->after, transfer->queue->device);
	return err;
}

static int prepare(struct pinstage_transfer *transfer, const struct pinstage_extent *extents,
		   uint64_t count, const struct pinstage_transfer_options *options)
{
	int err = import_options(transfer, options);

	if (!err)
		err = ps_transfer_import(transfer, extents, count);
	if (!err)
		err = ps_route_transfer(
			transfer, ps_route_needs_memory(transfer) ? ps_memory_available("") : 0);
	transfer->unclaimed = transfer->info.total_bytes;
	transfer->unqueued = transfer->info.total_bytes;
	return err;
}

static int launch(struct pinstage_transfer *transfer)
{
	const struct pinstage_stream *after = transfer->options.after;
	struct pinstage_queue *queue = transfer->queue;
	int err = 0;

	if (after)
		err = queue->device->backend->event_mark(queue->device, after->native,
							 &transfer->gate_event);
	if (err)
		return err;
	pthread_mutex_lock(&queue->lock);
	if (after || transfer->serial)
		err = ps_gate_open_locked(queue);
	if (!err && after)
		ps_gate_admit_locked(transfer);
	else if (!err)
		ps_schedule_start_locked(transfer);
	pthread_mutex_unlock(&queue->lock);
	if (!err)
		ps_lanes_start(queue);
	return err;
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
	transfer = calloc(1, sizeof(*transfer) + queue->sizing.lanes * sizeof(struct ps_stretch *));
	if (!transfer)
		return ps_fail_memory();
	ps_object_init(&transfer->object);
	ps_object_hold(&queue->object);
	pthread_cond_init(&transfer->changed, NULL);
	transfer->queue = queue;
	transfer->direction = direction;
	transfer->submitted_at = ps_now();
	transfer->state = PS_PARKED;
	transfer->ended_fd = -1;

	err = prepare(transfer, extents, count, options);
	if (!err)
		err = launch(transfer);
	if (err) {
		ps_transfer_yield_files(transfer);
		ps_transfer_free(transfer);
		return err;
	}
	*out = transfer;
	return 0;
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

	if (transfer->gate_event)
		device->backend->event_destroy(device, transfer->gate_event);
	if (transfer->ended_fd >= 0)
		close(transfer->ended_fd);
	for (uint64_t i = 0; i < transfer->item_count; i++) {
		pinstage_file_release(transfer->items[i].file);
		pinstage_buffer_release(transfer->items[i].buffer);
	}
	pinstage_queue_release(transfer->queue);
	pthread_cond_destroy(&transfer->changed);
	free(transfer->stretches);
	free(transfer->groups);
	free(transfer->items);
	free(transfer);
}
