/* SPDX-License-Identifier: MIT */
/* This file decides which lane moves which piece. */
#include "engine/run/schedule.h"

/*
 * This is twice as many requests as a disk's queue usually holds, so that it stays full while lanes
 * refill. More would wait in the kernel, on threads and locks, which takes CPU and delivers less.
 * Nobody is woken when the requests fall below this: the lane whose requests have come back claims
 * next.
 */
#define DISK_DEPTH 512

/* A segment this long is worth telling its source about. */
#define LONG_RUN (8 * PS_MIB)

static struct ps_segment *fullest_segment(const struct pinstage_transfer *transfer)
{
	struct ps_segment *fullest = NULL;

	for (unsigned int i = 0; i < transfer->queue->lanes_started; i++) {
		struct ps_segment *segment = transfer->current[i];

		if (segment && segment->bytes > (fullest ? fullest->bytes : 0))
			fullest = segment;
	}
	return fullest;
}

/*
 * A lane stays with its segment, which suits read-ahead; then takes a fresh one; and at the end
 * helps with the fullest. A serial transfer has only one segment under way, whoever began it.
 */
static struct ps_segment *pick_segment(struct pinstage_transfer *transfer, unsigned int lane)
{
	struct ps_segment *segment = ps_job_is_serial(transfer->job) ? fullest_segment(transfer)
								     : transfer->current[lane];

	if (segment && segment->bytes)
		return segment;
	if (transfer->progress.next_segment < transfer->workload.segment_count)
		return &transfer->workload.segments[transfer->progress.next_segment++];
	return fullest_segment(transfer);
}

static bool is_reading_ahead(const struct pinstage_transfer *transfer, unsigned int lane)
{
	return transfer->job->reads_ahead && !transfer->stopping && transfer->current[lane] &&
	       transfer->current[lane]->bytes;
}

/*
 * What a lane has read ahead would be fetched again by one that came to help it. And a lane reads
 * ahead in one long segment at a time, since its share of memory has room for no more.
 */
static bool leaves_nothing_for(const struct pinstage_transfer *transfer, unsigned int lane)
{
	const struct pinstage_transfer *other;

	if (!transfer->job->reads_ahead || is_reading_ahead(transfer, lane))
		return false;
	if (transfer->progress.next_segment == transfer->workload.segment_count)
		return true;
	TAILQ_FOREACH(other, &transfer->queue->running, link)
		if (transfer->job->bytes >= LONG_RUN && is_reading_ahead(other, lane))
			return true;
	return false;
}

/* A write can hold up its lane, so none starts from the save buffer while the source is being
 * copied. */
static bool has_work(const struct pinstage_transfer *transfer)
{
	if (transfer->stopping || transfer->progress.turn_taken ||
	    (transfer->job->small_ranges && transfer->queue->small_requests >= DISK_DEPTH))
		return false;
	return transfer->progress.unclaimed ||
	       (!transfer->progress.uncopied && !ps_save_buffer_empty(&transfer->save_buffer));
}

static bool has_other_group_behind(const struct pinstage_transfer *transfer)
{
	const struct pinstage_transfer *next = TAILQ_NEXT(transfer, link);

	while (next && next->job->fifo_group == transfer->job->fifo_group)
		next = TAILQ_NEXT(next, link);
	return next;
}

/* A FIFO group goes as one and keeps its order, since its oldest transfer is wanted first. */
static void move_to_back(struct ps_transfer_list *running, struct pinstage_transfer *served)
{
	struct ps_transfer_list behind = TAILQ_HEAD_INITIALIZER(behind);
	const void *fifo_group = served->job->fifo_group;
	struct pinstage_transfer *transfer, *next;

	if (fifo_group && !has_other_group_behind(served))
		return;
	for (transfer = fifo_group ? TAILQ_FIRST(running) : served; transfer; transfer = next) {
		next = fifo_group ? TAILQ_NEXT(transfer, link) : NULL;
		if (transfer->job->fifo_group == fifo_group) {
			TAILQ_REMOVE(running, transfer, link);
			TAILQ_INSERT_TAIL(&behind, transfer, link);
		}
	}
	TAILQ_CONCAT(running, &behind, link);
}

/*
 * Writes hold their slots for as long as the disk takes, which would slow the copies of other saves
 * to its rate. So of the saves that share a pool, the oldest with source left to read goes first.
 * Gives NULL while only the last copies are under way.
 */
static struct pinstage_transfer *prefer_unread_source(struct pinstage_transfer *chosen)
{
	const struct pinstage_pool *pool = chosen->save_buffer.pool;
	struct pinstage_transfer *other, *oldest = NULL;
	bool copying = false;

	if (!pool)
		return chosen;
	TAILQ_FOREACH(other, &chosen->queue->running, link) {
		if (other->save_buffer.pool != pool || other->stopping)
			continue;
		copying |= other->progress.uncopied > 0;
		if (other->progress.unclaimed && has_work(other) &&
		    (!oldest || other->job->begun_at < oldest->job->begun_at))
			oldest = other;
	}
	return copying ? oldest : chosen;
}

static struct pinstage_transfer *pick_transfer(struct pinstage_queue *queue, unsigned int lane)
{
	struct pinstage_transfer *transfer;

	TAILQ_FOREACH(transfer, &queue->running, link) {
		struct pinstage_transfer *picked =
			has_work(transfer) && !leaves_nothing_for(transfer, lane)
				? prefer_unread_source(transfer)
				: NULL;

		if (picked) {
			move_to_back(&queue->running, transfer);
			return picked;
		}
	}
	return NULL;
}

