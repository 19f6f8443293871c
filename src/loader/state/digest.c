/* SPDX-License-Identifier: MIT */
/* Paths, times and headers are left out of every digest, so that a data set can move. */
#include "loader/state/digest.h"

#include "base/parallel.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#define RECORD_SAMPLES 16
#define RECORD_SAMPLE_BYTES 4096

#define FILE_SAMPLES 1024
#define FILE_SAMPLES_PER_THREAD 16

#define BLOCK_BYTES (32 * PS_KIB)
#define LANES 4

/*
 * A summary is what is known of one file. Its span is the bytes from its first record to its last.
 */
struct summary {
	uint64_t start, end; /* The span's ends count from after the header. */
	uint64_t digest;
	bool whole;    /* All of the span has been read. */
	bool doubtful; /* The file's samples were alike, or like another file's. */
};

/* A pass says how much of each file is read. The more files there are, the less is read of each. */
struct pass {
	const struct ps_field *field;
	struct summary *summaries;
	uint64_t whole_bytes; /* A span up to this long is read whole. */
	uint64_t samples;     /* A longer span gives so many samples. */
	uint64_t sample_bytes;
	bool second; /* Only the doubtful files are read, and anywhere in their records. */
};

uint64_t ps_fnv1a(const void *data, uint64_t length)
{
	uint64_t hash = UINT64_C(0xcbf29ce484222325);

	for (uint64_t i = 0; i < length; i++)
		hash = (hash ^ ((const unsigned char *)data)[i]) * UINT64_C(0x100000001b3);
	return hash;
}

static int hash_record(const struct ps_field *field, uint64_t record, uint64_t *hash)
{
	char bytes[RECORD_SAMPLE_BYTES];
	uint64_t length = sizeof(bytes);
	int err = ps_field_read(field, record, bytes, &length);

	*hash = err ? 0 : ps_fnv1a(bytes, length);
	return err;
}

int ps_digest_records(uint64_t *digest, const struct ps_field *field)
{
	uint64_t samples = ps_min(field->records, RECORD_SAMPLES);
	int err = 0;

	ps_digest_add(digest, field->record_bytes);
	ps_digest_add(digest, field->stride);
	ps_digest_add(digest, field->part_offset);
	ps_digest_add(digest, field->part_bytes);
	for (uint64_t i = 0; i < field->shard_count; i++)
		ps_digest_add(digest, field->shards[i].first);
	for (uint64_t i = 0; field->table && i < field->records; i++)
		ps_digest_add(digest, field->table[i].length);
	for (uint64_t i = 0; !err && i < samples; i++) {
		uint64_t record =
			i + 1 < samples ? i * (field->records / samples) : field->records - 1;
		uint64_t hash;

		err = hash_record(field, record, &hash);
		ps_digest_add(digest, hash);
	}
	return err;
}

/* The lanes of the hash do not depend on each other, so the processor works on all at once. */
static int hash_block(const struct ps_shard *shard, uint64_t offset, uint64_t length,
		      uint64_t *hash)
{
	uint64_t words[BLOCK_BYTES / sizeof(uint64_t)], lanes[LANES] = { 0 };
	uint64_t rows = ps_divide_up(length, sizeof(lanes));
	int err = ps_file_read(shard->cached->file, (char *)words, shard->header_bytes + offset,
			       length);

	*hash = 0;
	if (err)
		return err;
	memset((char *)words + length, 0, rows * sizeof(lanes) - length);
	for (const uint64_t *row = words; row < words + rows * LANES; row += LANES) {
		ps_digest_add(&lanes[0], le64toh(row[0]));
		ps_digest_add(&lanes[1], le64toh(row[1]));
		ps_digest_add(&lanes[2], le64toh(row[2]));
		ps_digest_add(&lanes[3], le64toh(row[3]));
	}
	for (unsigned int lane = 0; lane < LANES; lane++)
		ps_digest_add(hash, lanes[lane]);
	return 0;
}

static int read_whole(const struct ps_shard *shard, struct summary *summary)
{
	uint64_t hash;
	int err = 0;

	for (uint64_t at = summary->start; !err && at < summary->end; at += BLOCK_BYTES) {
		err = hash_block(shard, at, ps_min(summary->end - at, BLOCK_BYTES), &hash);
		ps_digest_add(&summary->digest, hash);
	}
	summary->whole = true;
	return err;
}

/* Records may be padded at either end, so samples start with one and end with one in turn. */
static uint64_t place_sample(const struct pass *pass, uint64_t span, uint64_t index)
{
	uint64_t last = span - pass->sample_bytes, spacing = last / (pass->samples - 1);
	uint64_t at = index * spacing, stride = pass->field->stride;

	if (index + 1 == pass->samples)
		return last;
	if (pass->second || !stride || stride > spacing)
		return at;
	at -= at % stride;
	return index % 2 ? at - ps_min(at, pass->sample_bytes) : at;
}

static int read_samples(const struct pass *pass, const struct ps_shard *shard,
			struct summary *summary)
{
	uint64_t hash = 0;
	int err = 0;

