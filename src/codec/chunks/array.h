/* SPDX-License-Identifier: MIT */
/*
 * A chunked array is a source. Its file has the decoded chunks in the grid's C order, each with its
 * whole shape and in C order itself. A box of the array is therefore one box of that file for each
 * chunk that it touches. Errors of these functions do not name the array.
 */
#ifndef PS_CODEC_CHUNKS_ARRAY_H
#define PS_CODEC_CHUNKS_ARRAY_H

#include "base/dtype.h"
#include "codec/chunks/store.h"
#include "codec/filter/chain.h"

/*
 * A shard is a file with a box of chunks, and an index of them: an offset and a length of 64 bits
 * for each chunk, both all ones if the chunk is absent.
 */
struct ps_sharding {
	const uint64_t *shape; /* A shard has so many elements, a multiple of a chunk's. */
	/* The index lists the chunks with these axes from slowest to fastest. NULL is C order. */
	const uint64_t *order;
	struct ps_chain index_chain; /* This may have only checksums. */
	bool index_at_start;
	bool big_endian;
};

/* A format describes its array so. The members are as in struct pinstage_chunked_array. */
struct ps_chunk_layout {
	uint64_t flags; /* enum pinstage_chunks_flag */
	const struct ps_dtype *dtype;
	uint32_t rank;
	const uint64_t *shape;
	const uint64_t *chunk_shape; /* With shards, this is the shape of the inner chunks. */
	const uint64_t *order;
	const void *fill;
	uint64_t header_bytes;
	struct ps_chain chain;
	struct ps_sharding sharding; /* Its shape is NULL without shards. */
};

/* These sizes follow from a layout. */
struct ps_chunk_sizes {
	uint64_t chunk_count;
	uint64_t chunk_bytes;
	uint64_t index_bytes;
	uint32_t chunk_shift;
};

struct ps_chunk_file {
	struct pinstage_file base;
	struct ps_chunked_array *array;
	bool keeps;
};

struct ps_chunked_array {
	/*
	 * Both files have the same bytes. Chunks that are read through the second stay in the
	 * cache. The first is for chunks that are unlikely to be needed again.
	 */
	struct ps_chunk_file passing, keeping;
	atomic_uint open_files;

	struct ps_chunk_layout layout; /* This points to copies, and has no order for C order. */
	struct ps_chunk_store *store;
	uint64_t file_flags;
	const uint64_t *grid;	       /* Each axis has so many chunks. */
	const uint64_t *shard_grid;    /* A shard has so many. This is NULL without shards. */
	const uint64_t *chunk_strides; /* These count the elements of a decoded chunk. */
	uint64_t chunk_count;
	uint64_t chunk_bytes;
	uint64_t index_bytes;	 /* A shard's index has so many, without its checksums. */
	const char *stored_fill; /* This has the array's byte order. */
	const char *codec_names[PINSTAGE_MAX_CODECS];
	struct ps_arena arena;
	LIST_HEAD(, ps_block) entries; /* The cache keeps this list. */
};

/* Both check a layout. The second gives only the number of places in its grid. */
int ps_chunk_layout_measure(const struct ps_chunk_layout *layout, struct ps_chunk_sizes *sizes);
int ps_chunk_layout_check(const struct ps_chunk_layout *layout, uint64_t *places);

/*
 * Checks and copies the layout, and takes over the store, also on failure. Errors of loads call the
 * array by the name. Chunks are opened with the flags, which are enum pinstage_file_flag.
 */
int ps_chunked_array_new(const struct ps_chunk_layout *layout, struct ps_chunk_store *store,
			 const char *name, uint64_t file_flags, struct ps_chunked_array **array);

/* Takes NULL. The array lives on until the loads that hold its files have ended. */
void ps_chunked_array_release(struct ps_chunked_array *array);

/* Does for the array what ps_file_inherit() does for a file. */
void ps_chunked_array_inherit(struct ps_chunked_array *array);

/* Gives the place in the grid of the chunk with this number. */
void ps_chunk_coordinates(const struct ps_chunked_array *array, uint64_t chunk,
			  uint64_t *coordinates);

/* Gives the shape of the part of a chunk that lies within the array, and returns its bytes. */
uint64_t ps_chunk_clip(const struct ps_chunked_array *array, uint64_t chunk, uint64_t *counts);

#endif
