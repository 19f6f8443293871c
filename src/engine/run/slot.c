/* SPDX-License-Identifier: MIT */
#include "engine/run/slot.h"

#include "base/thread.h"
#include "engine/prepare/route.h"
#include "engine/run/write_order.h"
#include "engine/step/blocks.h"
#include "engine/step/decode.h"
#include "engine/step/versions.h"

/*
 * A pipe that keeps up fills a slot in less time. A slower one holds up other transfers no longer
 * than this.
 */
#define PIPE_PATIENCE (5000 * PS_MICROSECOND)

/* A step gives one of these, or 0 when it is done, or a negative errno. */
#define PENDING 1    /* The slot's state says what it waits for. */
#define GIVEN_BACK 2 /* The claim has ended, and the piece will be planned anew. */

static const struct ps_job *job_of(const struct ps_slot *slot)
{
	return slot->claim.transfer->job;
}

/* Returns the queue's device, or the host. A piece has the buffers of only one of the two. */
static struct pinstage_device *device_of(const struct ps_slot *slot)
{
	return ps_item_device(slot->claim.piece.source.item, slot->claim.transfer->queue->device);
}

static void fail_piece(struct ps_slot *slot, int err)
{
	slot->failed = true;
	ps_schedule_fail(slot->claim.transfer, err);
}

/* Nothing may be touching the piece's memory any more. */
static void finish_piece(struct ps_slot *slot)
{
	if (slot->window)
		ps_window_retire(slot->claim.transfer->queue, slot->window);
	slot->window = NULL;
	slot->state = PS_SLOT_FREE;
	ps_schedule_retire(&slot->claim, !slot->failed);
}

/* The scheduler and the report learn of a fallback by themselves. */
static int check_fallback(const struct ps_slot *slot, const struct pinstage_file *file,
			  const char *why)
{
	uint64_t unused = 0;

	return ps_route_fall_back(&job_of(slot)->queue, job_of(slot)->options.route, file->name,
				  why, &unused);
}

static int check_versions(struct ps_slot *slot)
{
	return ps_step_check_versions(&slot->claim.piece, slot->claim.transfer->launched_at);
}

/* If the file has changed, that is the error. Any other refusal only closes this route. */
static int map_window(struct ps_slot *slot)
{
	struct ps_piece *piece = &slot->claim.piece;
	int err;

	if (!ps_window_open(slot->claim.transfer->queue, device_of(slot), piece->requests,
			    &slot->window, &piece->copy_ops->host))
		return 0;
	err = check_versions(slot);
	if (!err)
		err = check_fallback(slot, piece->requests->file, pinstage_last_error());
	if (err)
		fail_piece(slot, err);
	ps_schedule_unmappable(&slot->claim);
	return GIVEN_BACK;
}

/* A serial job's requests go one at a time, and any other's all at once. */
static int queue_requests(struct ps_slot *slot)
{
	struct ps_piece *piece = &slot->claim.piece;
	struct ps_request *first = &piece->requests[slot->requests_queued];
	unsigned int count = ps_job_is_serial(job_of(slot)) ? 1 : piece->request_count;

	for (struct ps_request *request = first; request < first + count; request++) {
		request->owner = slot;
		request->unwanted = request->write && !request->file->remote
					    ? NULL
					    : &slot->claim.transfer->stopping;
	}
	slot->state = PS_SLOT_IO;
	slot->since = ps_now();
	slot->requests_queued += count;
	ps_channels_queue(slot->channels, first, count);
	return PENDING;
}

static int decode_piece(struct ps_slot *slot)
{
	slot->failed = slot->claim.transfer->stopping;
	return slot->failed ? 0 : ps_step_decode(&slot->claim.piece);
}

/* Copies that were queued before a failure may still be running. */
static void drain_copies(const struct ps_slot *slot)
{
	if (ps_device_has_streams(device_of(slot)))
		device_of(slot)->backend->stream_drain(device_of(slot), slot->fence.stream);
}

/*
 * Returns whether a caller's stream may follow the piece as soon as its copies are queued. A
 * mapping can prove to have been truncated, a kernel can find bad input, and bytes that a pipe does
 * not take are copied again. Nobody follows the streams on which a pin is copied.
 */
static bool copies_will_stand(const struct ps_slot *slot)
{
	const struct ps_piece *piece = &slot->claim.piece;

	if (piece->source.route == PINSTAGE_ROUTE_MAPPED)
		return slot->window && (piece->source.item->file->flags & PINSTAGE_FILE_IMMUTABLE);
	return piece->source.item->saved ? !ps_job_is_serial(job_of(slot)) : !piece->status;
}

static int start_copies(struct ps_slot *slot)
{
	struct ps_piece *piece = &slot->claim.piece;
	int err;

	if (!piece->copy_op_count)
		return 0;
	err = ps_step_copy(job_of(slot)->queue.link, piece, job_of(slot)->scatters, &slot->fence);
	if (err) {
		fail_piece(slot, err);
		drain_copies(slot);
	}
	if (err || !ps_device_has_streams(device_of(slot)))
		return 0;
	slot->state = PS_SLOT_COPYING;
	slot->since = ps_now();
	if (copies_will_stand(slot))
		ps_schedule_queued(&slot->claim);
	return PENDING;
}

