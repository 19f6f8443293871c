/* SPDX-License-Identifier: MIT */
#include "engine/run/queue.h"

void ps_stagings_init(struct pinstage_queue *queue)
{
	for (size_t i = 0; i < PS_COUNT(queue->stagings); i++)
		pthread_mutex_init(&queue->stagings[i].lock, NULL);
}

/* Allocating can call the caller back, so the lock is not held then. */
static bool open_staging(struct pinstage_device *device, struct ps_staging *staging, uint64_t bytes,
			 bool own_stream)
{
	struct pinstage_buffer *made;
	bool ready;

	pthread_mutex_lock(&staging->lock);
	ready = staging->buffer;
	pthread_mutex_unlock(&staging->lock);
	if (ready || !ps_device_load_kernel(device, PS_KERNEL_SCATTER) ||
	    pinstage_buffer_alloc(device, bytes, &made))
		return ready;

	pthread_mutex_lock(&staging->lock);
	if (!staging->buffer &&
	    !(own_stream && device->backend->stream_create(device, &staging->own_stream))) {
		staging->buffer = made;
		made = NULL;
	}
	ready = staging->buffer;
	pthread_mutex_unlock(&staging->lock);
	pinstage_buffer_release(made);
	return ready;
}

bool ps_staging_open(struct pinstage_queue *queue, enum ps_direction direction)
{
	return open_staging(queue->device, &queue->stagings[direction], queue->sizing.slot_bytes,
			    false);
}

bool ps_staging_open_for_pins(struct pinstage_queue *queue)
{
	bool ready = true;

	for (unsigned int i = 0; ready && i < PS_SIDE_STAGINGS; i++)
		ready = open_staging(queue->device, &queue->stagings[PS_DIRECTIONS + i],
				     PS_PIECE_COPY_OPS * sizeof(struct ps_kernel_entry), true);
	return ready;
}

void ps_stagings_close(struct pinstage_queue *queue)
{
	for (size_t i = 0; i < PS_COUNT(queue->stagings); i++) {
		struct ps_staging *staging = &queue->stagings[i];

		if (staging->own_stream)
			queue->device->backend->stream_destroy(queue->device, staging->own_stream);
		pinstage_buffer_release(staging->buffer);
		pthread_mutex_destroy(&staging->lock);
	}
}
