/* SPDX-License-Identifier: MIT */
/*
 * Chunked arrays of 16-bit numbers, written by plain loops and libzstd. These functions need no
 * Criterion, so the race programs use them too, and they abort on any failure.
 */
#ifndef TESTS_SUPPORT_TENSOR_VOLUME_H
#define TESTS_SUPPORT_TENSOR_VOLUME_H

#include <pinstage.h>
#include <stdbool.h>

#define VOLUME_MAX_RANK 4
#define VOLUME_FILL 0x1234

struct volume {
	uint64_t rank;
	uint64_t shape[VOLUME_MAX_RANK], chunk_shape[VOLUME_MAX_RANK];
	uint64_t order[VOLUME_MAX_RANK]; /* This counts only if the volume is transposed. */
	uint64_t shard_chunks;		 /* A Zarr shard has so many chunks on each axis. */
	uint64_t absent_every;		 /* The last of every so many chunks is absent. */
	uint64_t salt;			 /* Volumes with different salts have different numbers. */
	bool transposed, big_endian, shuffled, uncompressed;
};

uint16_t volume_element(const struct volume *volume, const uint64_t *coordinates);
uint64_t volume_chunk_count(const struct volume *volume);
uint64_t volume_chunk_bytes(const struct volume *volume);

/* Gives a box's numbers in C order, which the caller frees. Slices have steps of at least 1. */
uint16_t *volume_box(const struct volume *volume, const struct pinstage_slice *slices,
		     uint64_t *count);

/* The description points into the table, and to the volume. The caller frees the table. */
struct volume_table {
	struct pinstage_chunked_array array;
	struct pinstage_codec codecs[2];
	struct pinstage_chunk chunks[];
};

/* Writes the chunks end to end, and lists them from the last to the first. */
struct volume_table *volume_write_table(const struct volume *volume, const char *path);

/*
 * Writes a Zarr 3 array into a folder, or replaces its files, each atomically. The keys are like
 * "c.0.1". The volume must be little-endian, in C order and not shuffled.
 */
void volume_write_zarr(const struct volume *volume, const char *folder);

#endif
