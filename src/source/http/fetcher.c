/* SPDX-License-Identifier: MIT */
#include "source/http/fetcher.h"

#include "base/thread.h"
#include "source/http/fetch.h"
#include "source/http/s3/upload.h"
#include "source/http/spool.h"

#include <stdlib.h>
#include <string.h>

/* Nothing wakes a thread when its transfer is cancelled, or when a peer has done what it needs. */
#define SWEEP_INTERVAL (PS_SECOND / 50)
#define PEER_INTERVAL (PS_SECOND / 1000)

/* A window, or a long request to a distant server, is spread over so many connections. */
#define FETCHES_SIDE_BY_SIDE 8
#define SMALLEST_FETCH PS_MIB

int ps_http_fetcher_open(struct ps_http_fetcher *fetcher, struct ps_request_list *finished)
{
	fetcher->finished = finished;
	TAILQ_INIT(&fetcher->streamed);
	TAILQ_INIT(&fetcher->direct);
	TAILQ_INIT(&fetcher->buffered);
	return ps_client_borrow(&fetcher->client);
}

static bool is_idle(const struct ps_http_fetcher *fetcher)
{
	return TAILQ_EMPTY(&fetcher->direct) && TAILQ_EMPTY(&fetcher->buffered) &&
	       TAILQ_EMPTY(&fetcher->streamed);
}

static void end_streamed(struct ps_http_fetcher *fetcher, struct ps_request *request, int errnum)
{
	if (errnum)
		request->errnum = errnum;
	TAILQ_REMOVE(&fetcher->streamed, request, link);
	ps_http_fetch_end_part(fetcher, request);
}

/* Drops what no request waits for, and was read ahead for this transfer or has arrived by then. */
static void drop_unclaimed(struct ps_http_fetcher *fetcher, const void *transfer, bool all)
{
	struct ps_http_fetch *fetch, *next;
	uint64_t now = ps_now();

	for (fetch = TAILQ_FIRST(&fetcher->buffered); fetch; fetch = next) {
		bool forgotten = fetch->state == PS_HTTP_FETCH_ARRIVED &&
				 now - fetch->since > 2 * fetch->range.file->resource->timeout_ns;

		next = TAILQ_NEXT(fetch, link);
		if (!fetch->parts && (all || forgotten || fetch->expected_by == transfer))
			ps_http_fetch_drop(fetch);
	}
}

static bool has_requests(const struct ps_http_fetcher *fetcher)
{
	const struct ps_http_fetch *fetch;

	TAILQ_FOREACH(fetch, &fetcher->buffered, link)
		if (fetch->parts)
			return true;
	return !TAILQ_EMPTY(&fetcher->direct);
}

/* A source that is made of this one may have more to ask for while any request is under way. */
void ps_http_fetcher_drop_ahead(struct ps_http_fetcher *fetcher)
{
	if (!fetcher->share.joined || has_requests(fetcher))
		return;
	drop_unclaimed(fetcher, NULL, true);
	if (!is_idle(fetcher))
		return;
	free(fetcher->spare);
	fetcher->spare = NULL;
	ps_share_leave(&fetcher->share);
}

static void drop_all(struct ps_http_fetch_list *list)
{
	struct ps_http_fetch *fetch, *next;

	for (fetch = TAILQ_FIRST(list); fetch; fetch = next) {
		next = TAILQ_NEXT(fetch, link);
		ps_http_fetch_drop(fetch);
	}
}

void ps_http_fetcher_close(struct ps_http_fetcher *fetcher)
{
	drop_all(&fetcher->direct);
	drop_all(&fetcher->buffered);
	while (!TAILQ_EMPTY(&fetcher->streamed))
		end_streamed(fetcher, TAILQ_FIRST(&fetcher->streamed), ECANCELED);
	ps_http_fetcher_drop_ahead(fetcher);
	ps_client_return(fetcher->client);
}

static struct ps_http_fetch *find_buffered(const struct ps_http_fetcher *fetcher,
					   const struct ps_http_file *file, uint64_t offset)
{
	struct ps_http_fetch *fetch;

	TAILQ_FOREACH(fetch, &fetcher->buffered, link)
		if (fetch->range.file == file && fetch->range.offset <= offset &&
		    offset < fetch->range.end)
			break;
	return fetch;
}

static uint64_t block_end(const struct ps_http_file *file, uint64_t offset)
{
	return ps_min(ps_round_down(offset, PS_CACHE_BLOCK) + PS_CACHE_BLOCK, file->base.bytes);
}