	for (uint64_t i = 0; !err && i < pass->samples; i++) {
		uint64_t at = summary->start + place_sample(pass, summary->end - summary->start, i);
		uint64_t previous = hash;

		err = hash_block(shard, at, pass->sample_bytes, &hash);
		ps_digest_add(&summary->digest, hash);
		summary->doubtful |= i && hash == previous;
	}
	return err;
}

static int summarise_shard(struct ps_shard *shard, void *context)
{
	const struct pass *pass = context;
	struct summary *kept = &pass->summaries[shard - pass->field->shards], summary = *kept;
	int err;

	if (pass->second && !summary.doubtful)
		return 0;
	ps_digest_add(&summary.digest, summary.end - summary.start);
	err = summary.end - summary.start <= pass->whole_bytes
		      ? read_whole(shard, &summary)
		      : read_samples(pass, shard, &summary);
	if (!err)
		*kept = summary;
	return err;
}

static void find_spans(const struct ps_field *field, struct summary *summaries)
{
	for (uint64_t i = 0; !field->table && i < field->shard_count; i++) {
		uint64_t bytes = field->shards[i].bytes;

		if (bytes >= field->record_bytes)
			summaries[i].end = bytes - (bytes - field->record_bytes) % field->stride;
	}
	for (uint64_t i = 0; field->table && i < field->records; i++) {
		const struct pinstage_record *entry = &field->table[i];
		struct summary *summary = &summaries[entry->file];

		if (!entry->length)
			continue;
		if (!summary->end || entry->offset < summary->start)
			summary->start = entry->offset;
		summary->end = ps_max(summary->end, entry->offset + entry->length);
	}
}

static int compare_digests(const void *one, const void *other)
{
	uint64_t a = (*(struct summary *const *)one)->digest;
	uint64_t b = (*(struct summary *const *)other)->digest;

	return (a > b) - (a < b);
}

/* Marks the sampled files that could change places unnoticed, and counts all that are doubtful. */
static int find_doubtful(struct summary *summaries, uint64_t count, uint64_t *doubtful)
{
	struct summary **sorted = calloc(count, sizeof(struct summary *));

	if (!sorted)
		return ps_fail_memory();
	for (uint64_t i = 0; i < count; i++)
		sorted[i] = &summaries[i];
	qsort(sorted, count, sizeof(struct summary *), compare_digests);
	for (uint64_t i = 1; i < count; i++)
		if (!sorted[i]->whole && sorted[i]->digest == sorted[i - 1]->digest)
			sorted[i]->doubtful = sorted[i - 1]->doubtful = true;
	for (uint64_t i = 0; i < count; i++)
		*doubtful += summaries[i].doubtful;
	free(sorted);
	return 0;
}

static int summarise_field(const struct ps_field *field, struct summary *summaries)
{
	uint64_t count = field->shard_count, doubtful = 0;
	struct pass pass = { .field = field,
			     .summaries = summaries,
			     .whole_bytes = ps_clamp(64 * PS_MIB / count, 32 * PS_KIB, 4 * PS_MIB),
			     .samples = ps_clamp(4096 / count, 4, 64),
			     .sample_bytes = 4 * PS_KIB };
	int err = ps_shards_read(field->shards, count, summarise_shard, &pass);

	if (!err)
		err = find_doubtful(summaries, count, &doubtful);
	if (err || !doubtful)
		return err;
	pass.second = true;
	pass.whole_bytes = ps_clamp(256 * PS_MIB / doubtful, 96 * PS_KIB, 16 * PS_MIB);
	pass.sample_bytes = BLOCK_BYTES;
	pass.samples = pass.whole_bytes / BLOCK_BYTES;
	return ps_shards_read(field->shards, count, summarise_shard, &pass);
}

/* Where each file is a record, reading all of them would take as long as an epoch. */
struct file_samples {
	const struct ps_field *field;
	uint64_t count;
	uint64_t hashes[FILE_SAMPLES];
};

static int sample_file(uint64_t number, void *context)
{
	struct file_samples *samples = context;

	return hash_record(samples->field, number * samples->field->records / samples->count,
			   &samples->hashes[number]);
}

static int add_file_samples(uint64_t *digest, const struct ps_field *field)
{
	struct file_samples samples = { field, ps_min(field->records, FILE_SAMPLES), { 0 } };
	int err = ps_run_tasks(samples.count, FILE_SAMPLES_PER_THREAD, sample_file, &samples);

	for (uint64_t i = 0; i < samples.count; i++)
		ps_digest_add(digest, samples.hashes[i]);
	return err;
}

static int add_summaries(uint64_t *digest, const struct ps_field *field)
{
	struct summary *summaries = calloc(field->shard_count, sizeof(*summaries));
	int err;

	if (!summaries)
		return ps_fail_memory();
	find_spans(field, summaries);
	err = summarise_field(field, summaries);
	for (uint64_t i = 0; field->table && i < field->records; i++) {
		ps_digest_add(digest, field->table[i].file);
		ps_digest_add(digest, field->table[i].offset);
	}
	for (uint64_t i = 0; i < field->shard_count; i++)
		ps_digest_add(digest, summaries[i].digest);
	free(summaries);
	return err;
}

int ps_digest_files(uint64_t *digest, const struct ps_field *field)
{
	return ps_field_is_stamped(field) ? add_file_samples(digest, field)
					  : add_summaries(digest, field);
}
