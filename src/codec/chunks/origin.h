/* SPDX-License-Identifier: MIT */
/*
 * An origin is the range of an open file that stores a chunk, or a shard's index. These functions
 * take a chunk by its number in the grid.
 */
#ifndef PS_CODEC_CHUNKS_ORIGIN_H
#define PS_CODEC_CHUNKS_ORIGIN_H

#include "codec/chunks/array.h"
#include "source/stamp.h"

/* A local file that is found by its path can be replaced at any time. Others have no stamp. */
struct ps_chunk_version {
	bool stamped;
	struct ps_file_stamp stamp;
};

struct ps_chunk_origin {
	struct pinstage_file *file; /* The origin holds this. It is NULL for what is absent. */
	uint64_t offset;
	uint64_t length;
	uint64_t skipped;
	struct ps_chunk_version version;
	bool remote;
	uint64_t opened_at; /* Unless this is 0, a check of the store must follow this time. */
};

/* Opens a chunk or, with shards, the index of its shard. Close the origin also after a failure. */
int ps_chunk_origin_open(struct ps_chunk_origin *origin, const struct ps_chunked_array *array,
			 uint64_t chunk);

/*
 * Gives -ESTALE unless what was opened at a URL belongs to the array. Call it before the bytes are
 * used, and as late as that allows, since one request to the server covers all earlier opens.
 */
int ps_chunk_origin_confirm(const struct ps_chunk_origin *origin,
			    const struct ps_chunked_array *array);

/* Turns the origin of a shard's index, whose decoded bytes are given, into that of a chunk. */
int ps_chunk_origin_follow(struct ps_chunk_origin *origin, const struct ps_chunked_array *array,
			   uint64_t chunk, const char *index);

/* Leaves the origin as zeros. */
void ps_chunk_origin_close(struct ps_chunk_origin *origin);

/* Returns whether opening the chunk, or its shard, would find this version again. */
bool ps_chunk_is_current(const struct ps_chunked_array *array, uint64_t chunk,
			 const struct ps_chunk_version *version);

/* Returns the number of the shard that holds a chunk. */
uint64_t ps_chunk_shard(const struct ps_chunked_array *array, uint64_t chunk);

/* Puts the array and the chunk, or the index of its shard, before the last error. */
int ps_chunk_blame(const struct ps_chunked_array *array, uint64_t chunk, bool index, int err);

#endif
