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

int ps_slots_open(struct ps_lane_shared *lanes, unsigned int count)
{
	struct pinstage_queue *queue = lanes->queue;
	uint64_t each = ps_lane_bytes(&queue->sizing);
	struct ps_slot_memory *memory = &lanes->own_memory;
	int err;

	if (queue->pool)
		return 0;
	memory->awaited = count;
	err = ps_region_begin(count * each, queue->device, &memory->region);
	for (unsigned int i = 0; !err && i < count; i++) {
		lanes[i].memory = memory;
		lanes[i].slots = memory->region->data + i * each;
	}
	return err;
}

static void count_in(struct ps_lane_shared *shared)
{
	struct pinstage_queue *queue = shared->queue;
	struct ps_slot_memory *memory = shared->memory;
	bool last;
	int err;

	ps_touch((struct ps_pages){ shared->slots, ps_lane_bytes(&queue->sizing) }, PS_TOUCH_FRESH);
	pthread_mutex_lock(&queue->lock);
	last = --memory->awaited == 0;
	pthread_mutex_unlock(&queue->lock);
	if (!last)
		return;

	err = ps_region_finish(memory->region, queue->device);
	if (!err)
		count_slots(queue, memory->region, memory->region->bytes);
	pthread_mutex_lock(&queue->lock);
	ps_error_save(&memory->error, err);
	memory->settled = true;
	pthread_cond_broadcast(&queue->lanes_changed);
	pthread_mutex_unlock(&queue->lock);
}

int ps_slots_draw(struct ps_lane_shared *shared)
{
	struct pinstage_queue *queue = shared->queue;
	uint64_t bytes = ps_lane_bytes(&queue->sizing);
	struct pinstage_region *region;
	int err = ps_pool_draw_slots(queue->pool, bytes, &shared->slots, &region);

	if (!err)
		count_slots(queue, region, bytes);
	return err;
}

/* A lane that finds no room in the pool tries again whenever a transfer has a use for it. */
static int draw_when_there_is_room(struct ps_lane_shared *shared)
{
	struct pinstage_queue *queue = shared->queue;
	bool closing = false;
	int err = 0;

	while (!closing) {
		pthread_mutex_lock(&queue->lock);
		shared->idle = true;
		pthread_mutex_unlock(&queue->lock);
		err = ps_slots_draw(shared);
		if (err != -ENOMEM)
			break;
		pthread_mutex_lock(&queue->lock);
		queue->fallbacks |= PINSTAGE_FALLBACK_LANES;
		while (shared->idle && !queue->closing)
			pthread_cond_wait(&queue->lanes_changed, &queue->lock);
		closing = queue->closing;
		pthread_mutex_unlock(&queue->lock);
	}
	return err;
}

int ps_slots_take(struct ps_lane_shared *shared)
{
	if (shared->memory)
		count_in(shared);
	return shared->slots ? 0 : draw_when_there_is_room(shared);
}

void ps_slots_forgo(struct ps_lane_shared *shared)
{
	if (shared->memory)
		count_in(shared);
}

int ps_slots_wait(struct ps_lane_shared *shared, const struct ps_registration **registration)
{
	struct pinstage_queue *queue = shared->queue;
	struct ps_slot_memory *memory = shared->memory;

	if (!memory)
		return 0;
	pthread_mutex_lock(&queue->lock);
	while (!memory->settled)
		pthread_cond_wait(&queue->lanes_changed, &queue->lock);
	pthread_mutex_unlock(&queue->lock);
	if (!memory->error.code)
		*registration = &memory->region->attachments->registration;
	return ps_error_raise(&memory->error);
}

void ps_slots_close(struct ps_lane_shared *shared)
{
	if (shared->queue->pool && shared->slots)
		ps_pool_return_slots(shared->queue->pool, shared->slots);
	pinstage_region_release(shared->own_memory.region);
}
