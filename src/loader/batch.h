/* SPDX-License-Identifier: MIT */
/* A batch is one place of a loader's ring, with memory that is filled again and again. */
#ifndef PS_LOADER_BATCH_H
#define PS_LOADER_BATCH_H

#include "device/buffer.h"
#include "loader/dataset/dataset.h"
#include "loader/order/order.h"

/* A column holds one field of a batch. */
struct ps_column {
	struct pinstage_buffer *buffer;
	uint64_t bytes;
	char *mirror; /* This is the host copy, unless the buffer is the host's. */
	bool host_copy;

	/*
	 * Only a field with a table has the rest. Its offsets reach the device as a file's bytes
	 * would.
	 */
	uint64_t *offsets;
	struct pinstage_file *offset_file;
	struct pinstage_buffer *offset_buffer;
	/* The files that were opened for this batch alone, with room for one for each record. */
	struct pinstage_file **files;
	uint64_t file_count;
};

struct pinstage_batch {
	/* A batch has no count of references, and lives as long as the ring. */
	struct ps_object object;
	struct pinstage_loader *loader;

	TAILQ_ENTRY(pinstage_batch) link; /* The loader's lock guards the link and filled. */
	bool filled;
	atomic_bool held;

	/*
	 * Whoever holds the batch marks this event, and a prefetcher polls it once the batch is
	 * back.
	 */
	void *fence;
	const void *fence_stream; /* The stream is only ever compared. */
	bool spoilt; /* The work before the fence failed, and error says so for good. */

	/* A prefetcher writes the rest, while the batch is loading and has not been filled. */
	struct pinstage_batch_info info;
	struct ps_cursor end; /* The loader's cursor moves here once the batch is taken. */
	uint64_t *records;
	uint32_t *sources; /* NULL unless the loader mixes */
	struct ps_job *job;
	struct pinstage_transfer *transfer; /* This is NULL if the job was not submitted. */
	uint64_t offset_bytes; /* The transfer moves these bytes besides the records. */
	struct ps_error error;
	uint64_t column_count;
	struct ps_column columns[];
};

TAILQ_HEAD(ps_batch_list, pinstage_batch);

/*
 * Gives a column room for so many bytes. The column loses its contents, and after a failure has no
 * room.
 */
int ps_column_resize(struct ps_column *column, struct pinstage_device *device, uint64_t bytes);

/* The new batch has room for the largest batch of the order. */
int ps_batch_new(const struct ps_dataset *set, const struct ps_order *order,
		 struct pinstage_queue *queue, struct pinstage_batch **out);

/* Cancels the batch's transfer, waits for its end, and releases it. */
void ps_batch_settle(struct pinstage_batch *batch);

void ps_batch_free(struct pinstage_batch *batch, struct pinstage_device *device);

#endif
