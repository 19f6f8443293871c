/* SPDX-License-Identifier: MIT */
/*
 * A save buffer is the blocks that a save has taken from a pool. A piece is copied to a chunk there
 * in place of a slot, and its lane goes on to the next piece. Once the whole source has been
 * copied, each chunk is planned again, which gives the same piece, and written.
 */
#ifndef PS_ENGINE_RUN_SAVE_BUFFER_H
#define PS_ENGINE_RUN_SAVE_BUFFER_H

#include "engine/plan/piece.h"
#include "os/pages.h"

struct ps_save_chunk {
	struct ps_segment source; /* This is the segment before the piece was taken from it. */
	char *data;
	uint64_t room;
};

/*
 * The queue's lock guards a save buffer once its transfer is submitted. A zeroed one has no room.
 */
struct ps_save_buffer {
	struct pinstage_pool *pool;
	struct ps_pages *blocks;
	uint64_t block_count;
	uint64_t current; /* This block is being filled. */
	uint64_t used;	  /* This much of that block is used. */
	struct ps_save_chunk *chunks;
	uint64_t max_chunks;
	uint64_t filled;
	uint64_t emptied;
};

/*
 * Takes as many blocks as the pool has now and the transfer can use. The transfer must have its
 * segments.
 */
int ps_save_buffer_open(struct pinstage_transfer *transfer);

/* Returns whether there is a chunk for the next piece of a segment. */
bool ps_save_buffer_find_room(struct ps_save_buffer *save_buffer, const struct ps_segment *segment);

/* Plans the next piece of a segment into a chunk. Returns false if no chunk is left. */
bool ps_save_buffer_fill(struct ps_save_buffer *save_buffer, struct ps_segment *segment,
			 uint64_t slot_bytes, struct ps_piece *piece);

static inline bool ps_save_buffer_empty(const struct ps_save_buffer *save_buffer)
{
	return save_buffer->emptied == save_buffer->filled;
}

/* Gives the blocks back. That makes no system or driver call. */
void ps_save_buffer_return(struct ps_save_buffer *save_buffer);

void ps_save_buffer_close(struct ps_save_buffer *save_buffer);

#endif
