/* SPDX-License-Identifier: MIT */
/* This file keeps the accounts of every transfer. */
#include "engine/run/schedule.h"

#include "base/thread.h"
#include "engine/run/lane.h"
#include "engine/run/write_order.h"

#include <sys/eventfd.h>

void ps_schedule_wake_lanes_locked(struct pinstage_queue *queue, unsigned int most)
{
	uint64_t useful = ps_min(queue->lanes_useful, queue->sizing.lanes);

	queue->lanes_wanted =
		(unsigned int)ps_min(ps_divide_up(queue->work, PS_WORK_PER_LANE), useful);
	for (unsigned int i = 0; useful && most && i < queue->lanes_started; i++) {
		struct ps_lane_shared *shared = &queue->lanes[i];

		useful -= shared->running;
		most -= shared->running && shared->idle;
		if (shared->idle)
			ps_lane_wake_locked(shared);
	}
}

static void end_if_over(struct pinstage_transfer *transfer)
{
	struct pinstage_queue *queue = transfer->queue;
	struct pinstage_transfer_info *info = &transfer->info;

	if (transfer->state != PS_RUNNING || transfer->progress.pieces ||
	    ((transfer->progress.unclaimed || !ps_save_buffer_empty(&transfer->save_buffer)) &&
	     !transfer->stopping))
		return;
	TAILQ_REMOVE(&queue->running, transfer, link);
	queue->work -= transfer->workload.work;
	queue->lanes_useful -= transfer->workload.lanes_useful;

	/* The cancellation came too late to keep a byte from arriving. */
	if (transfer->error.code == -ECANCELED && info->total_bytes &&
	    info->done_bytes == info->total_bytes)
		transfer->error.code = 0;
	ps_job_yield_files(transfer->job, &transfer->error);
	ps_write_order_leave(transfer);
	ps_save_buffer_return(&transfer->save_buffer);
	info->elapsed_ns = ps_now() - transfer->job->begun_at;
	transfer->state = PS_ENDED;
	transfer->delivered = !transfer->error.code;
	if (transfer->ended_fd >= 0)
		eventfd_write(transfer->ended_fd, 1);
	pthread_cond_broadcast(&transfer->changed);
	ps_unmap_thread_nudge_locked(queue);
}

void ps_schedule_start_locked(struct pinstage_transfer *transfer)
{
	struct pinstage_queue *queue = transfer->queue;

	transfer->state = PS_RUNNING;
	TAILQ_INSERT_TAIL(&queue->running, transfer, link);
	queue->work += transfer->workload.work;
	queue->lanes_useful += transfer->workload.lanes_useful;
	pthread_cond_broadcast(&transfer->changed);
	end_if_over(transfer);
	if (transfer->state == PS_RUNNING)
		ps_schedule_wake_lanes_locked(queue, transfer->workload.lanes_useful);
}

/* All that is left of such a load is to wait for copies, which cannot be called back. */
static bool past_cancelling(const struct pinstage_transfer *transfer)
{
	return transfer->state == PS_RUNNING && transfer->job->direction == PS_TO_DEVICE &&
	       !transfer->progress.unqueued;
}

void ps_schedule_stop(struct pinstage_transfer *transfer, const struct ps_error *error)
{
	struct pinstage_queue *queue = transfer->queue;

	pthread_mutex_lock(&queue->lock);
	if (transfer->state != PS_ENDED && !transfer->stopping &&
	    !(error->code == -ECANCELED && past_cancelling(transfer))) {
		transfer->error = *error;
		ps_write_order_explain(transfer, &transfer->error);
		transfer->stopping = true;
		ps_waiter_wake_locked(&queue->waiter);
		end_if_over(transfer);
	}
	pthread_mutex_unlock(&queue->lock);
}

void ps_schedule_fail(struct pinstage_transfer *transfer, int err)
{
	struct ps_error error = { 0 };

	ps_error_save_outcome(&error, err);
	ps_schedule_stop(transfer, &error);
}

/* The lane that does this claims again before it sleeps, so nobody need be woken. */
static void pass_turn(struct ps_claim *claim)
{
	if (claim->has_turn)
		claim->transfer->progress.turn_taken = false;
	claim->has_turn = false;
}

static void count_queued(struct ps_claim *claim)
{
	struct pinstage_transfer *transfer = claim->transfer;

	if (claim->queued)
		return;
	claim->queued = true;
	transfer->progress.unqueued -= claim->piece.source.bytes;
	if (!transfer->progress.unqueued)
		pthread_cond_broadcast(&transfer->changed);
}

void ps_schedule_queued(struct ps_claim *claim)
{
	struct pinstage_transfer *transfer = claim->transfer;

	pthread_mutex_lock(&transfer->queue->lock);
	count_queued(claim);
	if (transfer->job->direction == PS_TO_DEVICE)
		pass_turn(claim);
	pthread_mutex_unlock(&transfer->queue->lock);
}

static void count_copied(struct ps_claim *claim)
{
	struct pinstage_transfer *transfer = claim->transfer;

	if (claim->copied || transfer->job->direction == PS_TO_DEVICE)
		return;
	claim->copied = true;
	count_queued(claim);
	transfer->progress.uncopied -= claim->piece.source.bytes;
	if (transfer->progress.uncopied)
		return;
	pthread_cond_broadcast(&transfer->changed);
	/* The writes of every save that shares the pool have waited for this. */
	if (transfer->save_buffer.pool)
		ps_schedule_wake_lanes_locked(transfer->queue, PS_MAX_LANES);
}