static int check_status(struct ps_slot *slot)
{
	return ps_step_check_status(&slot->claim.piece);
}

static int encode_piece(struct ps_slot *slot)
{
	ps_step_encode(&slot->claim.piece);
	return 0;
}

static int pack_piece(struct ps_slot *slot)
{
	return ps_step_pack(device_of(slot), &slot->claim.piece);
}

/* A serial save may have to copy again, and one in place has yet to read its source. */
static int release_source(struct ps_slot *slot)
{
	if (slot->claim.piece.copy_op_count && !ps_job_is_serial(job_of(slot)))
		ps_schedule_copied(&slot->claim);
	return 0;
}

static int fill_gap(struct ps_slot *slot)
{
	return ps_write_order_prepare(slot->claim.transfer, &slot->claim.piece);
}

static void advance_piece(struct ps_slot *slot)
{
	static int (*const run_step[])(struct ps_slot * slot) = {
		[PS_STEP_MAP] = map_window,
		[PS_STEP_READ] = queue_requests,
		[PS_STEP_CHECK_VERSIONS] = check_versions,
		[PS_STEP_DECODE] = decode_piece,
		[PS_STEP_COPY] = start_copies,
		[PS_STEP_CHECK_STATUS] = check_status,
		[PS_STEP_ENCODE] = encode_piece,
		[PS_STEP_PACK] = pack_piece,
		[PS_STEP_RELEASE_SOURCE] = release_source,
		[PS_STEP_FILL_GAP] = fill_gap,
		[PS_STEP_WRITE] = queue_requests,
	};

	while (!slot->failed && *slot->next_step != PS_STEP_END) {
		int result = run_step[*slot->next_step++](slot);

		if (result > 0)
			return;
		if (result < 0)
			fail_piece(slot, result);
	}
	finish_piece(slot);
}

void ps_slot_start(struct ps_slot *slot)
{
	slot->failed = false;
	slot->requests_queued = 0;
	slot->requests_reaped = 0;
	slot->next_step = ps_plan_steps(&slot->claim.piece, slot->claim.phase);
	advance_piece(slot);
}

bool ps_slot_poll_copies(struct ps_slot *slot)
{
	int passed = device_of(slot)->backend->event_poll(device_of(slot), slot->fence.event);

	if (passed < 0) {
		fail_piece(slot, passed);
		drain_copies(slot);
	}
	if (passed)
		advance_piece(slot);
	return passed;
}

/* Returns the request that a serial job's piece has under way. */
static const struct ps_request *current_request(const struct ps_slot *slot)
{
	return &slot->claim.piece.requests[slot->requests_queued - 1];
}

static uint64_t bytes_through(const struct ps_slot *slot)
{
	uint64_t bytes = current_request(slot)->done;

	for (unsigned int i = 0; i + 1 < slot->requests_queued; i++)
		bytes += slot->claim.piece.requests[i].payload;
	return bytes;
}

/* A sequential file may stall or end within a piece, which then shrinks to what has come. */
static int check_request(struct ps_slot *slot, const struct ps_request *request)
{
	const struct pinstage_file *file = request->file;

	if (request->errnum == ECANCELED && ps_file_sequential(file) &&
	    !slot->claim.transfer->stopping) {
		ps_schedule_stall(&slot->claim, bytes_through(slot),
				  file->source->watch_file(file, request->write));
		return 0;
	}
	if (request->errnum == ENODATA &&
	    (job_of(slot)->options.flags & PINSTAGE_TRANSFER_UNTIL_END) &&
	    file->position >= request->offset) {
		ps_schedule_shorten(&slot->claim, request->done);
		return 0;
	}
	if (!request->errnum && !request->direct &&
	    slot->claim.piece.source.route == PINSTAGE_ROUTE_DIRECT)
		return check_fallback(slot, file, "direct I/O was refused");
	return ps_request_result(request);
}

void ps_slot_take_request(struct ps_slot *slot, const struct ps_request *request)
{
	int err = check_request(slot, request);

	if (err)
		fail_piece(slot, err);
	if (++slot->requests_reaped < slot->requests_queued)
		return;
	if (!slot->failed && slot->requests_queued < slot->claim.piece.request_count)
		queue_requests(slot);
	else
		advance_piece(slot);
}

uint64_t ps_slot_patience(const struct ps_slot *slot)
{
	if (slot->state != PS_SLOT_IO || !ps_file_sequential(current_request(slot)->file))
		return PS_NEVER;
	return slot->since + PIPE_PATIENCE;
}

/* A pipe that stops inside an element keeps its slot: there is nowhere else to put those bytes. */
void ps_slot_check_stall(struct ps_slot *slot)
{
	uint64_t patience = ps_slot_patience(slot);

	if (patience == PS_NEVER || (ps_now() < patience && !slot->claim.transfer->stopping))
		return;
	if (slot->claim.transfer->stopping ||
	    ps_plan_may_cut(&slot->claim.piece, bytes_through(slot)))
		ps_channels_cancel(slot->channels, current_request(slot));
	else
		slot->since = ps_now();
}
