/* SPDX-License-Identifier: MIT */
#include "engine/run/slot.h"

#include "base/thread.h"
#include "engine/prepare/route.h"
#include "engine/step/device_copy.h"
#include "engine/step/reads.h"
#include "source/local/sequential.h"

/* A pipe that keeps up fills a slot in less, and one that does not holds up others no longer. */
#define PIPE_PATIENCE (5000 * PS_MICROSECOND)

static bool loading(const struct ps_slot *slot)
{
	return slot->claim.transfer->direction == PS_TO_DEVICE;
}

/* The queue's, or the host. A piece has the buffers of only one of them. */
static struct pinstage_device *device_of(const struct ps_slot *slot)
{
	return ps_item_device(slot->claim.piece.source.item, slot->claim.transfer->queue->device);
}

static void fail(struct ps_slot *slot, int err)
{
	slot->failed = true;
	ps_schedule_fail(slot->claim.transfer, err);
}

/* Nothing may be touching the piece's memory any more. */
static void finish(struct ps_slot *slot)
{
	if (slot->window)
		ps_window_retire(slot->claim.transfer->queue, slot->window);
	slot->window = NULL;
	slot->state = PS_SLOT_FREE;
	ps_schedule_retire(&slot->claim, !slot->failed);
}

/* A serial transfer's requests go one at a time, and any other's all at once. */
static void queue_io_ops(struct ps_slot *slot)
{
	struct ps_piece *piece = &slot->claim.piece;
	unsigned int until =
		slot->claim.transfer->serial ? slot->io_ops_queued + 1 : piece->io_op_count;

	slot->state = PS_SLOT_IO;
	slot->since = ps_now();
	while (slot->io_ops_queued < until) {
		struct ps_request *request = &piece->io_ops[slot->io_ops_queued++].request;

		request->owner = slot;
		request->write = !loading(slot);
		request->unwanted = loading(slot) ? &slot->claim.transfer->stopping : NULL;
		ps_engine_queue(slot->engine, request);
	}
}

static bool is_mapped(const struct ps_slot *slot)
{
	return slot->claim.piece.source.route == PINSTAGE_ROUTE_MAPPED;
}

static int check_versions(const struct ps_slot *slot)
{
	return ps_io_ops_check_versions(&slot->claim.piece, slot->claim.transfer->launched_at);
}

/* A serial save may have to copy again, and one in place has yet to read its source. */
static void after_copies(struct ps_slot *slot)
{
	struct ps_claim *claim = &slot->claim;
	int err = is_mapped(slot) && !slot->failed ? check_versions(slot) : 0;

	if (err)
		fail(slot, err);
	if (slot->failed || loading(slot)) {
		finish(slot);
		return;
	}
	ps_convert_piece(&claim->piece);
	if (claim->piece.copy_op_count && !claim->transfer->serial)
		ps_schedule_copied(claim);
	if (claim->phase == PS_PHASE_TO_BUFFER)
		finish(slot);
	else
		queue_io_ops(slot);
}

/* Copies that were queued before the failure may still be running. */
static void fail_copies(struct ps_slot *slot, int err)
{
	fail(slot, err);
	if (ps_device_has_streams(device_of(slot)))
		device_of(slot)->backend->stream_drain(device_of(slot), slot->stream);
}

/*
 * A mapping can prove to have been truncated, and what a pipe does not take is copied again. The
 * copies from a pin are not on the queue's stream.
 */
static bool copies_will_stand(const struct ps_slot *slot)
{
	if (is_mapped(slot))
		return slot->window &&
		       (slot->claim.piece.source.item->file->flags & PINSTAGE_FILE_IMMUTABLE);
	return loading(slot) || !slot->claim.transfer->serial;
}

static void start_copies(struct ps_slot *slot)
{
	struct ps_piece *piece = &slot->claim.piece;
	int err = 0;

	if (piece->copy_op_count)
		err = ps_device_copy(slot->claim.transfer, piece, &slot->stream, &slot->event);
	if (err)
		fail_copies(slot, err);
	if (err || !piece->copy_op_count || !ps_device_has_streams(device_of(slot))) {
		after_copies(slot);
		return;
	}
	slot->state = PS_SLOT_COPYING;
	slot->since = ps_now();
	if (copies_will_stand(slot))
		ps_schedule_queued(&slot->claim);
}

bool ps_slot_poll_copies(struct ps_slot *slot)
{
	int passed = device_of(slot)->backend->event_poll(device_of(slot), slot->event);

	if (passed < 0)
		fail_copies(slot, passed);
	if (passed)
		after_copies(slot);
	return passed;
}

