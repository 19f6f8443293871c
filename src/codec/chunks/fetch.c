/* SPDX-License-Identifier: MIT */
#include "codec/chunks/fetch.h"

#include "base/interrupt.h"
#include "codec/chunks/decode.h"
#include "source/channels.h"

#include <stdlib.h>
#include <string.h>

/* The key of a shard's index in the cache is the shard's number with this bit. */
#define INDEX_KEY (UINT64_C(1) << 63)

/* A writer may replace a chunk between the look at its path and the end of the read. */
#define MOST_RETRIES 8

/* Parts of a larger uncompressed chunk are read by themselves, rather than all of it at once. */
#define LARGEST_CACHED_PLAIN (4 * PS_MIB)

/* A step gives this, or 0 to go on with the stage that it has set, or an error. */
#define WAIT 1

static const struct ps_chunk_file *file_of(const struct ps_fetch *fetch)
{
	return (const struct ps_chunk_file *)fetch->requests->file;
}

static struct ps_chunked_array *array_of(const struct ps_fetch *fetch)
{
	return file_of(fetch)->array;
}

static uint64_t chunk_of(const struct ps_fetch *fetch)
{
	return ps_file_chunk_at(fetch->requests->file, fetch->requests->offset);
}

static uint64_t offset_in_chunk(const struct ps_request *request)
{
	return request->offset & ((UINT64_C(1) << request->file->chunk_shift) - 1);
}

static uint64_t key_of(const struct ps_fetch *fetch)
{
	return fetch->of_index ? ps_chunk_shard(array_of(fetch), chunk_of(fetch)) | INDEX_KEY
			       : chunk_of(fetch);
}

static void release_holdings(struct ps_fetch *fetch)
{
	ps_chunk_cache_unpin(&fetch->entry, false);
	ps_chunk_cache_unpin(&fetch->work, false);
	ps_chunk_origin_close(&fetch->origin);
	if (fetch->reads != &fetch->only_read)
		free(fetch->reads);
	fetch->reads = NULL;
}

static int start_over(struct ps_fetch *fetch)
{
	release_holdings(fetch);
	fetch->stage = PS_FETCH_FINDING;
	return 0;
}

static int deliver_fill(struct ps_fetch *fetch)
{
	for (const struct ps_request *request = fetch->requests;
	     request < fetch->requests + fetch->count; request++)
		ps_chunk_fill(array_of(fetch), offset_in_chunk(request),
			      (struct ps_bytes){ request->data, request->needed });
	fetch->stage = PS_FETCH_DONE;
	return 0;
}

/* Returns true if no load has wanted the chunk kept, and all of it has now been taken. */
static bool note_use(const struct ps_fetch *fetch, uint64_t taken)
{
	uint64_t counts[PINSTAGE_TENSOR_MAX_RANK];

	fetch->entry->spent = !file_of(fetch)->keeps;
	if (file_of(fetch)->keeps)
		fetch->entry->kept = true;
	taken += atomic_fetch_add(&fetch->entry->taken, taken);
	return !fetch->entry->kept &&
	       taken >= ps_chunk_clip(array_of(fetch), chunk_of(fetch), counts);
}

static int deliver_entry(struct ps_fetch *fetch)
{
	const char *elements = fetch->entry->data + array_of(fetch)->layout.header_bytes;
	uint64_t taken = 0;

	for (const struct ps_request *request = fetch->requests;
	     request < fetch->requests + fetch->count; request++) {
		memcpy(request->data, elements + offset_in_chunk(request), request->needed);
		taken += request->payload;
	}
	if (note_use(fetch, taken))
		ps_chunk_cache_unpin(&fetch->entry, true);
	ps_chunk_cache_unpin(&fetch->fetcher->latest, false);
	fetch->fetcher->latest = fetch->entry;
	fetch->entry = NULL;
	fetch->stage = PS_FETCH_DONE;
	return 0;
}

static int go_to_origin(struct ps_fetch *fetch)
{
	fetch->stage = PS_FETCH_RESERVING;
	return fetch->origin.file ? 0 : deliver_fill(fetch);
}

/* The fetch's entry is the index, and its origin has the shard's file. */
static int follow_index(struct ps_fetch *fetch)
{
	int err = ps_chunk_origin_follow(&fetch->origin, array_of(fetch), chunk_of(fetch),
					 fetch->entry->data);

	fetch->of_index = false;
	ps_chunk_cache_unpin(&fetch->entry, false);
	return err ? err : go_to_origin(fetch);
}

static int use_entry(struct ps_fetch *fetch)
{
	struct ps_block *entry = fetch->entry;

	if (entry->absent)
		return deliver_fill(fetch);
	if (!fetch->of_index) {
		ps_chunk_cache_count_hit();
		return deliver_entry(fetch);
	}
	ps_object_hold(&entry->shard->object);
	fetch->origin = (struct ps_chunk_origin){ .file = entry->shard, .version = entry->version };
	return follow_index(fetch);
}

