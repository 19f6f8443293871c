/* SPDX-License-Identifier: MIT */
#include "engine/run/queue.h"

void ps_depots_init(struct pinstage_queue *queue)
{
	for (size_t i = 0; i < PS_COUNT(queue->depots); i++)
		pthread_mutex_init(&queue->depots[i].lock, NULL);
}

/* Allocating can call the caller back, so the lock is not held then. */
static bool open_depot(struct pinstage_device *device, struct ps_depot *depot, uint64_t bytes,
		       bool own_stream)
{
	struct pinstage_buffer *made;
	bool ready;

	pthread_mutex_lock(&depot->lock);
	ready = depot->buffer;
	pthread_mutex_unlock(&depot->lock);
	if (ready || !ps_device_load_kernel(device) || pinstage_buffer_alloc(device, bytes, &made))
		return ready;

	pthread_mutex_lock(&depot->lock);
	if (!depot->buffer &&
	    !(own_stream && device->backend->stream_create(device, &depot->own_stream))) {
		depot->buffer = made;
		made = NULL;
	}
	ready = depot->buffer;
	pthread_mutex_unlock(&depot->lock);
	pinstage_buffer_release(made);
	return ready;
}

bool ps_depot_open(struct pinstage_queue *queue, enum ps_direction direction)
{
	return open_depot(queue->device, &queue->depots[direction], queue->sizing.slot_bytes,
			  false);
}

bool ps_depot_open_for_pins(struct pinstage_queue *queue)
{
	bool ready = true;

	for (unsigned int i = 0; ready && i < PS_PIN_DEPOTS; i++)
		ready = open_depot(queue->device, &queue->depots[PS_DIRECTIONS + i],
				   PS_PIECE_MOVES * sizeof(struct ps_scrap), true);
	return ready;
}

void ps_depots_close(struct pinstage_queue *queue)
{
	for (size_t i = 0; i < PS_COUNT(queue->depots); i++) {
		struct ps_depot *depot = &queue->depots[i];

		if (depot->own_stream)
			queue->device->backend->stream_destroy(queue->device, depot->own_stream);
		pinstage_buffer_release(depot->buffer);
		pthread_mutex_destroy(&depot->lock);
	}
}
