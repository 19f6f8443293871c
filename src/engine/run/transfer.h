/* SPDX-License-Identifier: MIT */
#ifndef PS_ENGINE_RUN_TRANSFER_H
#define PS_ENGINE_RUN_TRANSFER_H

#include "engine/run/save_buffer.h"

enum ps_transfer_state {
	PS_PARKED, /* behind the caller's stream, or an earlier save to its file */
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
	uint64_t launched_at; /* a change to a file that is seen after this fails a load */
	struct ps_item *items;
	uint64_t item_count;
	uint64_t ranges; /* of files, summed over them */
	/* What it holds for them. One is listed again only after another has come between. */
	struct pinstage_file **files;
	uint64_t file_count;
	struct pinstage_buffer **buffers;
	uint64_t buffer_count;
	/* A FIFO group is wanted in the order of submission. Its owner keeps all of the above
	 * alive. */
	const void *fifo_group;
	uint64_t group_count;	     /* counting group 0 */
	bool grouped;		     /* some other group is used */
	bool sequential;	     /* it has a sequential file */
	bool in_order;		     /* it has a file that is written in order; see write_order.h */
	bool serial;		     /* either, so its I/O goes a request at a time */
	atomic_bool out_of_order;    /* its latest write was not at the end of such a file */
	struct ps_write_turn *turns; /* by file, if it is in order */
	bool small_ranges;	     /* it has many small ranges */
	bool scatters;		     /* the queue's staging buffer is ready for it */
	void *start_event;
	atomic_bool stopping;  /* error is set. Lanes read this without the lock */
	atomic_bool delivered; /* it has ended well, and info can be read without the lock */

	/* Guarded by the queue's lock once the transfer has been submitted. */
	enum ps_transfer_state state;
	TAILQ_ENTRY(pinstage_transfer) link;
	TAILQ_ENTRY(pinstage_transfer) waiter_link;
	struct pollfd awaited_pipe;
	pthread_cond_t changed; /* in anything that a caller can wait for */
	int ended_fd;		/* -1 until asked for */
	struct pinstage_transfer_info info;
	struct ps_error error;
	struct ps_group *groups;
	uint64_t work;		   /* what it costs, as if in bytes read; this starts lanes */
	unsigned int lanes_useful; /* how many it can keep busy */
	uint64_t unclaimed;	   /* bytes that no lane has taken */
	uint64_t unqueued;	   /* bytes whose copy is not yet on a stream */
	uint64_t uncopied;	   /* bytes that a save has yet to read from its source */
	struct ps_save_buffer save_buffer;
	unsigned int pieces; /* in slots; waiting for a pipe at the waiter counts as one */
	bool serial_taken;   /* a piece, or the waiter, has the turn */
	struct ps_segment *segments;
	uint64_t segment_count;
	uint64_t next_segment;
	struct ps_segment *current[]; /* by lane; NULL for one that has taken no piece */
};

TAILQ_HEAD(ps_transfer_list, pinstage_transfer);

static inline void ps_transfer_info_add(struct pinstage_transfer_info *info,
					const struct pinstage_transfer_info *more)
{
	info->done_bytes += more->done_bytes;
	info->buffered_bytes += more->buffered_bytes;
	info->direct_bytes += more->direct_bytes;
	info->mapped_bytes += more->mapped_bytes;
	info->fallbacks |= more->fallbacks;
}

/* Checks the caller's extents, makes items and groups of them, and takes sequential files. */
int ps_transfer_import(struct pinstage_transfer *transfer, const struct pinstage_extent *extents,
		       uint64_t count);

/* Frees its sequential files for other transfers, and tells those that it wrote how that went. */
void ps_transfer_yield_files(const struct pinstage_transfer *transfer);

/* Items that need no checking and have their routes, for a transfer of a FIFO group. */
struct ps_prepared_items {
	const void *fifo_group;
	struct ps_item *items;
	uint64_t count;
	uint64_t bytes;
	enum pinstage_route route; /* that was asked for */
	bool scatters;
};

int ps_transfer_submit_prepared(struct pinstage_queue *queue,
				const struct ps_prepared_items *prepared,
				struct pinstage_transfer **out);

/* For one that has ended, or was never submitted. */
void ps_transfer_free(struct pinstage_transfer *transfer);

#endif