static void after_reads(struct ps_slot *slot)
{
	int err = check_versions(slot);

	if (err)
		fail(slot, err);
	if (slot->claim.transfer->stopping) {
		slot->failed = true;
		finish(slot);
		return;
	}
	ps_convert_piece(&slot->claim.piece);
	start_copies(slot);
}

/* The request that a serial transfer's piece has under way. */
static const struct ps_request *current_request(const struct ps_slot *slot)
{
	return &slot->claim.piece.io_ops[slot->io_ops_queued - 1].request;
}

static uint64_t bytes_through(const struct ps_slot *slot)
{
	uint64_t bytes = current_request(slot)->done;

	for (unsigned int i = 0; i + 1 < slot->io_ops_queued; i++)
		bytes += slot->claim.piece.io_ops[i].payload;
	return bytes;
}

static int judge(struct ps_slot *slot, const struct ps_request *request)
{
	struct pinstage_transfer *transfer = slot->claim.transfer;

	if (request->errnum == ECANCELED && ps_file_sequential(request->file) &&
	    !transfer->stopping) {
		ps_schedule_stall(&slot->claim, bytes_through(slot), ps_sequential_pollfd(request));
		return 0;
	}
	if (request->errnum == ENODATA && (transfer->options.flags & PINSTAGE_TRANSFER_UNTIL_END) &&
	    request->file->position >= request->offset) {
		ps_schedule_shorten(&slot->claim, request->done);
		return 0;
	}
	if (!request->errnum && !request->direct &&
	    slot->claim.piece.source.route == PINSTAGE_ROUTE_DIRECT)
		return ps_route_refused(transfer->queue, transfer->options.route,
					request->file->name, "direct I/O was refused");
	return ps_request_result(request);
}

void ps_slot_take_request(struct ps_slot *slot, const struct ps_request *request)
{
	int err = judge(slot, request);

	if (err)
		fail(slot, err);
	if (++slot->io_ops_reaped < slot->io_ops_queued)
		return;
	if (!slot->failed && slot->io_ops_queued < slot->claim.piece.io_op_count)
		queue_io_ops(slot);
	else if (!slot->failed && loading(slot))
		after_reads(slot);
	else
		finish(slot);
}

uint64_t ps_slot_patience(const struct ps_slot *slot)
{
	if (slot->state != PS_SLOT_IO || !ps_file_sequential(current_request(slot)->file))
		return PS_NEVER;
	return slot->since + PIPE_PATIENCE;
}

/* A pipe that stops inside an element keeps its slot: there is nowhere else to put those bytes. */
void ps_slot_mind_pipe(struct ps_slot *slot)
{
	uint64_t patience = ps_slot_patience(slot);

	if (patience == PS_NEVER || (ps_now() < patience && !slot->claim.transfer->stopping))
		return;
	if (slot->claim.transfer->stopping ||
	    ps_plan_may_cut(&slot->claim.piece, bytes_through(slot)))
		ps_engine_cancel(slot->engine, current_request(slot));
	else
		slot->since = ps_now();
}

/* If the file has changed, that is the error. Any other refusal only closes this route. */
static void start_mapped(struct ps_slot *slot)
{
	struct pinstage_transfer *transfer = slot->claim.transfer;
	struct ps_piece *piece = &slot->claim.piece;
	const struct ps_request *range = &piece->io_ops[0].request;
	int err;

	if (!ps_window_open(transfer->queue, device_of(slot), range, &slot->window,
			    &piece->copy_ops[0].host)) {
		start_copies(slot);
		return;
	}
	err = check_versions(slot);
	if (!err)
		err = ps_route_refused(transfer->queue, transfer->options.route, range->file->name,
				       pinstage_last_error());
	if (err)
		fail(slot, err);
	ps_schedule_unmappable(&slot->claim);
}

void ps_slot_start(struct ps_slot *slot)
{
	slot->failed = false;
	slot->io_ops_queued = 0;
	slot->io_ops_reaped = 0;
	if (slot->claim.phase == PS_PHASE_FROM_BUFFER) {
		queue_io_ops(slot);
	} else if (!loading(slot) || slot->claim.piece.source.item->pin) {
		start_copies(slot);
	} else if (is_mapped(slot)) {
		start_mapped(slot);
	} else {
		ps_io_ops_prepare(&slot->claim.piece);
		queue_io_ops(slot);
	}
}