/* A request may start just before what has been read ahead for it. */
static uint64_t direct_end(const struct ps_http_fetcher *fetcher, const struct ps_request *request,
			   uint64_t offset)
{
	uint64_t end = request->offset + request->needed;
	const struct ps_http_fetch *fetch;

	if (!request->file->distant)
		return end;
	TAILQ_FOREACH(fetch, &fetcher->buffered, link)
		if (&fetch->range.file->base == request->file && fetch->range.offset > offset)
			end = ps_min(end, fetch->range.offset);
	return ps_min(end, offset + ps_max(ps_divide_up(request->needed, FETCHES_SIDE_BY_SIDE),
					   SMALLEST_FETCH));
}

/* Sees to the bytes of a request from an offset on, and returns how far that goes. */
static uint64_t cover_range(struct ps_http_fetcher *fetcher, struct ps_request *request,
			    uint64_t offset)
{
	struct ps_http_file *file = ps_http(request->file);
	struct ps_http_fetch *fetch = find_buffered(fetcher, file, offset);
	uint64_t end = request->offset + request->needed;

	if (!fetch && file->cache.directory) {
		end = ps_min(end, block_end(file, offset));
		if (ps_url_cache_read(&file->cache, request->data + (offset - request->offset),
				      offset, end))
			return end;
		fetch = ps_http_fetch_buffered(fetcher, file, ps_round_down(offset, PS_CACHE_BLOCK),
					       block_end(file, offset), false);
	} else if (!fetch) {
		end = direct_end(fetcher, request, offset);
		fetch = ps_http_fetch_direct(fetcher, request, offset, end);
	}
	if (!fetch) {
		ps_http_fail_request(request, ps_fail_memory());
		return end;
	}
	end = ps_min(end, fetch->range.end);
	ps_http_fetch_serve(fetch, request, offset, end);
	return end;
}

/* A fetch's last bytes may lie in a gap between two requests, so that neither reaches its end. */
static void drop_passed(struct ps_http_fetcher *fetcher, const struct ps_request *request)
{
	struct ps_http_fetch *fetch, *next;

	for (fetch = TAILQ_FIRST(&fetcher->buffered); fetch; fetch = next) {
		next = TAILQ_NEXT(fetch, link);
		if (&fetch->range.file->base != request->file || !fetch->expected_by ||
		    fetch->expected_by != request->unwanted || fetch->range.end > request->offset)
			continue;
		fetch->expected_by = NULL;
		if (!fetch->parts)
			ps_http_fetch_drop(fetch);
	}
}

static void read_ahead(struct ps_http_fetcher *fetcher, const struct ps_request *request)
{
	struct ps_http_file *file = ps_http(request->file);
	uint64_t offset = request->offset + request->needed;
	uint64_t last = offset + ps_min(request->ahead, file->base.bytes - offset);
	uint64_t window = fetcher->share.window;
	/* A short rest would take a round trip of its own. */
	uint64_t horizon = last - offset <= window + window / 3 ? last : offset + window;
	uint64_t step =
		ps_max(ps_min(window, last - offset) / FETCHES_SIDE_BY_SIDE, SMALLEST_FETCH);

	while (offset < horizon) {
		struct ps_http_fetch *fetch = find_buffered(fetcher, file, offset);
		uint64_t end = ps_min(offset + step, last);

		if (file->cache.directory) {
			offset = ps_round_down(offset, PS_CACHE_BLOCK);
			end = block_end(file, offset);
		}
		if (!fetch && !(file->cache.directory && ps_url_cache_has(&file->cache, offset))) {
			fetch = ps_http_fetch_buffered(fetcher, file, offset, end, true);
			if (!fetch)
				return;
			fetch->expected_by = request->unwanted;
		}
		offset = fetch ? fetch->range.end : end;
	}
}

static void fetch_request(struct ps_http_fetcher *fetcher, struct ps_request *request)
{
	const struct ps_http_file *file = ps_http(request->file);
	uint64_t offset = request->offset, end = offset + request->needed;

	if (offset < file->head_bytes) {
		offset = ps_min(end, file->head_bytes);
		memcpy(request->data, file->head + request->offset, offset - request->offset);
	}
	if (file->base.distant)
		drop_passed(fetcher, request);
	while (offset < end && !request->errnum)
		offset = cover_range(fetcher, request, offset);
	if (request->ahead && request->unwanted && !request->errnum)
		read_ahead(fetcher, request);
}

