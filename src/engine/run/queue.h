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

/* Other threads know only this of a lane. The rest is private to the lane's thread. */
struct ps_lane_shared {
	struct pinstage_queue *queue;
	/* This is the own_memory of the first lane that started with this one, or NULL. */
	struct ps_slot_memory *memory;
	struct ps_slot_memory own_memory;
	char *slots;
	pthread_t thread;
	bool has_thread;
	bool running; /* The lane has set itself up, and wake_fd is valid. */
	/* The lane found no work, or no slots in the pool, and wants waking when there is work. */
	bool idle;
	int wake_fd;
};

struct pinstage_queue {
	struct ps_object object;
	struct pinstage_device *device;
	struct pinstage_pool *pool; /* The pool may be NULL. */
	struct ps_link link;
	/* So many requests of jobs with small ranges are with the disk. */
	atomic_uint small_requests;
	struct ps_meter meter;
	struct ps_sizing sizing;
	/* The first lane settles this before the queue is handed out. */
	enum pinstage_engine engine;
	bool strict;
	bool strict_engine;
	bool shared;	  /* Other processes read the same files. */
	cpu_set_t cpus;	  /* The lanes run on these. The set is empty if unknown. */
	pthread_t grower; /* This thread grows the descriptor table. */
	bool has_grower;

	/*
	 * This lock guards all that follows, and the state of every transfer on the queue. It is
	 * never held across a driver call, nor across I/O except to discard the file of a failed
	 * save. The process's lock, a pool's or an output's may be taken under it.
	 */
	pthread_mutex_t lock;
	bool closing;
	struct ps_transfer_list running; /* The transfer that was served last stands last. */
	struct ps_waiter waiter;
	struct ps_unmap_thread unmap_thread;
	uint64_t pinned_bytes;
	uint64_t fallbacks;

	uint64_t work;		      /* This is summed over the running transfers. */
	uint64_t lanes_useful;	      /* So is this. */
	pthread_cond_t lanes_changed; /* Some lane has come further with starting. */
	struct ps_error lane_error;   /* A lane could not start, and no more are tried. */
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

/* Does what pinstage_queue_create() does, but leaves the scatter kernel unloaded. */
int ps_queue_create(struct pinstage_device *device, const struct pinstage_queue_options *options,
		    struct pinstage_queue **out);

#endif
