/* SPDX-License-Identifier: MIT */
/*
 * A batch goes round a cycle. A prefetcher, which is a thread of the loader's, takes a free batch
 * and submits its transfer. The batch is then loading until the caller takes it, and held until the
 * caller puts it back. If it was put behind a stream, it is fenced until a prefetcher sees the
 * stream pass.
 */
#ifndef PS_LOADER_LOADER_H
#define PS_LOADER_LOADER_H

#include "engine/job.h"
#include "loader/batch.h"
#include "loader/state/state.h"

#define PS_MAX_PREFETCHERS 3

/* These counts start when loading begins. */
struct ps_loader_stats {
	uint64_t began_at;
	struct ps_lane_times before; /* The queue's meter stood here at the start. */
	uint64_t first_starved_ns;   /* No prefetch could have spared this wait. */
	uint64_t filling_ns;	     /* This is the mean over the prefetchers. */
	struct pinstage_loader_info info;
};

struct pinstage_loader {
	struct ps_object object; /* The caller's handle holds a reference, but batches do not. */
	struct pinstage_device *device;
	struct pinstage_queue *queue;
	struct ps_dataset set;
	struct ps_order order;
	struct ps_loader_identity identity;
	struct pinstage_batch **ring;
	unsigned int ring_size;
	unsigned int worth_waking; /* So many spare batches are worth waking a prefetcher for. */
	pthread_t prefetchers[PS_MAX_PREFETCHERS];
	unsigned int prefetcher_count;
	atomic_bool running; /* The prefetchers may load. They also read this without the lock. */

	/* This lock guards all that follows. No other lock is taken under it. */
	pthread_mutex_t lock;
	pthread_cond_t for_callers;
	pthread_cond_t for_prefetcher;
	struct ps_batch_list free, loading, fenced; /* Each list has its oldest batch first. */
	unsigned int spare;			    /* A spare batch is free or fenced. */
	unsigned int held;
	unsigned int busy; /* So many prefetchers have let go of the lock to work. */
	struct ps_cursor taken;
	struct ps_cursor planned;
	bool turn_taken; /* A caller is taking a batch or moving the cursor. */
	bool awaited;	 /* That caller waits for a batch to be filled. */
	bool polling;	 /* A prefetcher will look at the fences again without being woken. */
	bool stuck;	 /* A batch has failed, so no more are planned. */
	bool closing;
	bool released;
	struct ps_loader_stats stats;
};

/* Checks that a mix's sources deliver alike, and tells the mixture how many records each has. */
int ps_sources_join(struct ps_dataset *set, struct ps_mixture *mixture);

/* Lists the records of a batch that has been dealt, submits them, and sets the batch's error. */
void ps_loader_fill(struct pinstage_loader *loader, struct pinstage_batch *batch,
		    uint64_t position);

/* This is a prefetcher's thread, whose argument is the loader. */
void *ps_prefetcher_run(void *argument);

/*
 * Stops the prefetchers, and frees the batches that were loading. It lets go of the lock meanwhile.
 */
void ps_prefetcher_halt_locked(struct pinstage_loader *loader);

/* Destroys a loader that has been released and has no batch held. */
void ps_loader_destroy(struct pinstage_loader *loader);

void ps_stats_begin_locked(struct pinstage_loader *loader);
void ps_stats_add_batch_locked(struct pinstage_loader *loader, const struct pinstage_batch *batch);

#endif
