/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_BATCH_H
#define PINSTAGE_BATCH_H

#include <pinstage/common.h>

PINSTAGE_BEGIN_DECLS

/* Everything that these two reports point to is borrowed until the batch is put back. */

struct pinstage_batch_info {
	uint64_t struct_size;
	uint64_t epoch;
	uint64_t index;		 /* in the epoch, from 0, as pinstage_loader_seek() takes it */
	uint64_t count;		 /* how many records the batch has */
	uint64_t padding;	 /* how many of the last records only fill the batch */
	const uint64_t *records; /* the records' numbers in the data set, or in their sources */
	const uint32_t *sources; /* the source of each record of a mix, or else NULL */
};

struct pinstage_batch_field_info {
	uint64_t struct_size;
	/* The records are packed from the start of this buffer, which may be larger. */
	struct pinstage_buffer *buffer;
	uint64_t bytes;	  /* the records' size, after any conversion or cast */
	const void *host; /* the same bytes, if the field keeps a host copy */
	/* For a field with a table: where each record starts in the buffer and then the total size.
	 * These count + 1 numbers are also at the start of offset_buffer, on the device. */
	const uint64_t *offsets;
	struct pinstage_buffer *offset_buffer;
};

PINSTAGE_API int pinstage_batch_query(const struct pinstage_batch *batch,
				      struct pinstage_batch_info *info);

/* Fields count from 0, in the loader's order. -ERANGE: there is no such field. */
PINSTAGE_API int pinstage_batch_query_field(const struct pinstage_batch *batch, uint64_t field,
					    struct pinstage_batch_field_info *info);

/*
 * Gives a batch back to the ring: at once with a NULL stream, otherwise when the work now on the
 * stream is complete. The call does not wait for that work, unless the loader has been released and
 * this is its last batch. A NULL batch does nothing. After a failure the batch is still the
 * caller's.
 *
 * -EXDEV: the stream belongs to another context. -EINVAL: the batch has been put back already.
 * -EBUSY: the stream is being captured into a CUDA graph.
 */
PINSTAGE_API int pinstage_batch_put(struct pinstage_batch *batch, struct pinstage_stream *after);

PINSTAGE_END_DECLS

#endif