void ps_http_fetcher_add(struct ps_http_fetcher *fetcher, struct ps_request *request)
{
	const struct ps_http_file *file = ps_http(request->file);

	if (!fetcher->share.joined || request->ahead) {
		ps_share_update(&fetcher->share);
		ps_client_limit(fetcher->client, fetcher->share.connections);
	}
	request->parts = 1;
	if (ps_request_unwanted(request)) {
		request->errnum = ECANCELED;
	} else if (!request->write &&
		   !ps_range_within(request->offset, request->needed, file->base.bytes)) {
		request->errnum = ENODATA;
	} else if (file->spool || file->upload) {
		TAILQ_INSERT_TAIL(&fetcher->streamed, request, link);
		return;
	} else {
		fetch_request(fetcher, request);
	}
	ps_http_fetch_end_part(fetcher, request);
}

static bool move_streams(struct ps_http_fetcher *fetcher)
{
	struct ps_request *request, *next;
	bool moved = false;

	for (request = TAILQ_FIRST(&fetcher->streamed); request; request = next) {
		int state;

		next = TAILQ_NEXT(request, link);
		if (ps_request_unwanted(request)) {
			end_streamed(fetcher, request, ECANCELED);
			continue;
		}
		state = request->write ? ps_upload_write(request) : ps_http_spool_read(request);
		if (state < 0)
			ps_http_fail_request(request, state);
		if (state <= 0)
			end_streamed(fetcher, request, 0);
		moved |= state == PS_STREAM_MOVES;
		/* The others would each meet the same failure, after as many tries. */
		if (state < 0)
			return true;
	}
	return moved;
}

static void sweep_list(struct ps_http_fetch_list *list, const void **cancelled)
{
	struct ps_http_fetch *fetch, *next;

	for (fetch = TAILQ_FIRST(list); fetch; fetch = next) {
		const void *flag;

		next = TAILQ_NEXT(fetch, link);
		flag = ps_http_fetch_sweep(fetch);
		*cancelled = flag ? flag : *cancelled;
	}
}

static void sweep_fetches(struct ps_http_fetcher *fetcher)
{
	const void *cancelled = NULL;

	sweep_list(&fetcher->direct, &cancelled);
	sweep_list(&fetcher->buffered, &cancelled);
	drop_unclaimed(fetcher, cancelled, false);
	ps_share_update(&fetcher->share);
	ps_client_limit(fetcher->client, fetcher->share.connections);
	fetcher->next_sweep = ps_now() + SWEEP_INTERVAL;
}

/* Each started fetch has a buffer, and may have a descriptor for its claim. */
static void start_buffered(struct ps_http_fetcher *fetcher)
{
	uint64_t most =
		ps_clamp(fetcher->share.window / PS_CACHE_BLOCK, 2, fetcher->share.connections);
	uint64_t looks = 2 * most;
	struct ps_http_fetch *fetch, *next;

	for (fetch = TAILQ_FIRST(&fetcher->buffered);
	     fetch && looks && fetcher->unstarted && fetcher->started < most; fetch = next) {
		next = TAILQ_NEXT(fetch, link);
		if (fetch->state == PS_HTTP_FETCH_UNSTARTED) {
			looks--;
			ps_http_fetch_try_start(fetch);
		}
	}
}

bool ps_http_fetcher_run(struct ps_http_fetcher *fetcher)
{
	struct ps_exchange *over;
	bool busy;

	if (is_idle(fetcher))
		return false;
	if (ps_now() >= fetcher->next_sweep)
		sweep_fetches(fetcher);
	start_buffered(fetcher);
	busy = ps_client_run(fetcher->client);
	while ((over = ps_client_reap(fetcher->client))) {
		ps_http_fetch_arrive((struct ps_http_fetch *)over, ps_error_raise(&over->error));
		busy = true;
	}
	return move_streams(fetcher) || busy;
}

struct pollfd ps_http_fetcher_watch(const struct ps_http_fetcher *fetcher, uint64_t *deadline)
{
	if (fetcher->unstarted || !TAILQ_EMPTY(&fetcher->streamed))
		*deadline = ps_min(*deadline, ps_now() + PEER_INTERVAL);
	if (!is_idle(fetcher))
		*deadline = ps_min(*deadline, fetcher->next_sweep);
	return ps_client_watch(fetcher->client, deadline);
}
