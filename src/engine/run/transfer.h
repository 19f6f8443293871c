/* SPDX-License-Identifier: MIT */
/* A transfer is a job that has been submitted. */
#ifndef PS_ENGINE_RUN_TRANSFER_H
#define PS_ENGINE_RUN_TRANSFER_H

#include "engine/prepare/workload.h"
#include "engine/run/save_buffer.h"

enum ps_transfer_state {
	PS_PARKED, /* behind the caller's stream, or an earlier save to its file */
	PS_RUNNING,
	PS_ENDED,
};

/* How far a transfer has come. */
struct ps_progress {
	uint64_t unclaimed;  /* bytes that no lane has taken */
	uint64_t unqueued;   /* bytes whose copy is not yet on a stream */
	uint64_t uncopied;   /* bytes that a save has yet to read from its source */
	unsigned int pieces; /* in slots; waiting for a pipe counts as one */
	bool turn_taken;     /* of a serial job: by a piece, or by the wait for a pipe */
	uint64_t next_segment;
};

/* What a transfer waits for while the queue's waiter has it. */
struct ps_wait {
	TAILQ_ENTRY(pinstage_transfer) link;
	void *event;	    /* behind the caller's work, until it starts */
	struct pollfd pipe; /* that has stalled, once it runs */
};

/* A save's places in the lines of the files that are written in order; see write_order.h. */
struct ps_write_order {
	struct ps_write_turn *turns; /* by file, or NULL */
	atomic_bool broken;	     /* its latest write was not at the end of its file */
};

/*
 * Releasing a transfer waits for its end, so the queue's threads need no reference to it, and are
 * never the ones who free a buffer or the queue.
 */
struct pinstage_transfer {
	struct ps_object object;
	struct pinstage_queue *queue;
	struct ps_job *job;   /* its own, unless that has a FIFO group */
	uint64_t launched_at; /* a change to a file that is seen after this fails a load */
	struct ps_write_order order;
	atomic_bool stopping;  /* error is set. Lanes read this without the lock */
	atomic_bool delivered; /* it has ended well, and info can be read without the lock */

	/* Guarded by the queue's lock once the transfer has been submitted. */
	enum ps_transfer_state state;
	TAILQ_ENTRY(pinstage_transfer) link;
	pthread_cond_t changed; /* in anything that a caller can wait for */
	int ended_fd;		/* -1 until asked for */
	struct pinstage_transfer_info info;
	struct ps_error error;
	struct ps_wait wait;
	struct ps_progress progress;
	struct ps_save_buffer save_buffer;
	struct ps_workload workload;
	struct ps_segment *current[]; /* by lane; NULL for one that has taken no piece */
};

TAILQ_HEAD(ps_transfer_list, pinstage_transfer);

#endif
