/* SPDX-License-Identifier: MIT */
#include "source/http/range.h"

#include <string.h>

#define BLAME_SERVER "; the server or a proxy is faulty"

static struct ps_range *range_of(struct ps_exchange *exchange)
{
	return (struct ps_range *)exchange;
}

int ps_fail_overrun(const struct ps_http_file *file)
{
	return ps_fail(EPROTO, "a reply for %s is longer than it says" BLAME_SERVER,
		       file->base.name);
}

/* S3 sends an object as it is stored, whatever encoding its owner has declared. */
int ps_check_reply(const struct ps_http_file *file, const struct ps_reply *reply, uint64_t offset,
		   uint64_t end)
{
	const char *name = file->base.name;

	if (reply->encoded && ps_url_scheme(file->resource->path) != PS_SCHEME_S3)
		return ps_fail(
			EPROTO,
			"the server compresses %s although it was asked not to; turn that off",
			name);
	if (reply->status == 200 && reply->length == PS_UNKNOWN && !reply->chunked)
		return ps_fail(
			EPROTO,
			"the server does not say where %s ends, so a cut reply would pass for "
			"a whole one; have it send Content-Length",
			name);
	if (reply->status == 200)
		return 0;
	if (reply->start != offset || reply->end > end)
		return ps_fail(EPROTO,
			       "the server was asked for the range from %" PRIu64 " to %" PRIu64
			       " of %s, and sent another" BLAME_SERVER,
			       offset, end, name);
	if (reply->length != PS_UNKNOWN && reply->length != reply->end - reply->start)
		return ps_fail(EPROTO,
			       "a reply for %s has %" PRIu64
			       " bytes for a range of %" PRIu64 BLAME_SERVER,
			       name, reply->length, reply->end - reply->start);
	return 0;
}

/* A file that has gone is a changed one. Only an open says that a file is absent. */
int ps_check_version_and_reply(const struct ps_http_file *file, const struct ps_reply *reply,
			       uint64_t offset, uint64_t end)
{
	unsigned int status = reply->status;
	uint64_t bytes = status == 200 ? ps_whole_length(reply) : reply->total;
	int err;

	if (status == 404 || status == 410 || status == 412 || status == 416)
		return ps_http_fail_changed(file);
	if (status != 200 && status != 206)
		return PS_DECLINE;
	err = ps_check_reply(file, reply, offset, end);
	if (bytes == PS_UNKNOWN)
		bytes = file->base.bytes;
	if (!err && ps_http_version(file, reply, bytes) != file->base.version)
		return ps_http_fail_changed(file);
	return err;
}

static void ask_for_rest(struct ps_exchange *exchange)
{
	const struct ps_range *range = range_of(exchange);

	ps_exchange_add_header(exchange, "Range: bytes=%" PRIu64 "-%" PRIu64, range->reached,
			       range->end - 1);
	if (range->file->condition)
		ps_exchange_add_header(exchange, "%s", range->file->condition);
}

static int begin_range(struct ps_exchange *exchange)
{
	struct ps_range *range = range_of(exchange);
	int verdict = ps_check_version_and_reply(range->file, &exchange->reply, range->reached,
						 range->end);

	if (!verdict)
		ps_http_keep_location(range->file, exchange);
	range->position = exchange->reply.status == 200 ? 0 : range->reached;
	return verdict;
}

/* A cache that sends ranges as a rule may still answer with the whole file. */
static int take_bytes(struct ps_exchange *exchange, const char *data, size_t bytes)
{
	struct ps_range *range = range_of(exchange);
	uint64_t first = range->position, last;

	range->position += bytes;
	if (exchange->reply.status == 206 && range->position > exchange->reply.end)
		return ps_fail_overrun(range->file);
	last = ps_min(range->position, range->end);
	if (last > range->reached) {
		memcpy(range->data + (range->reached - range->offset),
		       data + (range->reached - first), last - range->reached);
		range->reached = last;
		exchange->progressed = true;
	}
	return range->position > range->end ? PS_ENOUGH : 0;
}

static int end_range(struct ps_exchange *exchange, bool whole)
{
	const struct ps_range *range = range_of(exchange);

	if (range->reached == range->end)
		return 0;
	return whole && range->position == exchange->reply.end ? PS_NEXT : PS_AGAIN;
}

static const struct ps_exchange_ops range_ops = { ask_for_rest, begin_range, take_bytes,
						  end_range };

void ps_range_init(struct ps_range *range, struct ps_http_file *file, uint64_t offset, uint64_t end)
{
	*range = (struct ps_range){
		.exchange = { .resource = file->resource,
			      .ops = &range_ops,
			      .expected_bytes = end - offset + PS_KIB,
			      .known_server = true },
		.file = file,
		.offset = offset,
		.end = end,
		.reached = offset,
	};
	ps_http_reuse_location(file, &range->exchange);
}
