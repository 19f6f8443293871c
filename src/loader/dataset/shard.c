/* SPDX-License-Identifier: MIT */
#include "loader/dataset/shard.h"

#include "base/thread.h"

#define MAX_THREADS 16
#define SHARDS_PER_THREAD 16

/* A round is a set of shards that the threads share out among themselves. */
struct round {
	struct ps_shard *shards;
	uint64_t count;
	ps_shard_reader *reader;
	void *context;
	_Atomic uint64_t next;
	bool done[PS_SHARDS_PER_ROUND];
};

static void *read_shards(void *argument)
{
	struct round *round = argument;

	for (uint64_t i = round->next++; i < round->count; i = round->next++)
		round->done[i] = !round->reader(&round->shards[i], round->context);
	return NULL;
}

static void read_in_parallel(struct round *round)
{
	uint64_t wanted = ps_min(round->count / SHARDS_PER_THREAD, MAX_THREADS), started = 0;
	pthread_t threads[MAX_THREADS];

	while (started < wanted && !ps_thread_start(&threads[started], read_shards, round))
		started++;
	while (started)
		pthread_join(threads[--started], NULL);
}

/*
 * The caller's thread reads the shards that the others have left, so any error's message is set on
 * that thread.
 */
static int read_round(struct round *round)
{
	int err = 0;

	read_in_parallel(round);
	for (uint64_t i = 0; !err && i < round->count; i++)
		if (!round->done[i])
			err = round->reader(&round->shards[i], round->context);
	return err;
}

int ps_shards_read(struct ps_shard *shards, uint64_t count, ps_shard_reader *reader, void *context)
{
	int err = 0;

	for (uint64_t at = 0; !err && at < count;) {
		struct round round = { .shards = shards + at,
				       .count = ps_min(count - at, PS_SHARDS_PER_ROUND),
				       .reader = reader,
				       .context = context };

		err = read_round(&round);
		at += round.count;
	}
	return err;
}
