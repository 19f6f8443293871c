/* SPDX-License-Identifier: MIT */
/* A job is the list of items that one transfer moves, with what is known of them before it runs. */
#ifndef PS_ENGINE_PREPARE_ITEMS_H
#define PS_ENGINE_PREPARE_ITEMS_H

#include "engine/plan/item.h"
#include "engine/plan/sizing.h"
#include "engine/step/link.h"

/* Preparing a job needs to know only this of its queue. */
struct ps_queue_traits {
	struct ps_link *link;
	struct ps_sizing sizing;
	bool strict;
	bool shared; /* Other processes read the same files. */
	bool uring;
};

/*
 * A job of a caller's extents keeps these objects alive. An object is listed again only if another
 * came in between.
 */
struct ps_job_objects {
	struct pinstage_file **files;
	uint64_t file_count;
	struct pinstage_buffer **buffers;
	uint64_t buffer_count;
	struct ps_codec_set codecs;
	struct pinstage_file *saved_view; /* A save packs the blocks of this view, if of any. */
};

struct ps_group {
	/* So many bytes have not arrived. The queue's lock guards this during the transfer. */
	uint64_t left;
	bool used;
};

/* A job does not change while its transfer runs, but for its groups' counts. */
struct ps_job {
	struct ps_queue_traits queue;
	enum ps_direction direction;
	struct pinstage_transfer_options options;
	uint64_t begun_at;
	/* Transfers of one FIFO group are wanted in the order of their submission. */
	const void *fifo_group;
	bool reused; /* The job's owner keeps it, and all that it refers to, alive. */

	struct ps_item *items;
	uint64_t item_count;
	uint64_t bytes;
	uint64_t ranges;    /* The items have so many ranges of files in all. */
	uint64_t fallbacks; /* enum pinstage_fallback */
	struct ps_job_objects held;
	struct ps_group *groups;
	uint64_t group_count; /* The count includes group 0. */

	bool grouped;	   /* A group other than 0 is used. */
	bool sequential;   /* The job has a file that cannot seek. */
	bool in_order;	   /* The job has a file that is written in order; see run/write_order.h. */
	bool small_ranges; /* The job has many small ranges, so planning a piece takes a while. */
	bool reads_ahead;  /* The job has a distant file, whose source is told what follows. */
	bool scatters;	   /* The scatter kernel is ready for the job. */
	bool has_block_kernel; /* So is the kernel that packs or unpacks. */
	bool decodes_on_device;

	struct ps_item pattern; /* Each range that is appended starts as a copy of this. */
};

/* Returns whether the job's I/O goes one request at a time. */
static inline bool ps_job_is_serial(const struct ps_job *job)
{
	return job->sequential || job->in_order;
}

/* Returns room for so many items, in memory that is quick to fill, or NULL. */
struct ps_item *ps_items_alloc(uint64_t count);

/*
 * Says where an item's codec runs, and readies its kernel if that is on the device. If the kernel
 * is wanted and refused, this adds to the fallbacks.
 */
enum ps_decoder ps_choose_decoder(const struct ps_queue_traits *queue, const struct ps_item *item,
				  uint64_t *fallbacks);

/* Decides whether an item's rows share requests, and whether those use its buffer in place. */
void ps_item_choose_requests(const struct ps_job *job, struct ps_item *item);

/*
 * Frees the job's sequential files for other jobs, and tells the files that it wrote how that went.
 */
void ps_job_yield_files(const struct ps_job *job, const struct ps_error *outcome);

/* Lets go of all that the job holds, and frees it. The job may be NULL. */
void ps_job_destroy(struct ps_job *job);

#endif
