/* SPDX-License-Identifier: MIT */
#include "loader/dataset/shard.h"

#include "base/parallel.h"

#define SHARDS_PER_THREAD 16

struct reading {
	struct ps_shard *shards;
	ps_shard_reader *reader;
	void *context;
};

static int read_shard(uint64_t number, void *context)
{
	const struct reading *reading = context;

	return reading->reader(&reading->shards[number], reading->context);
}

int ps_shards_read(struct ps_shard *shards, uint64_t count, ps_shard_reader *reader, void *context)
{
	struct reading reading = { shards, reader, context };

	return ps_run_tasks(count, SHARDS_PER_THREAD, read_shard, &reading);
}
