/* SPDX-License-Identifier: MIT */
#include "source/http/fetch.h"

#include "base/thread.h"

#include <stdlib.h>
#include <string.h>

struct ps_http_fetch_part {
	struct ps_http_fetch_part *next;
	struct ps_request *request;
	uint64_t offset, end;
};

void ps_http_fetch_end_part(struct ps_http_fetcher *fetcher, struct ps_request *request)
{
	if (--request->parts)
		return;
	if (!request->errnum)
		request->done = request->needed;
	TAILQ_INSERT_TAIL(fetcher->finished, request, link);
}

static struct ps_http_fetch_list *list_of(const struct ps_http_fetch *fetch)
{
	return fetch->buffered ? &fetch->fetcher->buffered : &fetch->fetcher->direct;
}

/* A fetch holds its file, since one that reads ahead may outlive the transfer. */
static struct ps_http_fetch *new_fetch(struct ps_http_fetcher *fetcher, struct ps_http_file *file,
				       uint64_t offset, uint64_t end, bool buffered)
{
	struct ps_http_fetch *fetch = calloc(1, sizeof(*fetch));

	if (!fetch)
		return NULL;
	ps_range_init(&fetch->range, file, offset, end);
	ps_object_hold(&file->base.object);
	fetch->fetcher = fetcher;
	fetch->buffered = buffered;
	fetch->claim = -1;
	fetcher->unstarted += buffered;
	TAILQ_INSERT_TAIL(list_of(fetch), fetch, link);
	return fetch;
}

static void set_state(struct ps_http_fetch *fetch, enum ps_http_fetch_state state)
{
	if (fetch->buffered) {
		fetch->fetcher->unstarted -= fetch->state == PS_HTTP_FETCH_UNSTARTED;
		fetch->fetcher->started +=
			(state == PS_HTTP_FETCH_STARTED) - (fetch->state == PS_HTTP_FETCH_STARTED);
	}
	fetch->state = state;
}

static void start_exchange(struct ps_http_fetch *fetch)
{
	set_state(fetch, PS_HTTP_FETCH_STARTED);
	ps_client_start(fetch->fetcher->client, &fetch->range.exchange);
}

struct ps_http_fetch *ps_http_fetch_direct(struct ps_http_fetcher *fetcher,
					   const struct ps_request *request, uint64_t offset,
					   uint64_t end)
{
	struct ps_http_fetch *fetch =
		new_fetch(fetcher, ps_http(request->file), offset, end, false);

	if (fetch) {
		fetch->range.data = request->data + (offset - request->offset);
		start_exchange(fetch);
	}
	return fetch;
}

static bool take_buffer(struct ps_http_fetch *fetch, bool needed)
{
	struct ps_http_fetcher *fetcher = fetch->fetcher;
	uint64_t bytes = fetch->range.end - fetch->range.offset;
	bool spare_fits = fetcher->spare && fetcher->spare_bytes >= bytes;

	if (spare_fits)
		bytes = fetcher->spare_bytes;
	if (!ps_share_take_memory(&fetcher->share, bytes, needed))
		return false;
	fetch->room = bytes;
	fetch->range.data = spare_fits ? fetcher->spare : malloc(bytes);
	if (spare_fits)
		fetcher->spare = NULL;
	return fetch->range.data;
}

static void return_buffer(struct ps_http_fetch *fetch)
{
	struct ps_http_fetcher *fetcher = fetch->fetcher;

	if (!fetch->room)
		return;
	ps_share_return_memory(fetch->room);
	free(fetcher->spare);
	fetcher->spare = fetch->range.data;
	fetcher->spare_bytes = fetch->room;
}

struct ps_http_fetch *ps_http_fetch_buffered(struct ps_http_fetcher *fetcher,
					     struct ps_http_file *file, uint64_t offset,
					     uint64_t end, bool ahead)
{
	struct ps_http_fetch *fetch = new_fetch(fetcher, file, offset, end, true);

	if (!fetch || !ahead || take_buffer(fetch, false))
		return fetch;
	ps_http_fetch_drop(fetch);
	return NULL;
}

static void settle_claim(struct ps_http_fetch *fetch, const char *data)
{
	if (fetch->claim >= 0)
		ps_url_cache_settle(&fetch->range.file->cache, fetch->claim, fetch->range.offset,
				    data);
	fetch->claim = -1;
}