static enum ps_cache_answer find_current(struct ps_fetch *fetch, bool index)
{
	enum ps_cache_answer answer;

	fetch->of_index = index;
	answer = ps_chunk_cache_find(array_of(fetch), key_of(fetch), &fetch->entry);
	if (answer != PS_CACHE_PINNED ||
	    ps_chunk_is_current(array_of(fetch), chunk_of(fetch), &fetch->entry->version))
		return answer;
	ps_chunk_cache_unpin(&fetch->entry, true);
	return PS_CACHE_MISSING;
}

/* Asking a server again would cost a round trip. If there is no room to note it, that is paid. */
static void remember_absence(struct ps_fetch *fetch)
{
	struct ps_reservation wanted = { .array = array_of(fetch), .key = key_of(fetch) };

	if (ps_chunk_cache_reserve(&wanted, &fetch->entry, &fetch->work) != PS_CACHE_PINNED)
		return;
	fetch->entry->absent = true;
	ps_chunk_cache_publish(fetch->entry);
}

static int find_chunk(struct ps_fetch *fetch)
{
	enum ps_cache_answer answer = find_current(fetch, false);
	const atomic_bool *followed;
	int err;

	fetch->stage = PS_FETCH_FINDING;
	if (answer == PS_CACHE_MISSING && array_of(fetch)->shard_grid)
		answer = find_current(fetch, true);
	if (answer != PS_CACHE_MISSING)
		return answer == PS_CACHE_PINNED ? use_entry(fetch) : WAIT;
	/* Opening a URL waits for its server, and a cancellation ends that wait. */
	followed = ps_interrupt_follow(fetch->requests->unwanted);
	err = ps_chunk_origin_open(&fetch->origin, array_of(fetch), chunk_of(fetch));
	ps_interrupt_follow(followed);
	if (!err && !fetch->origin.file && fetch->origin.remote)
		remember_absence(fetch);
	return err ? err : go_to_origin(fetch);
}

static void note_read(struct ps_request *read)
{
	struct ps_fetch *fetch = read->owner;

	if (--fetch->reads_left)
		return;
	fetch->stage = PS_FETCH_DECODING;
	fetch->fetcher->channels->busy = true;
}

/* The offset counts from the start of the origin. */
static struct ps_request make_read(struct ps_fetch *fetch, uint64_t offset, struct ps_bytes to)
{
	return (struct ps_request){ .file = fetch->origin.file,
				    .data = to.data,
				    .offset = fetch->origin.offset + offset,
				    .length = to.length,
				    .needed = to.length,
				    .payload = to.length,
				    .owner = fetch,
				    .finished = note_read,
				    .unwanted = fetch->requests->unwanted };
}

static int queue_reads(struct ps_fetch *fetch, unsigned int count)
{
	fetch->stage = PS_FETCH_READING;
	fetch->fetcher->commits_since_read = 0;
	fetch->read_count = fetch->reads_left = count;
	ps_channels_queue(fetch->fetcher->channels, fetch->reads, count);
	return WAIT;
}

/* An uncompressed chunk needs no memory of its own, but a server is not asked for each row. */
static bool reads_in_place(const struct ps_fetch *fetch)
{
	const struct ps_chunked_array *array = array_of(fetch);

	return !fetch->of_index && !array->layout.chain.count && !array->layout.order &&
	       (!file_of(fetch)->keeps || array->chunk_bytes > LARGEST_CACHED_PLAIN) &&
	       (fetch->count == 1 || !fetch->origin.file->remote);
}

static int read_in_place(struct ps_fetch *fetch)
{
	uint64_t header_bytes = array_of(fetch)->layout.header_bytes;
	int err = ps_chunk_check_length(array_of(fetch), chunk_of(fetch), fetch->origin.length);

	if (err)
		return err;
	fetch->reads = reallocarray(NULL, fetch->count, sizeof(*fetch->reads));
	if (!fetch->reads)
		return ps_fail_memory();
	for (unsigned int i = 0; i < fetch->count; i++) {
		const struct ps_request *request = &fetch->requests[i];

		fetch->reads[i] = make_read(fetch, header_bytes + offset_in_chunk(request),
					    (struct ps_bytes){ request->data, request->needed });
	}
	return queue_reads(fetch, fetch->count);
}

static bool decodes_in_place(const struct ps_fetch *fetch)
{
	return !file_of(fetch)->keeps && fetch->count == 1 &&
	       fetch->requests->needed == ps_chunk_decoded_bytes(array_of(fetch));
}

