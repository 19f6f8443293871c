/* SPDX-License-Identifier: MIT */
#include "engine/run/queue.h"
#include "memory/pool/pool.h"
#include "os/populate.h"

static void count_slots(struct pinstage_queue *queue, struct pinstage_region *region,
			uint64_t bytes)
{
	struct pinstage_region_info info = ps_region_describe(region);

	pthread_mutex_lock(&queue->lock);
	queue->pinned_bytes += info.pinned_bytes ? bytes : 0;
	queue->fallbacks |= info.fallbacks;
	pthread_mutex_unlock(&queue->lock);
}

int ps_slots_open(struct ps_lane_seat *seats, unsigned int count)
{
	struct pinstage_queue *queue = seats->queue;
	uint64_t each = ps_lane_bytes(&queue->sizing);
	struct ps_bank *bank = &seats->own_bank;
	int err;

	if (queue->pool)
		return 0;
	bank->awaited = count;
	err = ps_region_begin(count * each, queue->device, &bank->region);
	for (unsigned int i = 0; !err && i < count; i++) {
		seats[i].bank = bank;
		seats[i].slots = bank->region->data + i * each;
	}
	return err;
}

static void count_in(struct ps_lane_seat *seat)
{
	struct pinstage_queue *queue = seat->queue;
	struct ps_bank *bank = seat->bank;
	bool last;
	int err;

	ps_touch((struct ps_pages){ seat->slots, ps_lane_bytes(&queue->sizing) }, PS_TOUCH_FRESH);
	pthread_mutex_lock(&queue->lock);
	last = --bank->awaited == 0;
	pthread_mutex_unlock(&queue->lock);
	if (!last)
		return;

	err = ps_region_finish(bank->region, queue->device);
	if (!err)
		count_slots(queue, bank->region, bank->region->bytes);
	pthread_mutex_lock(&queue->lock);
	ps_error_save(&bank->error, err);
	bank->settled = true;
	pthread_cond_broadcast(&queue->lanes_changed);
	pthread_mutex_unlock(&queue->lock);
}

int ps_slots_draw(struct ps_lane_seat *seat)
{
	struct pinstage_queue *queue = seat->queue;
	uint64_t bytes = ps_lane_bytes(&queue->sizing);
	struct pinstage_region *region;
	int err = ps_pool_draw_slots(queue->pool, bytes, &seat->slots, &region);

	if (!err)
		count_slots(queue, region, bytes);
	return err;
}

/* A lane that finds no room in the pool tries again whenever a transfer has a use for it. */
static int draw_when_there_is_room(struct ps_lane_seat *seat)
{
	struct pinstage_queue *queue = seat->queue;
	bool closing = false;
	int err = 0;

	while (!closing) {
		pthread_mutex_lock(&queue->lock);
		seat->hungry = true;
		pthread_mutex_unlock(&queue->lock);
		err = ps_slots_draw(seat);
		if (err != -ENOMEM)
			break;
		pthread_mutex_lock(&queue->lock);
		queue->fallbacks |= PINSTAGE_FALLBACK_LANES;
		while (seat->hungry && !queue->closing)
			pthread_cond_wait(&queue->lanes_changed, &queue->lock);
		closing = queue->closing;
		pthread_mutex_unlock(&queue->lock);
	}
	return err;
}

int ps_slots_take(struct ps_lane_seat *seat)
{
	if (seat->bank)
		count_in(seat);
	return seat->slots ? 0 : draw_when_there_is_room(seat);
}

void ps_slots_forgo(struct ps_lane_seat *seat)
{
	if (seat->bank)
		count_in(seat);
}

int ps_slots_wait(struct ps_lane_seat *seat, const struct ps_attachment **attachment)
{
	struct pinstage_queue *queue = seat->queue;
	struct ps_bank *bank = seat->bank;

	if (!bank)
		return 0;
	pthread_mutex_lock(&queue->lock);
	while (!bank->settled)
		pthread_cond_wait(&queue->lanes_changed, &queue->lock);
	pthread_mutex_unlock(&queue->lock);
	if (!bank->error.code)
		*attachment = &bank->region->ties->attachment;
	return ps_error_raise(&bank->error);
}

void ps_slots_close(struct ps_lane_seat *seat)
{
	if (seat->queue->pool && seat->slots)
		ps_pool_return_slots(seat->queue->pool, seat->slots);
	pinstage_region_release(seat->own_bank.region);
}
