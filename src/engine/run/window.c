/* SPDX-License-Identifier: MIT */
#include "base/thread.h"
#include "engine/run/queue.h"
#include "memory/region/region.h"
#include "os/limits.h"
#include "source/source.h"

#include <stdlib.h>

/* This is well below vm.max_map_count, which the whole process shares. */
#define MAX_WINDOWS 4096

struct ps_window {
	struct pinstage_region *region;
	uint64_t bytes;
	SLIST_ENTRY(ps_window) link;
};

static bool is_time_to_unmap(const struct pinstage_queue *queue)
{
	const struct ps_unmap_thread *unmap_thread = &queue->unmap_thread;

	return !SLIST_EMPTY(&unmap_thread->retired) &&
	       (TAILQ_EMPTY(&queue->running) || unmap_thread->bytes > unmap_thread->max_bytes / 2 ||
		unmap_thread->windows > MAX_WINDOWS / 2);
}

void ps_unmap_thread_nudge_locked(struct pinstage_queue *queue)
{
	if (is_time_to_unmap(queue))
		pthread_cond_signal(&queue->unmap_thread.changed);
}

static void close_window(struct pinstage_queue *queue, struct ps_window *window)
{
	pinstage_region_release(window->region);
	pthread_mutex_lock(&queue->lock);
	queue->unmap_thread.windows--;
	queue->unmap_thread.bytes -= window->bytes;
	pthread_mutex_unlock(&queue->lock);
	free(window);
}

/*
 * Returns the next window to close, when it is time, or NULL once the queue is closing and none is
 * left.
 */
static struct ps_window *next_to_close(struct pinstage_queue *queue)
{
	struct ps_unmap_thread *unmap_thread = &queue->unmap_thread;
	struct ps_window *window;

	pthread_mutex_lock(&queue->lock);
	while (!is_time_to_unmap(queue) && !queue->closing)
		pthread_cond_wait(&unmap_thread->changed, &queue->lock);
	window = SLIST_FIRST(&unmap_thread->retired);
	if (window)
		SLIST_REMOVE_HEAD(&unmap_thread->retired, link);
	pthread_mutex_unlock(&queue->lock);
	return window;
}

static void *run_unmap_thread(void *argument)
{
	struct pinstage_queue *queue = argument;
	struct ps_window *window;

	pthread_setname_np(pthread_self(), "pinstage-sweep");
	ps_device_adopt_thread(queue->device);
	while ((window = next_to_close(queue)))
		close_window(queue, window);
	return NULL;
}

/* Registered pages cannot be reclaimed, so at most half of the memory available may be held. */
static int reserve_window(struct pinstage_queue *queue, uint64_t bytes)
{
	struct ps_unmap_thread *unmap_thread = &queue->unmap_thread;
	int err = 0;

	pthread_mutex_lock(&queue->lock);
	if (!unmap_thread->windows) {
		uint64_t available;

		pthread_mutex_unlock(&queue->lock);
		available = ps_memory_available("");
		pthread_mutex_lock(&queue->lock);
		unmap_thread->max_bytes = available / 2;
	}
	if (unmap_thread->windows == MAX_WINDOWS ||
	    unmap_thread->bytes + bytes > unmap_thread->max_bytes)
		err = ps_fail(ENOMEM,
			      "%s in %" PRIu64 " windows are mapped, and no more may be for now",
			      PS_SIZE(unmap_thread->bytes), unmap_thread->windows);
	if (!err && !unmap_thread->started)
		err = ps_thread_start(&unmap_thread->thread, run_unmap_thread, queue);
	if (!err) {
		unmap_thread->started = true;
		unmap_thread->windows++;
		unmap_thread->bytes += bytes;
	}
	pthread_mutex_unlock(&queue->lock);
	return err;
}

int ps_window_open(struct pinstage_queue *queue, struct pinstage_device *reader,
		   const struct ps_request *range, struct ps_window **out, char **data)
{
	uint64_t bytes = range->offset % ps_page_size() + range->needed;
	struct ps_window *window = calloc(1, sizeof(*window));
	int err = window ? reserve_window(queue, bytes) : ps_fail_memory();

	if (err) {
		free(window);
		return err;
	}
	window->bytes = bytes;
	err = ps_region_map_window(range->file, range->offset, range->needed,
				   ps_file_cold_at(range->file, range->offset + range->needed / 2),
				   reader, &window->region);
	if (err) {
		close_window(queue, window);
		return err;
	}
	*data = window->region->data;
	*out = window;
	return 0;
}

/* The total only grows until windows are closed, so its peak is seen when one is handed back. */
void ps_window_retire(struct pinstage_queue *queue, struct ps_window *window)
{
	struct ps_unmap_thread *unmap_thread = &queue->unmap_thread;

	pthread_mutex_lock(&queue->lock);
	unmap_thread->peak_bytes = ps_max(unmap_thread->peak_bytes, unmap_thread->bytes);
	SLIST_INSERT_HEAD(&unmap_thread->retired, window, link);
	ps_unmap_thread_nudge_locked(queue);
	pthread_mutex_unlock(&queue->lock);
}
