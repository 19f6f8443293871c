/* SPDX-License-Identifier: MIT */
/* Indexes of the members of tar shards, one for each extension. */
#include "base/parallel.h"
#include "loader/records/records.h"
#include "loader/records/tar_shard.h"

#include <stdlib.h>

/* Only so many shards' lists of members are in memory at a time. */
#define SHARDS_PER_ROUND 64

struct round {
	const char *const *paths;
	struct ps_tar_shard shards[SHARDS_PER_ROUND];
};

static int open_shard(uint64_t number, void *context)
{
	struct round *round = context;
	int err = ps_tar_shard_open(&round->shards[number], round->paths[number]);

	if (err)
		ps_tar_shard_close(&round->shards[number]);
	return err;
}

static int add_shard(struct pinstage_records *records, uint64_t number,
		     const struct ps_tar_shard *shard, const char *extension)
{
	const struct ps_key_sums *sums = &shard->samples.sums;
	uint64_t first = records->count;
	int err;

	if (!shard->samples.sample_count)
		return ps_fail(
			EINVAL,
			"%s has no member with a name such as KEY.%.200s; write it again, or "
			"leave it out",
			shard->file->name, extension);
	err = ps_records_grow(records, shard->samples.sample_count);
	if (err)
		return err;
	records->versions[number] = shard->file->version;
	records->keys.plain += sums->plain;
	records->keys.weighted += sums->weighted + first * sums->plain;
	for (uint64_t i = first; i < records->count; i++)
		records->table[i] = (struct pinstage_record){ .file = number };
	return ps_tar_shard_select(shard, extension, first, records->table + first);
}

static int add_round(struct pinstage_records **indexes, const char *const *extensions,
		     uint64_t extension_count, uint64_t first)
{
	uint64_t count = ps_min(indexes[0]->path_count - first, SHARDS_PER_ROUND);
	struct round round = { .paths = indexes[0]->paths + first };
	int err = ps_run_tasks(count, 1, open_shard, &round);

	for (uint64_t i = 0; i < count; i++) {
		for (uint64_t j = 0; !err && j < extension_count; j++)
			err = add_shard(indexes[j], first + i, &round.shards[i], extensions[j]);
		ps_tar_shard_close(&round.shards[i]);
	}
	return err;
}

int pinstage_records_index_tar(const char *const *paths, uint64_t path_count,
			       const char *const *extensions, uint64_t extension_count,
			       struct pinstage_records **records)
{
	struct pinstage_records **made;
	int err = 0;

	if (!records)
		return ps_fail_null("the out-pointer");
	if (!extensions || !extension_count)
		return ps_fail(EINVAL, "there are no extensions to index; give one such as jpg");
	made = calloc(extension_count, sizeof(struct pinstage_records *));
	if (!made)
		return ps_fail_memory();
	for (uint64_t i = 0; !err && i < extension_count; i++)
		err = extensions[i] ? ps_records_new(paths, path_count, "", &made[i])
				    : ps_fail_null("an extension");
	for (uint64_t at = 0; !err && at < path_count; at += SHARDS_PER_ROUND)
		err = add_round(made, extensions, extension_count, at);
	for (uint64_t i = 0; i < extension_count; i++)
		ps_records_finish(made[i], err, &records[i]);
	free(made);
	return err;
}