static int measure_needs(const struct ps_fetch *fetch, struct ps_reservation *wanted)
{
	struct ps_chunked_array *array = array_of(fetch);

	*wanted = (struct ps_reservation){ array, key_of(fetch), array->index_bytes,
					   fetch->origin.length };
	if (fetch->of_index)
		return 0;
	if (!fetch->origin.length)
		return ps_fail(EBADMSG, "it is empty");
	wanted->array = decodes_in_place(fetch) ? NULL : array;
	wanted->entry_bytes = ps_chunk_decoded_bytes(array);
	return ps_chunk_measure_work(array, fetch->origin.length, &wanted->work_bytes);
}

static int reserve_and_read(struct ps_fetch *fetch)
{
	struct ps_reservation wanted;
	int answer;

	if (reads_in_place(fetch))
		return read_in_place(fetch);
	ps_chunk_cache_unpin(&fetch->fetcher->latest, false);
	answer = measure_needs(fetch, &wanted);
	if (!answer)
		answer = ps_chunk_cache_reserve(&wanted, &fetch->entry, &fetch->work);
	if (answer == PS_CACHE_CLAIMED)
		return start_over(fetch);
	if (answer != PS_CACHE_PINNED)
		return answer < 0 ? answer : WAIT;
	fetch->reads = &fetch->only_read;
	fetch->only_read =
		make_read(fetch, 0, (struct ps_bytes){ fetch->work->data, fetch->origin.length });
	return queue_reads(fetch, 1);
}

static int check_reads(const struct ps_fetch *fetch)
{
	const struct ps_chunk_origin *origin = &fetch->origin;
	int err = 0;

	for (unsigned int i = 0; !err && i < fetch->read_count; i++)
		err = ps_request_result(&fetch->reads[i]);
	return err ? err
		   : ps_file_check_version(origin->file, PS_NEVER, origin->length,
					   origin->offset + origin->length);
}

static int confirm_origin(const struct ps_fetch *fetch)
{
	const atomic_bool *followed = ps_interrupt_follow(fetch->requests->unwanted);
	int err = ps_chunk_origin_confirm(&fetch->origin, array_of(fetch));

	ps_interrupt_follow(followed);
	return err;
}

static int decode_index(struct ps_fetch *fetch)
{
	const struct ps_chunked_array *array = array_of(fetch);
	struct ps_bytes index = { fetch->entry->data, array->index_bytes };
	int err = ps_chain_decode(
		&array->layout.sharding.index_chain, 0, &fetch->fetcher->workspace,
		(struct ps_bytes){ fetch->work->data, fetch->origin.length }, &index);

	if (err)
		return err;
	ps_object_hold(&fetch->origin.file->object);
	fetch->entry->shard = fetch->origin.file;
	return 0;
}

static int decode_chunk(struct ps_fetch *fetch)
{
	ps_chunk_cache_count_decode();
	fetch->fetcher->decoded_bytes += array_of(fetch)->chunk_bytes;
	return ps_chunk_decode(array_of(fetch), chunk_of(fetch), &fetch->origin,
			       &fetch->fetcher->workspace, fetch->work->data,
			       fetch->entry ? fetch->entry->data : fetch->requests->data);
}

static int decode_reads(struct ps_fetch *fetch)
{
	int err = check_reads(fetch);

	if (err == -ESTALE && fetch->origin.version.stamped && fetch->retries++ < MOST_RETRIES)
		return start_over(fetch);
	if (!err && fetch->origin.remote)
		err = confirm_origin(fetch);
	if (!err && fetch->work)
		err = fetch->of_index ? decode_index(fetch) : decode_chunk(fetch);
	ps_chunk_cache_unpin(&fetch->work, false);
	fetch->stage = PS_FETCH_DONE;
	if (err || !fetch->entry)
		return err;
	fetch->entry->version = fetch->origin.version;
	ps_chunk_cache_publish(fetch->entry);
	return fetch->of_index ? follow_index(fetch) : deliver_entry(fetch);
}

int ps_fetch_advance(struct ps_fetch *fetch)
{
	static int (*const steps[])(struct ps_fetch * fetch) = {
		[PS_FETCH_NEW] = find_chunk,
		[PS_FETCH_FINDING] = find_chunk,
		[PS_FETCH_RESERVING] = reserve_and_read,
		[PS_FETCH_DECODING] = decode_reads,
	};
	const atomic_bool *unwanted = fetch->requests->unwanted;
	int result = fetch->stage == PS_FETCH_READING ? WAIT : 0;

	while (!result && fetch->stage != PS_FETCH_DONE)
		result = unwanted && *unwanted ? ps_fail(ECANCELED, "the load was given up")
					       : steps[fetch->stage](fetch);
	if (result == WAIT)
		return 0;
	if (result)
		result = ps_chunk_blame(array_of(fetch), chunk_of(fetch), fetch->of_index, result);
	release_holdings(fetch);
	fetch->stage = PS_FETCH_DONE;
	return result;
}
