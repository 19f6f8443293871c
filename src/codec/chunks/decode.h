/* SPDX-License-Identifier: MIT */
/* These functions turn the stored bytes of a chunk into its elements, in C order. */
#ifndef PS_CODEC_CHUNKS_DECODE_H
#define PS_CODEC_CHUNKS_DECODE_H

#include "codec/chunks/origin.h"

/* Returns the length of a decoded chunk with its header. */
static inline uint64_t ps_chunk_decoded_bytes(const struct ps_chunked_array *array)
{
	return array->layout.header_bytes + array->chunk_bytes;
}

/* Gives -EBADMSG unless the chunk may decode to this length. */
int ps_chunk_check_length(const struct ps_chunked_array *array, uint64_t chunk, uint64_t length);

/*
 * Gives the size of the memory in which a chunk is read and decoded, which is one of a few for each
 * array. Gives -EBADMSG for a chunk that is longer than its codecs could have made it.
 */
int ps_chunk_measure_work(const struct ps_chunked_array *array, uint64_t stored, uint64_t *bytes);

/* Decodes the stored bytes at the start of that memory, to room for ps_chunk_decoded_bytes(). */
int ps_chunk_decode(const struct ps_chunked_array *array, uint64_t chunk,
		    const struct ps_chunk_origin *origin, struct ps_workspace *workspace,
		    char *work, char *to);

/* Writes what an absent chunk has from this offset on. */
void ps_chunk_fill(const struct ps_chunked_array *array, uint64_t offset, struct ps_bytes to);

#endif
