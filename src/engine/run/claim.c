/* SPDX-License-Identifier: MIT */
/* Which lane moves which piece. */
#include "engine/run/schedule.h"

#include "engine/run/write_order.h"

/*
 * Twice as many requests as a disk's queue usually holds, so that it stays full while lanes refill.
 * More would wait in the kernel, on threads and locks, which takes CPU and delivers less. Nobody is
 * woken when they fall below this: the lane whose requests have come back claims next.
 */
#define DISK_DEPTH 512

static struct ps_stretch *fullest_stretch(const struct pinstage_transfer *transfer)
{
	struct ps_stretch *fullest = NULL;

	for (unsigned int i = 0; i < transfer->queue->lanes_started; i++) {
		struct ps_stretch *stretch = transfer->current[i];

		if (stretch && stretch->bytes > (fullest ? fullest->bytes : 0))
			fullest = stretch;
	}
	return fullest;
}

/*
 * A lane stays with its stretch, which suits read-ahead; then takes a fresh one; and at the end
 * helps with the fullest. A serial transfer has only one stretch under way, whoever began it.
 */
static struct ps_stretch *pick_stretch(struct pinstage_transfer *transfer, unsigned int lane)
{
	struct ps_stretch *stretch =
		transfer->serial ? fullest_stretch(transfer) : transfer->current[lane];

	if (stretch && stretch->bytes)
		return stretch;
	if (transfer->next_stretch < transfer->stretch_count)
		return &transfer->stretches[transfer->next_stretch++];
	return fullest_stretch(transfer);
}

/* A write can hold up its lane, so none starts from the shelf while the source is being copied. */
static bool has_work(const struct pinstage_transfer *transfer)
{
	if (transfer->stopping || transfer->serial_taken ||
	    (transfer->fine && transfer->queue->fine_requests >= DISK_DEPTH))
		return false;
	return transfer->unclaimed || (!transfer->uncopied && !ps_shelf_empty(&transfer->shelf));
}

static bool has_rival(const struct pinstage_transfer *transfer)
{
	const struct pinstage_transfer *next = TAILQ_NEXT(transfer, link);

	while (next && next->series == transfer->series)
		next = TAILQ_NEXT(next, link);
	return next;
}

/* A series goes as one and keeps its order, since its oldest transfer is wanted first. */
static void send_back(struct ps_transfer_list *running, struct pinstage_transfer *served)
{
	struct ps_transfer_list behind = TAILQ_HEAD_INITIALIZER(behind);
	const void *series = served->series;
	struct pinstage_transfer *transfer, *next;

	if (series && !has_rival(served))
		return;
	for (transfer = series ? TAILQ_FIRST(running) : served; transfer; transfer = next) {
		next = series ? TAILQ_NEXT(transfer, link) : NULL;
		if (transfer->series == series) {
			TAILQ_REMOVE(running, transfer, link);
			TAILQ_INSERT_TAIL(&behind, transfer, link);
		}
	}
	TAILQ_CONCAT(running, &behind, link);
}

static struct pinstage_transfer *pick_transfer(struct pinstage_queue *queue)
{
	struct pinstage_transfer *transfer;

	TAILQ_FOREACH(transfer, &queue->running, link) {
		if (has_work(transfer)) {
			send_back(&queue->running, transfer);
			break;
		}
	}
	return transfer;
}

/* Each plan_ function is called with the lock, and lets go of it. */

static void plan_from_shelf(struct ps_claim *claim)
{
	struct ps_shelf *shelf = &claim->transfer->shelf;
	struct ps_place place = shelf->places[shelf->emptied++];

	pthread_mutex_unlock(&claim->transfer->queue->lock);
	claim->leg = PS_LEG_FROM_SHELF;
	claim->queued = true;
	claim->copied = true;
	ps_plan_piece(&place.source, place.data, place.room, &claim->piece);
}

/* Planning many small ranges takes too long for the lock, so the lane borrows the stretch. */
static void plan_alone(struct ps_claim *claim, char *slot, uint64_t slot_bytes)
{
	struct pinstage_transfer *transfer = claim->transfer;
	struct pinstage_queue *queue = transfer->queue;
	struct ps_stretch rest = *claim->stretch;

	claim->stretch->bytes = 0;
	transfer->unclaimed -= rest.bytes;
	pthread_mutex_unlock(&queue->lock);
	ps_plan_piece(&rest, slot, slot_bytes, &claim->piece);
	if (!rest.bytes)
		return;
	pthread_mutex_lock(&queue->lock);
	*claim->stretch = rest;
	transfer->unclaimed += rest.bytes;
	ps_schedule_rally_locked(queue, 1);
	pthread_mutex_unlock(&queue->lock);
}

static void plan_from_stretch(struct ps_claim *claim, char *slot, uint64_t slot_bytes,
			      uint64_t preferred_bytes)
{
	struct pinstage_transfer *transfer = claim->transfer;

	if (claim->stretch->route != PINSTAGE_ROUTE_BUFFERED)
		preferred_bytes = slot_bytes;
	preferred_bytes = ps_min(preferred_bytes, slot_bytes);
	if (ps_shelf_fill(&transfer->shelf, claim->stretch, slot_bytes, &claim->piece)) {
		claim->leg = PS_LEG_TO_SHELF;
	} else if (transfer->fine && !transfer->serial) {
		plan_alone(claim, slot, preferred_bytes);
		return;
	} else {
		ps_plan_piece(claim->stretch, slot, preferred_bytes, &claim->piece);
	}
	transfer->unclaimed -= claim->piece.source.bytes;
	pthread_mutex_unlock(&transfer->queue->lock);
}

/* What finds no place on the shelf is written at once, which must not overtake what is there. */
static bool must_empty_shelf(struct pinstage_transfer *transfer, const struct ps_stretch *next)
{
	return transfer->in_order && !ps_shelf_empty(&transfer->shelf) &&
	       !ps_shelf_find_room(&transfer->shelf, next);
}

/* The piece has its transfer's turn, and the lock has been let go. */
static void prepare_write(struct ps_claim *claim)
{
	int err = ps_write_order_prepare(claim->transfer, &claim->piece);

	if (err)
		ps_schedule_fail(claim->transfer, err);
}

enum ps_claim_result ps_schedule_claim(struct ps_lane_seat *seat, char *slot, uint64_t slot_bytes,
				       uint64_t preferred_bytes, struct ps_claim *claim)
{
	struct pinstage_queue *queue = seat->queue;
	unsigned int lane = (unsigned int)(seat - queue->seats);
	struct pinstage_transfer *transfer;

	pthread_mutex_lock(&queue->lock);
	transfer = pick_transfer(queue);
	seat->hungry = !transfer;
	if (!transfer) {
		bool closing = queue->closing;

		pthread_mutex_unlock(&queue->lock);
		return closing ? PS_CLOSING : PS_NO_WORK;
	}
	transfer->pieces++;
	transfer->serial_taken = transfer->serial;
	claim->transfer = transfer;
	claim->leg = PS_LEG_WHOLE;
	claim->has_turn = transfer->serial;
	claim->queued = false;
	claim->copied = false;
	if (transfer->unclaimed) {
		claim->stretch = pick_stretch(transfer, lane);
		transfer->current[lane] = claim->stretch;
	}
	if (transfer->unclaimed && !must_empty_shelf(transfer, claim->stretch))
		plan_from_stretch(claim, slot, slot_bytes, preferred_bytes);
	else
		plan_from_shelf(claim);
	if (transfer->in_order && claim->leg != PS_LEG_TO_SHELF)
		prepare_write(claim);
	return PS_CLAIMED;
}
