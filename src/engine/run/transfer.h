/* SPDX-License-Identifier: MIT */
/* A transfer is a job that has been submitted. */
#ifndef PS_ENGINE_RUN_TRANSFER_H
#define PS_ENGINE_RUN_TRANSFER_H

#include "engine/prepare/workload.h"
#include "engine/run/save_buffer.h"

enum ps_transfer_state {
	PS_PARKED, /* The transfer waits for the caller's stream, or an earlier save to its file. */
	PS_RUNNING,
	PS_ENDED,
};

/* The progress says how far a transfer has come. */
struct ps_progress {
	uint64_t unclaimed;  /* No lane has taken these bytes. */
	uint64_t unqueued;   /* The copies of these bytes are not yet on a stream. */
	uint64_t uncopied;   /* A save has yet to read these bytes from its source. */
	unsigned int pieces; /* So many pieces are in slots. A wait for a pipe counts as one. */
	bool turn_taken;     /* A piece, or the wait for a pipe, has a serial job's turn. */
	uint64_t next_segment;
};

/* A transfer waits for one of these while the queue's waiter has it. */
struct ps_wait {
	TAILQ_ENTRY(pinstage_transfer) link;
	void *event;	    /* A parked transfer waits for this event behind the caller's work. */
	struct pollfd pipe; /* A running transfer waits for this stalled pipe. */
};

/* A save has a place in the line of each file that is written in order; see write_order.h. */
struct ps_write_order {
	struct ps_write_turn *turns; /* There is a turn for each file, or this is NULL. */
	atomic_bool broken;	     /* The latest write was not at the end of its file. */
};

/*
 * Releasing a transfer waits for its end, so the queue's threads need no reference to it, and are
 * never the ones who free a buffer or the queue.
 */
struct pinstage_transfer {
	struct ps_object object;
	struct pinstage_queue *queue;
	struct ps_job *job;   /* The transfer owns the job, unless that is reused. */
	uint64_t launched_at; /* A change to a file that is seen after this time fails a load. */
	struct ps_write_order order;
	atomic_bool stopping; /* The error is set. Lanes read this without the lock. */
	/* The transfer has ended well, and info can be read without the lock. */
	atomic_bool delivered;

	/* The queue's lock guards the rest once the transfer has been submitted. */
	enum ps_transfer_state state;
	TAILQ_ENTRY(pinstage_transfer) link;
	pthread_cond_t changed; /* Something that a caller can wait for has changed. */
	int ended_fd;		/* This is -1 until a caller asks for it. */
	struct pinstage_transfer_info info;
	struct ps_error error;
	struct ps_wait wait;
	struct ps_progress progress;
	struct ps_save_buffer save_buffer;
	struct ps_workload workload;
	/* Each lane has a segment here, or NULL until it takes a piece. */
	struct ps_segment *current[];
};

TAILQ_HEAD(ps_transfer_list, pinstage_transfer);

#endif
