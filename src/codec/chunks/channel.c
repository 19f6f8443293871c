/* SPDX-License-Identifier: MIT */
#include "codec/chunks/channel.h"

#include "base/thread.h"
#include "source/channels.h"

#include <stdlib.h>

/*
 * A lane has up to so many fetches under way, to hide the latency of a disk or a server. Beyond the
 * second, they have at most so many bytes to read, since other lanes may be waiting for them.
 */
#define MOST_FETCHES 16
#define MOST_READ_BYTES (4 * PS_MIB)

/*
 * A read of cached pages is over by the second commit after it was queued. Until then a lane with
 * this much under way starts no more, so it decodes what it has just read and holds little memory.
 */
#define COMMITS_OF_A_CACHED_READ 2
#define WORTH_DECODING_FIRST (128 * PS_KIB)

/* After decoding this much, a commit returns, so that the lane can start a piece's copy. */
#define DECODED_IN_A_COMMIT (512 * PS_KIB)

/* A commit ends at its first failure, whose requests are reaped before the next commit. */
static _Thread_local struct ps_error latest_failure;

/* A commit has passed over these fetches. */
struct backlog {
	unsigned int fetches;
	uint64_t read_bytes;
	bool needs_room;
	bool needs_others;
};

static struct ps_chunk_channel *channel_of(const struct ps_channel *base)
{
	return (struct ps_chunk_channel *)base;
}

int ps_chunks_open_channel(struct ps_channel *base)
{
	TAILQ_INIT(&channel_of(base)->fetches);
	channel_of(base)->fetcher.channels = base->all;
	return 0;
}

void ps_chunks_close_channel(struct ps_channel *base)
{
	ps_chunks_forget_files(base, NULL);
	ps_workspace_free(&channel_of(base)->fetcher.workspace);
}

static void finish_requests(struct ps_channel *base, struct ps_request *requests,
			    unsigned int count, int err)
{
	if (err)
		ps_error_save(&latest_failure, err);
	for (struct ps_request *request = requests; request < requests + count; request++) {
		request->errnum = -err;
		request->done = err ? 0 : request->needed;
		ps_channel_finish(base, request);
	}
}

static void add_fetch(struct ps_chunk_channel *channel, struct ps_request *requests,
		      unsigned int count)
{
	struct ps_fetch *fetch = calloc(1, sizeof(*fetch));

	if (!fetch) {
		finish_requests(&channel->base, requests, count, ps_fail_memory());
		return;
	}
	fetch->fetcher = &channel->fetcher;
	fetch->requests = requests;
	fetch->count = count;
	TAILQ_INSERT_TAIL(&channel->fetches, fetch, link);
}

void ps_chunks_queue(struct ps_channel *base, struct ps_request *requests, unsigned int count)
{
	for (unsigned int first = 0, i = 1; i <= count; i++) {
		if (i == count || !ps_file_same_chunk(requests[first].file, requests[first].offset,
						      requests[i].file, requests[i].offset)) {
			add_fetch(channel_of(base), requests + first, i - first);
			first = i;
		}
	}
}

static bool may_start_another(const struct backlog *backlog)
{
	return !backlog->needs_room && backlog->fetches < MOST_FETCHES &&
	       (backlog->fetches < 2 || backlog->read_bytes < MOST_READ_BYTES);
}

static void add_to_backlog(struct backlog *backlog, const struct ps_fetch *fetch)
{
	backlog->fetches++;
	backlog->read_bytes += fetch->origin.length;
	backlog->needs_room |= fetch->stage == PS_FETCH_RESERVING;
	backlog->needs_others |= fetch->stage != PS_FETCH_READING;
}

/* Fetches start in order, so none that is under way lies behind a new one. */
bool ps_chunks_commit(struct ps_channel *base)
{
	struct ps_chunk_channel *channel = channel_of(base);
	uint64_t enough = channel->fetcher.decoded_bytes + DECODED_IN_A_COMMIT;
	struct backlog backlog = { 0 };
	bool finished = false, held_back = false;

	channel->fetcher.commits_since_read++;
	for (struct ps_fetch *fetch = TAILQ_FIRST(&channel->fetches), *next; fetch; fetch = next) {
		int err;

		next = TAILQ_NEXT(fetch, link);
		if (fetch->stage == PS_FETCH_NEW && !may_start_another(&backlog))
			break;
		held_back = fetch->stage == PS_FETCH_NEW &&
			    backlog.read_bytes >= WORTH_DECODING_FIRST &&
			    channel->fetcher.commits_since_read < COMMITS_OF_A_CACHED_READ;
		if (held_back)
			break;
		err = ps_fetch_advance(fetch);
		if (fetch->stage != PS_FETCH_DONE) {
			add_to_backlog(&backlog, fetch);
			continue;
		}
		finished = true;
		finish_requests(base, fetch->requests, fetch->count, err);
		TAILQ_REMOVE(&channel->fetches, fetch, link);
		free(fetch);
		if (err || channel->fetcher.decoded_bytes >= enough)
			break;
	}
	if (finished || !backlog.needs_others)
		channel->waiting_since = 0;
	else if (!channel->waiting_since)
		channel->waiting_since = ps_now();
	return held_back || (finished && !TAILQ_EMPTY(&channel->fetches));
}

/* Another lane's decoding takes about as long as a copy, and is polled in the same way. */
unsigned int ps_chunks_watch(const struct ps_channel *base, struct pollfd *fds, uint64_t *deadline)
{
	uint64_t since = channel_of(base)->waiting_since, now = since ? ps_now() : 0;

	(void)fds;
	if (since)
		*deadline = ps_min(*deadline, now + ps_nap(now - since));
	return 0;
}

void ps_chunks_forget_files(struct ps_channel *base, const struct pinstage_file *kept)
{
	if (!kept || kept->source != base->source)
		ps_chunk_cache_unpin(&channel_of(base)->fetcher.latest, false);
}

int ps_chunks_explain(const struct ps_request *request)
{
	return latest_failure.code == -request->errnum ? ps_error_raise(&latest_failure) : 0;
}

static void sleep_until_ready(const struct ps_channels *channels)
{
	struct pollfd fds[PS_CHANNELS_FDS];
	uint64_t deadline = PS_NEVER;
	unsigned int count = ps_channels_watch(channels, fds, &deadline);
	struct timespec nap = ps_timespec(deadline - ps_min(deadline, ps_now()));

	ppoll(fds, count, deadline == PS_NEVER ? NULL : &nap, NULL);
}

int ps_chunks_read(struct pinstage_file *file, char *data, uint64_t offset, uint64_t length)
{
	struct ps_request request = {
		.file = file, .offset = offset, .length = length, .needed = length
	};
	struct ps_channels channels = { 0 };
	int err = ps_channels_open(&channels);

	request.data = data;
	if (!err)
		ps_channels_queue(&channels, &request, 1);
	while (!err && !ps_channels_reap(&channels)) {
		if (!ps_channels_ready(&channels))
			sleep_until_ready(&channels);
		ps_channels_commit(&channels);
	}
	ps_channels_close(&channels);
	return err ? err : ps_request_result(&request);
}
