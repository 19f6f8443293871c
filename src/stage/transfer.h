/* SPDX-License-Identifier: MIT */
#ifndef PS_STAGE_TRANSFER_H
#define PS_STAGE_TRANSFER_H

#include "stage/plan.h"

enum ps_transfer_state {
	PS_PARKED, /* behind the caller's stream */
	PS_RUNNING,
	PS_ENDED,
};

struct ps_group {
	uint64_t left; /* bytes that have not arrived */
	bool used;
};

/*
 * Releasing a transfer waits for its end, so the queue's threads need no reference to it, and are
 * never the ones who free a buffer or the queue.
 */
struct pinstage_transfer {
	struct ps_object object;
	struct pinstage_queue *queue;
	enum ps_direction direction;
	struct pinstage_transfer_options options;
	uint64_t submitted_at;
	struct ps_item *items; /* each holds its file and its buffer */
	uint64_t item_count;
	uint64_t group_count; /* counting group 0 */
	bool serial;	      /* it has a sequential file, so its I/O goes a request at a time */
	void *gate_event;
	atomic_bool stopping; /* error is set. Lanes read this without the lock */

	/* Guarded by the queue's lock once the transfer has been submitted. */
	enum ps_transfer_state state;
	TAILQ_ENTRY(pinstage_transfer) link;
	TAILQ_ENTRY(pinstage_transfer) gate_link;
	struct pollfd gate_pipe;
	pthread_cond_t changed; /* it has ended, a group has arrived, or the last copy is queued */
	int ended_fd;		/* -1 until asked for */
	struct pinstage_transfer_info info;
	struct ps_error error;
	struct ps_group *groups;
	uint64_t work;		   /* what it costs, as if in bytes read; this starts lanes */
	unsigned int lanes_useful; /* how many it can keep busy */
	uint64_t unclaimed;	   /* bytes that no lane has taken */
	uint64_t unqueued;	   /* bytes whose copy is not yet on a stream */
	unsigned int pieces;	   /* in slots; waiting for a pipe at the gate counts as one */
	bool serial_taken;	   /* a piece, or the gate, has the turn */
	struct ps_stretch *stretches;
	uint64_t stretch_count;
	uint64_t next_stretch;
	struct ps_stretch *current[]; /* by lane; NULL for one that has taken no piece */
};

TAILQ_HEAD(ps_transfer_list, pinstage_transfer);

/* Checks the caller's extents, makes items and groups of them, and takes sequential files. */
int ps_transfer_import(struct pinstage_transfer *transfer, const struct pinstage_extent *extents,
		       uint64_t count);

/* Frees its sequential files for other transfers. */
void ps_transfer_yield_files(const struct pinstage_transfer *transfer);

/* For one that has ended, or was never submitted. */
void ps_transfer_free(struct pinstage_transfer *transfer);

#endif
