/* SPDX-License-Identifier: MIT */
#ifndef PS_ENGINE_RUN_QUEUE_H
#define PS_ENGINE_RUN_QUEUE_H

#include "engine/plan/sizing.h"
#include "engine/run/meter.h"
#include "engine/run/slot_memory.h"
#include "engine/run/transfer.h"
#include "engine/run/waiter.h"
#include "engine/run/window.h"

#include <pinstage/queue.h>
#include <sched.h>

/* What others know of a lane. The rest is private to its thread. */
struct ps_lane_shared {
	struct pinstage_queue *queue;
	struct ps_slot_memory
		*memory; /* own_memory of the first lane that started with this one, or NULL */
	struct ps_slot_memory own_memory;
	char *slots;
	pthread_t thread;
	bool has_thread;
	bool running; /* it has set itself up, and wake_fd is valid */
	bool idle;    /* it found no work, or no slots in the pool: wake it when there is work */
	int wake_fd;
};

struct pinstage_queue {
	struct ps_object object;
	struct pinstage_device *device;
	struct pinstage_pool *pool; /* or NULL */
	struct ps_link link;
	atomic_uint small_requests; /* of jobs with small ranges, that are with the disk */
	struct ps_meter meter;
	struct ps_sizing sizing;
	enum pinstage_engine engine; /* the first lane settles it before the queue is handed out */
	bool strict;
	bool strict_engine;
	bool shared;	  /* other processes read the same files */
	cpu_set_t cpus;	  /* for lanes; empty if unknown */
	pthread_t grower; /* of the descriptor table */
	bool has_grower;

	/*
	 * Guards all that follows, and the state of every transfer on the queue. It is never held
	 * across I/O or a driver call. A pool's lock or an output's may be taken under it.
	 */
	pthread_mutex_t lock;
	bool closing;
	struct ps_transfer_list running; /* whoever was served last stands last */
	struct ps_waiter waiter;
	struct ps_unmap_thread unmap_thread;
	uint64_t pinned_bytes;
	uint64_t fallbacks;

	uint64_t work;		      /* summed over the running transfers */
	uint64_t lanes_useful;	      /* likewise */
	pthread_cond_t lanes_changed; /* in how far some lane has come with starting */
	struct ps_error lane_error;   /* why one could not start. No more are tried */
	unsigned int lanes_wanted;
	unsigned int lanes_started;
	struct ps_lane_shared lanes[];
};

static inline struct ps_queue_traits ps_queue_traits(struct pinstage_queue *queue)
{
	return (struct ps_queue_traits){ .link = &queue->link,
					 .sizing = queue->sizing,
					 .strict = queue->strict,
					 .shared = queue->shared,
					 .uring = queue->engine == PINSTAGE_ENGINE_URING };
}

/* As pinstage_queue_create(), for a use that is unlikely to need the kernel. */
int ps_queue_create(struct pinstage_device *device, const struct pinstage_queue_options *options,
		    struct pinstage_queue **out);

#endif
