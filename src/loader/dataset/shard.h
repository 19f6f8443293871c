/* SPDX-License-Identifier: MIT */
/* A field's files, and reading a little of each while a loader is made. */
#ifndef PS_LOADER_DATASET_SHARD_H
#define PS_LOADER_DATASET_SHARD_H

#include "loader/dataset/file_cache.h"

struct ps_shard {
	struct ps_cached_file *cached;
	const char *format; /* as pinstage_file_probe() names it, if the file was probed */
	uint64_t header_bytes;
	uint64_t bytes; /* that hold records, after the header */
	uint64_t first; /* the number of its first record, unless there is a table */
};

/* So many shards are opened and then read together, while most still have their descriptors. */
#define PS_SHARDS_PER_ROUND 256

/* This may run on any thread, and again after it has failed. */
typedef int ps_shard_reader(struct ps_shard *shard, void *context);

/*
 * Calls the reader for each shard, from several threads if there are many, since uncached reads
 * take far longer one after another.
 */
int ps_shards_read(struct ps_shard *shards, uint64_t count, ps_shard_reader *reader, void *context);

#endif
