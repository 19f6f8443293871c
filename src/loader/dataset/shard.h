/* SPDX-License-Identifier: MIT */
/* A shard is one file of a field. A little of each shard is read while a loader is made. */
#ifndef PS_LOADER_DATASET_SHARD_H
#define PS_LOADER_DATASET_SHARD_H

#include "loader/dataset/file_cache.h"

struct ps_shard {
	struct ps_cached_file *cached;
	/* This is the name from pinstage_file_probe(), if the file was probed. */
	const char *format;
	uint64_t header_bytes;
	uint64_t bytes; /* So many bytes after the header hold records. */
	uint64_t first; /* This is the number of the first record, unless there is a table. */
};

/* So many shards are opened and then read together, while most still have their descriptors. */
#define PS_SHARDS_PER_ROUND 256

/* A reader may run on any thread, and again after it has failed. */
typedef int ps_shard_reader(struct ps_shard *shard, void *context);

/*
 * Calls the reader for each shard, from several threads if there are many, since uncached reads
 * take far longer one after another.
 */
int ps_shards_read(struct ps_shard *shards, uint64_t count, ps_shard_reader *reader, void *context);

#endif
