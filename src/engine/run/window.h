/* SPDX-License-Identifier: MIT */
/*
 * The mapped route reads through windows on the page cache. Unregistering a window waits for every
 * running kernel, so lanes leave that to an unmap thread, which holds back while transfers run and
 * memory allows.
 */
#ifndef PS_ENGINE_RUN_WINDOW_H
#define PS_ENGINE_RUN_WINDOW_H

#include "source/source.h"

struct ps_window;

/* The queue's lock guards the unmap thread's state. */
struct ps_unmap_thread {
	SLIST_HEAD(, ps_window) retired;
	uint64_t windows; /* So many windows are in use or retired. */
	uint64_t bytes;	  /* Those windows have this size in all. */
	uint64_t peak_bytes;
	uint64_t max_bytes;
	pthread_cond_t changed;
	pthread_t thread;
	bool started;
};

/* Makes a request's range readable by the device, at *data. */
int ps_window_open(struct pinstage_queue *queue, struct pinstage_device *reader,
		   const struct ps_request *range, struct ps_window **out, char **data);

/* Hands back a window that no copy reads from any more. */
void ps_window_retire(struct pinstage_queue *queue, struct ps_window *window);

/* Wakes the unmap thread if it is time to close the retired windows. */
void ps_unmap_thread_nudge_locked(struct pinstage_queue *queue);

#endif