/* A peer that has been stopped keeps its claim, so the wait for one is limited. */
void ps_http_fetch_try_start(struct ps_http_fetch *fetch)
{
	const struct ps_range *range = &fetch->range;
	const struct ps_url_cache *cache = &range->file->cache;

	fetch->claim = cache->directory ? ps_url_cache_claim(cache, range->offset) : -ENOENT;
	if (fetch->claim == -EAGAIN) {
		if (!fetch->since)
			fetch->since = ps_now();
		if (ps_now() - fetch->since < range->file->resource->timeout_ns)
			return;
	}
	if (!fetch->room && !take_buffer(fetch, true)) {
		ps_http_fetch_arrive(fetch, ps_fail_memory());
	} else if (cache->directory &&
		   ps_url_cache_read(cache, range->data, range->offset, range->end)) {
		settle_claim(fetch, NULL);
		ps_http_fetch_arrive(fetch, 0);
	} else {
		start_exchange(fetch);
	}
}

static void end_part(struct ps_http_fetch *fetch, struct ps_http_fetch_part **link)
{
	struct ps_http_fetch_part *part = *link;

	*link = part->next;
	ps_http_fetch_end_part(fetch->fetcher, part->request);
	free(part);
}

static void cancel_part(struct ps_http_fetch *fetch, struct ps_http_fetch_part **link)
{
	if (!(*link)->request->errnum)
		(*link)->request->errnum = ECANCELED;
	end_part(fetch, link);
}

void ps_http_fetch_drop(struct ps_http_fetch *fetch)
{
	ps_client_cancel(fetch->fetcher->client, &fetch->range.exchange);
	while (fetch->parts)
		cancel_part(fetch, &fetch->parts);
	set_state(fetch, PS_HTTP_FETCH_ARRIVED);
	settle_claim(fetch, NULL);
	return_buffer(fetch);
	TAILQ_REMOVE(list_of(fetch), fetch, link);
	ps_exchange_clear(&fetch->range.exchange);
	pinstage_file_release(&fetch->range.file->base);
	free(fetch);
}

/* A failure ahead of the requests is dropped. The request that gets there fetches again. */
static void deliver_parts(struct ps_http_fetch *fetch, int err)
{
	while (fetch->parts) {
		const struct ps_http_fetch_part *part = fetch->parts;

		if (err)
			ps_http_fail_request(part->request, err);
		else if (fetch->buffered)
			memcpy(part->request->data + (part->offset - part->request->offset),
			       fetch->range.data + (part->offset - fetch->range.offset),
			       part->end - part->offset);
		end_part(fetch, &fetch->parts);
	}
	if (err || !fetch->expected_by)
		ps_http_fetch_drop(fetch);
}

void ps_http_fetch_arrive(struct ps_http_fetch *fetch, int err)
{
	set_state(fetch, PS_HTTP_FETCH_ARRIVED);
	fetch->since = ps_now();
	settle_claim(fetch, err ? NULL : fetch->range.data);
	deliver_parts(fetch, err);
}

void ps_http_fetch_serve(struct ps_http_fetch *fetch, struct ps_request *request, uint64_t offset,
			 uint64_t end)
{
	struct ps_http_fetch_part *part = malloc(sizeof(*part));

	if (!part) {
		ps_http_fail_request(request, ps_fail_memory());
		if (!fetch->parts)
			ps_http_fetch_drop(fetch);
		return;
	}
	*part = (struct ps_http_fetch_part){ fetch->parts, request, offset, end };
	fetch->parts = part;
	request->parts++;
	fetch->expected_by = end < fetch->range.end && request->ahead ? request->unwanted : NULL;
	if (fetch->state == PS_HTTP_FETCH_ARRIVED)
		deliver_parts(fetch, 0);
}

/* A request that has failed in one part does not wait for its others. */
const void *ps_http_fetch_sweep(struct ps_http_fetch *fetch)
{
	const void *flag = NULL;
	bool cancelled = false;

	for (struct ps_http_fetch_part **link = &fetch->parts; *link;) {
		const struct ps_request *request = (*link)->request;

		if (!request->errnum && !ps_request_unwanted(request)) {
			link = &(*link)->next;
			continue;
		}
		flag = request->unwanted;
		cancelled = true;
		cancel_part(fetch, link);
	}
	if (cancelled && !fetch->parts)
		ps_http_fetch_drop(fetch);
	return flag;
}