/* Each plan_ function is called with the lock, and lets go of it. */

static void plan_from_save_buffer(struct ps_claim *claim)
{
	struct ps_save_buffer *save_buffer = &claim->transfer->save_buffer;
	struct ps_save_chunk chunk = save_buffer->chunks[save_buffer->emptied++];

	pthread_mutex_unlock(&claim->transfer->queue->lock);
	claim->phase = PS_PHASE_FROM_BUFFER;
	claim->queued = true;
	claim->copied = true;
	ps_plan_piece(&chunk.source, chunk.data, chunk.room, &claim->piece);
}

/* Planning many small ranges takes too long for the lock, so the lane borrows the segment. */
static void plan_alone(struct ps_claim *claim, char *slot, uint64_t slot_bytes)
{
	struct pinstage_transfer *transfer = claim->transfer;
	struct pinstage_queue *queue = transfer->queue;
	struct ps_segment rest = *claim->segment;

	claim->segment->bytes = 0;
	transfer->progress.unclaimed -= rest.bytes;
	pthread_mutex_unlock(&queue->lock);
	ps_plan_piece(&rest, slot, slot_bytes, &claim->piece);
	if (!rest.bytes)
		return;
	pthread_mutex_lock(&queue->lock);
	*claim->segment = rest;
	transfer->progress.unclaimed += rest.bytes;
	ps_schedule_wake_lanes_locked(queue, 1);
	pthread_mutex_unlock(&queue->lock);
}

static void plan_from_segment(struct ps_claim *claim, char *slot, uint64_t slot_bytes,
			      uint64_t preferred_bytes)
{
	struct pinstage_transfer *transfer = claim->transfer;

	if (claim->segment->route != PINSTAGE_ROUTE_BUFFERED ||
	    claim->segment->item->file->chunk_bytes || ps_item_skips_slot(claim->segment->item) ||
	    (transfer->job->decodes_on_device &&
	     ps_device_kernels_stall_link(transfer->queue->device)))
		preferred_bytes = slot_bytes;
	preferred_bytes = ps_min(preferred_bytes, slot_bytes);
	if (ps_save_buffer_fill(&transfer->save_buffer, claim->segment, slot_bytes,
				&claim->piece)) {
		claim->phase = PS_PHASE_TO_BUFFER;
	} else if (transfer->job->small_ranges && !ps_job_is_serial(transfer->job)) {
		plan_alone(claim, slot, preferred_bytes);
		return;
	} else {
		ps_plan_piece(claim->segment, slot, preferred_bytes, &claim->piece);
	}
	transfer->progress.unclaimed -= claim->piece.source.bytes;
	pthread_mutex_unlock(&transfer->queue->lock);
}

/*
 * A piece that finds no chunk in the save buffer is written at once, and must not overtake the
 * pieces there.
 */
static bool must_empty_save_buffer(struct pinstage_transfer *transfer,
				   const struct ps_segment *next)
{
	return transfer->job->in_order && !ps_save_buffer_empty(&transfer->save_buffer) &&
	       !ps_save_buffer_find_room(&transfer->save_buffer, next);
}

/* Tells each request what follows it. No other lane touches the segment, so this needs no lock. */
static void announce_rest(struct ps_claim *claim)
{
	struct ps_request *first = claim->piece.requests;
	struct ps_request *request = first + claim->piece.request_count - 1;

	if (request->file->distant)
		request->ahead = ps_segment_continues(*claim->segment, request->file,
						      request->offset + request->needed);
	for (; request > first; request--) {
		struct ps_request *before = request - 1;
		uint64_t reached = before->offset + before->needed;
		uint64_t end = request->offset + request->needed + request->ahead;

		if (request->file->distant && before->file == request->file && end > reached &&
		    request->offset >= before->offset &&
		    request->offset <= reached + request->file->cheap_gap)
			before->ahead = end - reached;
	}
}

enum ps_claim_result ps_schedule_claim(struct ps_lane_shared *shared, char *slot,
				       uint64_t slot_bytes, uint64_t preferred_bytes,
				       struct ps_claim *claim)
{
	struct pinstage_queue *queue = shared->queue;
	unsigned int lane = (unsigned int)(shared - queue->lanes);
	struct pinstage_transfer *transfer;
	bool starts_run = false;

	pthread_mutex_lock(&queue->lock);
	transfer = pick_transfer(queue, lane);
	shared->idle = !transfer;
	if (!transfer) {
		bool closing = queue->closing;

		pthread_mutex_unlock(&queue->lock);
		return closing ? PS_CLOSING : PS_NO_WORK;
	}
	transfer->progress.pieces++;
	transfer->progress.turn_taken = ps_job_is_serial(transfer->job);
	claim->transfer = transfer;
	claim->phase = PS_PHASE_WHOLE;
	claim->has_turn = ps_job_is_serial(transfer->job);
	claim->queued = false;
	claim->copied = false;
	if (transfer->progress.unclaimed) {
		uint64_t fresh = transfer->progress.next_segment;

		claim->segment = pick_segment(transfer, lane);
		starts_run = transfer->progress.next_segment != fresh &&
			     claim->segment->bytes >= LONG_RUN;
		transfer->current[lane] = claim->segment;
	}
	if (transfer->progress.unclaimed && !must_empty_save_buffer(transfer, claim->segment))
		plan_from_segment(claim, slot, slot_bytes, preferred_bytes);
	else
		plan_from_save_buffer(claim);
	claim->piece.requests->starts_run = starts_run;
	if (transfer->job->reads_ahead)
		announce_rest(claim);
	return PS_CLAIMED;
}
