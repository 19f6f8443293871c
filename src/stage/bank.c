/* SPDX-License-Identifier: MIT */
#include "host/populate.h"
#include "region/region.h"
#include "stage/queue.h"

int ps_bank_open(struct pinstage_queue *queue, struct ps_bank *bank, unsigned int lanes)
{
	bank->awaited = lanes;
	return ps_region_begin(lanes * ps_lane_bytes(&queue->sizing), queue->device, &bank->region);
}

void ps_bank_count_in(struct pinstage_queue *queue, struct ps_bank *bank, char *slots)
{
	struct pinstage_region_info info;
	bool last;
	int err;

	ps_touch((struct ps_pages){ slots, ps_lane_bytes(&queue->sizing) }, PS_TOUCH_FRESH);
	pthread_mutex_lock(&queue->lock);
	last = --bank->awaited == 0;
	pthread_mutex_unlock(&queue->lock);
	if (!last)
		return;

	err = ps_region_finish(bank->region, queue->device);
	info = ps_region_describe(bank->region);
	pthread_mutex_lock(&queue->lock);
	ps_error_save(&bank->error, err);
	bank->settled = true;
	if (!err) {
		queue->pinned_bytes += info.pinned_bytes;
		queue->fallbacks |= info.fallbacks;
	}
	pthread_cond_broadcast(&queue->lanes_changed);
	pthread_mutex_unlock(&queue->lock);
}

int ps_bank_wait(struct pinstage_queue *queue, struct ps_bank *bank)
{
	pthread_mutex_lock(&queue->lock);
	while (!bank->settled)
		pthread_cond_wait(&queue->lanes_changed, &queue->lock);
	pthread_mutex_unlock(&queue->lock);
	return ps_error_raise(&bank->error);
}
