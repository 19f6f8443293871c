/* SPDX-License-Identifier: MIT */
/* A batch is one place of a loader's ring, with memory that is filled again and again. */
#ifndef PS_LOADER_BATCH_H
#define PS_LOADER_BATCH_H

#include "device/buffer.h"
#include "loader/dataset/dataset.h"
#include "loader/order/order.h"

/* What a batch has of one field. */
struct ps_column {
	struct pinstage_buffer *buffer;
	uint64_t bytes;
	char *mirror; /* its host copy, unless the buffer is the host's */
	bool host_copy;

	/* With a table. The offsets reach the device as a file's bytes would. */
	uint64_t *offsets;
	struct pinstage_file *offset_file;
	struct pinstage_buffer *offset_buffer;
};

struct pinstage_batch {
	struct ps_object object; /* not counted; it lives as long as the ring */
	struct pinstage_loader *loader;

	TAILQ_ENTRY(pinstage_batch) link; /* the loader's lock guards these two */
	bool filled;
	atomic_bool held;

	/* Marked by whoever holds it, and polled once it has been put back. */
	void *fence;
	const void *fence_stream; /* only ever compared */
	bool spoilt;		  /* that work failed, and error says so for good */

	/* A prefetcher writes the rest, while the batch is loading and has not been filled. */
	struct pinstage_batch_info info;
	struct ps_cursor end; /* once it has been taken */
	uint64_t *records;
	struct ps_job *job;
	struct pinstage_transfer *transfer; /* of that; NULL if it was not submitted */
	uint64_t offset_bytes;		    /* which it moves besides the records */
	struct ps_error error;
	uint64_t column_count;
	struct ps_column columns[];
};

TAILQ_HEAD(ps_batch_list, pinstage_batch);

/* Gives a column room for so many bytes. It loses its contents, and after a failure has no room. */
int ps_column_resize(struct ps_column *column, struct pinstage_device *device, uint64_t bytes);

/* With room for so many records. */
int ps_batch_new(const struct ps_dataset *set, struct pinstage_queue *queue, uint64_t records,
		 struct pinstage_batch **out);

/* Cancels its transfer, waits for that, and lets go of it. */
void ps_batch_settle(struct pinstage_batch *batch);

void ps_batch_free(struct pinstage_batch *batch, struct pinstage_device *device);

#endif
