/* SPDX-License-Identifier: MIT */
#include "source/http/probe.h"

#include "base/thread.h"
#include "source/http/range.h"
#include "source/http/spool.h"

#include <stdlib.h>
#include <string.h>

/* With a server that answers sooner, a lane's two slots keep enough requests under way. */
#define DISTANT (3000 * PS_MICROSECOND)
#define DISTANT_GAP (256 * PS_KIB)

static struct ps_probe *probe_of(struct ps_exchange *exchange)
{
	return (struct ps_probe *)exchange;
}

static void ask_for_head(struct ps_exchange *exchange)
{
	ps_exchange_add_header(exchange, "Range: bytes=0-%" PRIu64, probe_of(exchange)->wanted - 1);
}

/* Only an empty file has no first byte. */
static int begin_head(struct ps_exchange *exchange)
{
	struct ps_probe *probe = probe_of(exchange);
	const struct ps_reply *reply = &exchange->reply;

	probe->file->head_bytes = 0;
	if (reply->status == 416 && (!reply->total || reply->total == PS_UNKNOWN)) {
		probe->bytes = 0;
		return 0;
	}
	if (reply->status != 200 && reply->status != 206)
		return PS_DECLINE;
	probe->bytes = reply->status == 200 ? ps_whole_length(reply) : reply->total;
	return ps_check_reply(probe->file, reply, 0, probe->wanted);
}

static int take_head(struct ps_exchange *exchange, const char *data, size_t bytes)
{
	struct ps_probe *probe = probe_of(exchange);
	struct ps_http_file *file = probe->file;
	bool ranged = exchange->reply.status == 206;
	uint64_t room = (ranged ? exchange->reply.end : probe->wanted) - file->head_bytes;

	if (exchange->reply.status == 416)
		return 0;
	if (bytes > room)
		return ranged ? ps_fail_overrun(file) : PS_ENOUGH;
	memcpy(file->head + file->head_bytes, data, bytes);
	file->head_bytes += bytes;
	return 0;
}

/* Whatever a cut reply has not brought is fetched with the rest of the file. */
static int end_head(struct ps_exchange *exchange, bool whole)
{
	struct ps_probe *probe = probe_of(exchange);

	if (whole && exchange->reply.status == 200)
		probe->bytes = probe->file->head_bytes;
	return 0;
}

static const struct ps_exchange_ops probe_ops = { ask_for_head, begin_head, take_head, end_head };

int ps_probe_init(struct ps_probe *probe, struct ps_http_file *file, uint64_t head_bytes)
{
	*probe = (struct ps_probe){
		.exchange = { .resource = file->resource, .ops = &probe_ops },
		.file = file,
		.wanted = head_bytes,
	};
	file->head = malloc(head_bytes);
	return file->head ? 0 : ps_fail_memory();
}

static const char *make_condition(struct ps_resource *resource, const struct ps_reply *reply)
{
	if (*reply->tag == '"')
		return ps_resource_keep(resource, "If-Match: %s", reply->tag);
	if (*reply->modified)
		return ps_resource_keep(resource, "If-Unmodified-Since: %s", reply->modified);
	return NULL;
}

static bool tells_versions_apart(const struct ps_reply *reply)
{
	return *reply->modified || (*reply->tag && strncmp(reply->tag, "W/", 2) != 0);
}

int ps_probe_apply(struct ps_probe *probe)
{
	const struct ps_reply *reply = &probe->exchange.reply;
	struct ps_http_file *file = probe->file;
	bool whole = probe->bytes == file->head_bytes, sized = probe->bytes != PS_UNKNOWN;
	int err = 0;

	ps_http_keep_location(file, &probe->exchange);
	file->condition = make_condition(file->resource, reply);
	file->base.version_may_repeat = !tells_versions_apart(reply);
	if (file->resource->lost)
		return ps_fail_memory();
	if (!whole && (reply->status == 200 || !sized || !tells_versions_apart(reply))) {
		/* All bytes must come from the one stream. */
		file->head_bytes = 0;
		err = ps_http_spool_new(file);
	} else if (probe->exchange.latency_ns >= DISTANT) {
		file->base.distant = true;
		file->base.cheap_gap = DISTANT_GAP;
	}
	if (!err && !sized)
		err = ps_http_spool_learn_size(file, &probe->bytes);
	return err ? err
		   : ps_http_file_pin(file, probe->bytes,
				      ps_http_version(file, reply, probe->bytes));
}

void ps_probe_describe(const struct ps_probe *probe, struct pinstage_url_info *info)
{
	const struct ps_exchange *exchange = &probe->exchange;
	const struct ps_http_file *file = probe->file;

	info->flags = (file->spool ? PINSTAGE_URL_STREAMED : 0) |
		      (file->base.distant ? PINSTAGE_URL_DISTANT : 0) |
		      (exchange->authorized ? PINSTAGE_URL_AUTHORIZED : 0) |
		      (file->cache.directory ? PINSTAGE_URL_CACHED : 0);
	info->bytes = file->base.bytes;
	info->version = file->base.version;
	info->latency_ns = exchange->latency_ns;
	ps_url_strip_secrets(exchange->url);
	snprintf(info->server, sizeof(info->server), "%.*s",
		 (int)ps_url_origin_length(exchange->url), exchange->url);
}
