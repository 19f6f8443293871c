/* SPDX-License-Identifier: MIT */
/*
 * A batch goes round: a prefetcher, which is a thread of the loader's, takes a free one and submits
 * its transfer; it is loading until the caller takes it; held until it is put back; and then
 * fenced, if that was behind a stream, until a prefetcher sees the stream pass.
 */
#ifndef PS_LOADER_LOADER_H
#define PS_LOADER_LOADER_H

#include "engine/job.h"
#include "loader/batch.h"
#include "loader/state/state.h"

#define PS_MAX_PREFETCHERS 3

/* What is counted from when loading began. */
struct ps_loader_stats {
	uint64_t began_at;
	struct ps_lane_times before; /* by the queue's meter */
	uint64_t first_starved_ns;   /* which no prefetch could have spared */
	uint64_t filling_ns;	     /* of the mean prefetcher */
	struct pinstage_loader_info info;
};

struct pinstage_loader {
	struct ps_object object; /* counts the caller's handle, but no batches */
	struct pinstage_device *device;
	struct pinstage_queue *queue;
	struct ps_dataset set;
	struct ps_order order;
	struct ps_loader_identity identity;
	struct pinstage_batch **ring;
	unsigned int ring_size;
	unsigned int worth_waking; /* so many spare batches */
	pthread_t prefetchers[PS_MAX_PREFETCHERS];
	unsigned int prefetcher_count;
	atomic_bool running; /* prefetchers may load. They also read this without the lock */

	/* Guards all that follows. No other lock is taken under it. */
	pthread_mutex_t lock;
	pthread_cond_t for_callers;
	pthread_cond_t for_prefetcher;
	struct ps_batch_list free, loading, fenced; /* each oldest first */
	unsigned int spare;			    /* free or fenced */
	unsigned int held;
	unsigned int busy; /* prefetchers that have let go of the lock to work */
	struct ps_cursor taken;
	struct ps_cursor planned;
	bool turn_taken; /* by a caller who takes a batch or moves the cursor */
	bool awaited;	 /* that caller waits for a batch to be filled */
	bool polling;	 /* a prefetcher will look at the fences again without being woken */
	bool stuck;	 /* a batch has failed, so no more are planned */
	bool closing;
	bool released;
	struct ps_loader_stats stats;
};

/* Lists the records of a batch that has been dealt, and submits them. Sets its error. */
void ps_loader_fill(struct pinstage_loader *loader, struct pinstage_batch *batch,
		    uint64_t position);

/* A thread's function, whose argument is the loader. */
void *ps_prefetcher_run(void *argument);

/* Stops the prefetchers, and frees what was loading. It lets go of the lock meanwhile. */
void ps_prefetcher_halt_locked(struct pinstage_loader *loader);

/* Once it has been released and no batch is held. */
void ps_loader_destroy(struct pinstage_loader *loader);

void ps_stats_begin_locked(struct pinstage_loader *loader);
void ps_stats_add_batch_locked(struct pinstage_loader *loader, const struct pinstage_batch *batch);

#endif
