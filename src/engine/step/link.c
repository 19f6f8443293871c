/* SPDX-License-Identifier: MIT */
#include "engine/step/link.h"

#include "base/arith.h"
#include "base/thread.h"

#include <pinstage/buffer.h>

int ps_link_open(struct ps_link *link, struct pinstage_device *device, uint64_t slot_bytes)
{
	int err = 0;

	link->device = device;
	link->staging_bytes = slot_bytes;
	for (size_t i = 0; i < PS_COUNT(link->side); i++)
		pthread_mutex_init(&link->side[i].lock, NULL);
	for (size_t i = 0; i < PS_COUNT(link->main); i++) {
		pthread_mutex_init(&link->main[i].lock, NULL);
		if (!err && ps_device_has_streams(device))
			err = device->backend->stream_create(device, &link->main[i].stream);
	}
	return err;
}

/* Allocating can call the caller back, so the lock is not held then. */
static bool prepare_staging(struct ps_link *link, struct ps_staging *staging)
{
	struct pinstage_device *device = link->device;
	struct pinstage_buffer *made;
	bool ready;

	pthread_mutex_lock(&staging->lock);
	ready = staging->buffer;
	pthread_mutex_unlock(&staging->lock);
	if (ready || pinstage_buffer_alloc(device, link->staging_bytes, &made))
		return ready;

	pthread_mutex_lock(&staging->lock);
	if (!staging->buffer &&
	    (staging->stream || !device->backend->stream_create(device, &staging->stream))) {
		staging->buffer = made;
		made = NULL;
	}
	ready = staging->buffer;
	pthread_mutex_unlock(&staging->lock);
	pinstage_buffer_release(made);
	return ready;
}

bool ps_link_prepare_scatter(struct ps_link *link, enum ps_direction direction)
{
	return ps_device_load_kernel(link->device, PS_KERNEL_SCATTER) &&
	       prepare_staging(link, &link->main[direction]);
}

bool ps_link_prepare_side(struct ps_link *link, enum ps_kernel_id kernel)
{
	bool ready = ps_device_load_kernel(link->device, kernel);

	for (size_t i = 0; ready && i < PS_COUNT(link->side); i++)
		ready = prepare_staging(link, &link->side[i]);
	return ready;
}

/* The stream holds only work that is free to run, so waiting for all of it is brief. */
static int follow_stream(struct pinstage_device *device, void *stream, void *follower)
{
	void *event = NULL;
	int err = device->backend->event_mark(device, stream, &event);

	if (!err)
		err = device->backend->event_precede(device, event, follower);
	if (event)
		device->backend->event_destroy(device, event);
	return err;
}

int ps_link_precede(const struct ps_link *link, enum ps_direction direction, bool side,
		    void *follower)
{
	int err = follow_stream(link->device, link->main[direction].stream, follower);

	for (size_t i = 0; !err && side && i < PS_COUNT(link->side); i++)
		err = follow_stream(link->device, link->side[i].stream, follower);
	return err;
}

int ps_link_await_stream(const struct ps_link *link, void *stream)
{
	struct pinstage_device *device = link->device;
	uint64_t since = ps_now();
	void *event = NULL;
	int result = device->backend->event_mark(device, stream, &event);

	while (!result && !(result = device->backend->event_poll(device, event)))
		ps_take_nap(ps_now() - since);
	if (event)
		device->backend->event_destroy(device, event);
	return result < 0 ? result : 0;
}

static void close_staging(struct pinstage_device *device, struct ps_staging *staging)
{
	if (staging->stream)
		device->backend->stream_destroy(device, staging->stream);
	pinstage_buffer_release(staging->buffer);
	pthread_mutex_destroy(&staging->lock);
}

void ps_link_close(struct ps_link *link)
{
	for (size_t i = 0; i < PS_COUNT(link->side); i++)
		close_staging(link->device, &link->side[i]);
	for (size_t i = 0; i < PS_COUNT(link->main); i++)
		close_staging(link->device, &link->main[i]);
}