void ps_schedule_copied(struct ps_claim *claim)
{
	pthread_mutex_lock(&claim->transfer->queue->lock);
	count_copied(claim);
	pthread_mutex_unlock(&claim->transfer->queue->lock);
}

void ps_schedule_shorten(struct ps_claim *claim, uint64_t bytes)
{
	struct pinstage_transfer *transfer = claim->transfer;
	struct ps_piece *piece = &claim->piece;
	uint64_t missing;

	pthread_mutex_lock(&transfer->queue->lock);
	missing = transfer->progress.unclaimed + piece->source.bytes - bytes;
	transfer->info.total_bytes -= missing;
	transfer->progress.unqueued -= missing;
	transfer->progress.unclaimed = 0;
	pthread_mutex_unlock(&transfer->queue->lock);
	ps_plan_cut(piece, bytes);
}

/* The piece has the turn, so nobody has taken anything from its segment since. */
void ps_schedule_stall(struct ps_claim *claim, uint64_t bytes, struct pollfd pipe)
{
	struct pinstage_transfer *transfer = claim->transfer;
	struct ps_segment rest = claim->piece.source;

	ps_segment_skip(&rest, bytes);
	ps_plan_cut(&claim->piece, bytes);
	pthread_mutex_lock(&transfer->queue->lock);
	transfer->progress.unclaimed += rest.bytes;
	rest.bytes += claim->segment->bytes;
	*claim->segment = rest;
	claim->has_turn = false;
	transfer->progress.pieces++;
	transfer->wait.pipe = pipe;
	ps_waiter_add_locked(transfer);
	pthread_mutex_unlock(&transfer->queue->lock);
}

void ps_schedule_resume_locked(struct pinstage_transfer *transfer)
{
	transfer->progress.turn_taken = false;
	transfer->progress.pieces--;
	end_if_over(transfer);
	ps_schedule_wake_lanes_locked(transfer->queue, PS_MAX_LANES);
}

/* Returns what the piece adds to its transfer's report. */
static struct pinstage_transfer_info routes_of(const struct ps_piece *piece)
{
	struct pinstage_transfer_info info = { .done_bytes = piece->source.bytes };

	if (piece->source.route == PINSTAGE_ROUTE_MAPPED)
		info.mapped_bytes = info.done_bytes;
	for (unsigned int i = 0;
	     piece->source.route == PINSTAGE_ROUTE_DIRECT && i < piece->request_count; i++) {
		const struct ps_request *request = &piece->requests[i];

		if (!request->direct)
			info.fallbacks = PINSTAGE_FALLBACK_DIRECT;
		else if (request->write)
			info.direct_bytes += ps_request_whole_blocks(request);
		else
			info.direct_bytes += request->payload;
	}
	info.buffered_bytes = info.done_bytes - info.mapped_bytes - info.direct_bytes;
	return info;
}

static void add_routes(struct pinstage_transfer_info *info,
		       const struct pinstage_transfer_info *more)
{
	info->done_bytes += more->done_bytes;
	info->buffered_bytes += more->buffered_bytes;
	info->direct_bytes += more->direct_bytes;
	info->mapped_bytes += more->mapped_bytes;
	info->fallbacks |= more->fallbacks;
}

static void count_groups(struct pinstage_transfer *transfer, struct ps_segment arrived)
{
	while (transfer->job->grouped && arrived.bytes) {
		uint32_t group = arrived.item->group;
		uint64_t bytes = ps_segment_head(&arrived);

		transfer->job->groups[group].left -= bytes;
		if (group && !transfer->job->groups[group].left)
			pthread_cond_broadcast(&transfer->changed);
		ps_segment_skip(&arrived, bytes);
	}
}

static void end_claim(struct ps_claim *claim)
{
	pass_turn(claim);
	claim->transfer->progress.pieces--;
	end_if_over(claim->transfer);
}

void ps_schedule_retire(struct ps_claim *claim, bool delivered)
{
	struct pinstage_transfer *transfer = claim->transfer;
	struct pinstage_queue *queue = transfer->queue;
	struct pinstage_transfer_info routes = { 0 };
	bool shelved = delivered && claim->phase == PS_PHASE_TO_BUFFER;

	delivered &= !shelved;
	if (delivered)
		routes = routes_of(&claim->piece);
	pthread_mutex_lock(&queue->lock);
	if (shelved)
		count_copied(claim);
	if (delivered) {
		count_queued(claim);
		count_copied(claim);
		add_routes(&transfer->info, &routes);
		count_groups(transfer, claim->piece.source);
	}
	end_claim(claim);
	pthread_mutex_unlock(&queue->lock);
}

/* A mapped piece is its whole segment, and the lane has claimed nothing since. */
void ps_schedule_unmappable(struct ps_claim *claim)
{
	struct pinstage_transfer *transfer = claim->transfer;
	struct pinstage_queue *queue = transfer->queue;

	pthread_mutex_lock(&queue->lock);
	*claim->segment = claim->piece.source;
	claim->segment->route = PINSTAGE_ROUTE_BUFFERED;
	transfer->progress.unclaimed += claim->segment->bytes;
	transfer->info.fallbacks |= PINSTAGE_FALLBACK_MAPPED;
	if (!ps_job_is_serial(transfer->job)) {
		queue->lanes_useful += queue->sizing.lanes - transfer->workload.lanes_useful;
		transfer->workload.lanes_useful = queue->sizing.lanes;
	}
	end_claim(claim);
	ps_schedule_wake_lanes_locked(queue, PS_MAX_LANES);
	pthread_mutex_unlock(&queue->lock);
	ps_lanes_start(queue);
}
