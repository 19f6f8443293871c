/* SPDX-License-Identifier: MIT */
#include "loader/shard.h"

#include "base/thread.h"

#define MAX_ROUND 1024
#define MAX_THREADS 16
#define SHARDS_PER_THREAD 16

/* Shards that are open together. */
struct round {
	struct ps_shard *shards;
	uint64_t count;
	ps_shard_reader *reader;
	void *context;
	_Atomic uint64_t next;
	bool done[MAX_ROUND];
};

uint64_t ps_shards_per_round(const struct ps_members *members)
{
	return ps_clamp(members->max_open / 2, 1, MAX_ROUND);
}

static void *read_open_shards(void *argument)
{
	struct round *round = argument;

	for (uint64_t i = round->next++; i < round->count; i = round->next++)
		round->done[i] = round->shards[i].member->file &&
				 !round->reader(&round->shards[i], round->context);
	return NULL;
}

static void read_in_parallel(struct round *round)
{
	uint64_t wanted = ps_min(round->count / SHARDS_PER_THREAD, MAX_THREADS), started = 0;
	pthread_t threads[MAX_THREADS];

	while (started < wanted && !ps_thread_start(&threads[started], read_open_shards, round))
		started++;
	while (started)
		pthread_join(threads[--started], NULL);
}

/* The caller's thread reads what the others have left, so an error's message is its own. */
static int read_round(struct ps_members *members, struct round *round)
{
	int err = 0;

	for (uint64_t i = 0; !err && i < round->count; i++)
		err = ps_members_force_open(members, round->shards[i].member);
	if (!err)
		read_in_parallel(round);
	for (uint64_t i = 0; !err && i < round->count; i++) {
		if (round->done[i])
			continue;
		err = ps_members_force_open(members, round->shards[i].member);
		if (!err)
			err = round->reader(&round->shards[i], round->context);
	}
	return err;
}

int ps_shards_read(struct ps_members *members, struct ps_shard *shards, uint64_t count,
		   ps_shard_reader *reader, void *context)
{
	int err = 0;

	for (uint64_t at = 0; !err && at < count;) {
		struct round round = { .shards = shards + at,
				       .count = ps_min(count - at, ps_shards_per_round(members)),
				       .reader = reader,
				       .context = context };

		err = read_round(members, &round);
		at += round.count;
	}
	return err;
}
