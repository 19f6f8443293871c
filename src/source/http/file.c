/* SPDX-License-Identifier: MIT */
/* This file has the table of the source for URLs, and its smaller operations. */
#include "source/http/file.h"

#include "source/channels.h"
#include "source/http/fetcher.h"
#include "source/http/s3/upload.h"
#include "source/http/scan.h"
#include "source/http/spool.h"
#include "source/http/wire/sha256.h"

#include <stdlib.h>
#include <string.h>

/* A request takes about as long as this many more bytes do, even from a server nearby. */
#define CHEAP_GAP (64 * PS_KIB)
#define BEST_REQUEST PS_MIB

struct http_channel {
	struct ps_channel base;
	struct ps_http_fetcher fetcher;
};

static void lock_files(void)
{
	static unsigned int generation;

	ps_process_lock(&generation);
}

int ps_http_file_new(struct ps_resource *resource, const struct pinstage_file_options *options,
		     struct ps_http_file **out)
{
	struct ps_http_file *file = calloc(1, sizeof(*file));
	const char *name = options->name && !ps_is_url(options->name)
				   ? ps_resource_keep(resource, "%s", options->name)
				   : resource->name;

	if (!file || resource->lost) {
		free(file);
		ps_resource_free(resource);
		return ps_fail_memory();
	}
	ps_file_init(&file->base, &ps_http_source, name, options->flags);
	file->base.regular = true;
	file->base.remote = true;
	file->base.cheap_gap = CHEAP_GAP;
	file->base.best_request = BEST_REQUEST;
	file->resource = resource;
	*out = file;
	return 0;
}

int ps_http_file_pin(struct ps_http_file *file, uint64_t bytes, uint64_t version)
{
	file->base.flags |= PINSTAGE_FILE_SAME_VERSION;
	file->base.readable = true;
	file->base.bytes = bytes;
	file->base.version = version;
	return file->spool ? 0 : ps_url_cache_open(&file->cache, file->resource, version, bytes);
}

uint64_t ps_http_version(const struct ps_http_file *file, const struct ps_reply *reply,
			 uint64_t bytes)
{
	const char *identity = file->resource->identity;
	char text[2 * PS_TAG_BYTES];
	struct ps_sha256 digest;
	uint64_t version;

	/* A weak tag may stay when the bytes change. */
	snprintf(text, sizeof(text), "%" PRIu64 " %s %s", bytes, reply->tag,
		 *reply->tag && strncmp(reply->tag, "W/", 2) != 0 ? "" : reply->modified);
	digest = ps_sha256_hmac(identity, strlen(identity), text);
	memcpy(&version, digest.bytes, sizeof(version));
	return version | 1;
}

void ps_http_keep_location(struct ps_http_file *file, const struct ps_exchange *exchange)
{
	if (exchange->old_location)
		return;
	lock_files();
	free(file->location);
	file->location = exchange->location ? strdup(exchange->location) : NULL;
	ps_process_unlock();
}

void ps_http_reuse_location(struct ps_http_file *file, struct ps_exchange *exchange)
{
	lock_files();
	exchange->location = file->location ? strdup(file->location) : NULL;
	ps_process_unlock();
	exchange->old_location = exchange->location;
}

void ps_http_fail_request(struct ps_request *request, int err)
{
	struct ps_http_file *file = ps_http(request->file);

	if (request->errnum)
		return;
	request->errnum = -err;
	lock_files();
	if (!file->failure)
		file->failure = malloc(sizeof(*file->failure));
	if (file->failure)
		ps_error_save(file->failure, err);
	ps_process_unlock();
}

int ps_http_fail_changed(const struct ps_http_file *file)
{
	return ps_fail(
		ESTALE,
		"%s has changed on its server since it was opened; open it again when nothing "
		"is writing to it",
		file->base.name);
}

static int explain_failure(const struct ps_request *request)
{
	const struct ps_http_file *file = ps_http(request->file);
	int err = 0;

	lock_files();
	if (file->failure && file->failure->code == -request->errnum)
		err = ps_error_raise(file->failure);
	ps_process_unlock();
	return err;
}

static struct ps_http_fetcher *fetcher_of(const struct ps_channel *channel)
{
	return &((struct http_channel *)channel)->fetcher;
}

static int open_channel(struct ps_channel *channel)
{
	return ps_http_fetcher_open(fetcher_of(channel), &channel->all->finished);
}

static void close_channel(struct ps_channel *channel)
{
	ps_http_fetcher_close(fetcher_of(channel));
}

static void queue_requests(struct ps_channel *channel, struct ps_request *requests,
			   unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		ps_http_fetcher_add(fetcher_of(channel), &requests[i]);
}

static bool commit_requests(struct ps_channel *channel)
{
	return ps_http_fetcher_run(fetcher_of(channel));
}

static unsigned int watch_channel(const struct ps_channel *channel, struct pollfd *fds,
				  uint64_t *deadline)
{
	fds[0] = ps_http_fetcher_watch(fetcher_of(channel), deadline);
	return fds[0].fd >= 0;
}

/* A thread that moves on to another file may be taking turns between two transfers. */
static void forget_files(struct ps_channel *channel, const struct pinstage_file *kept)
{
	if (!kept)
		ps_http_fetcher_drop_ahead(fetcher_of(channel));
}

/* Takes the requests that are over off the list, up to the first that has failed. */
static int reap_requests(struct ps_request_list *finished, unsigned int *left)
{
	struct ps_request *request;
	int err = 0;

	for (; !err && (request = TAILQ_FIRST(finished)); --*left) {
		TAILQ_REMOVE(finished, request, link);
		err = ps_request_result(request);
	}
	return err;
}

int ps_http_complete(struct ps_request *requests, unsigned int count)
{
	struct ps_request_list finished = TAILQ_HEAD_INITIALIZER(finished);
	struct ps_http_fetcher fetcher = { 0 };
	int err = ps_http_fetcher_open(&fetcher, &finished);

	if (err)
		return err;
	for (unsigned int i = 0; i < count; i++)
		ps_http_fetcher_add(&fetcher, &requests[i]);
	while (!err && count) {
		uint64_t deadline = ps_http_fetcher_run(&fetcher) ? 0 : UINT64_MAX;
		struct pollfd fd = ps_http_fetcher_watch(&fetcher, &deadline);

		err = reap_requests(&finished, &count);
		if (!err && count)
			err = ps_wait_for_server(fd, deadline, requests->file->name);
	}
	ps_http_fetcher_close(&fetcher);
	return err;
}

static bool gather_ranges(struct pinstage_file *file, const struct ps_gathered *ranges,
			  unsigned int count, bool wait)
{
	struct ps_request *requests = wait ? calloc(count, sizeof(*requests)) : NULL;
	bool gathered;

	for (unsigned int i = 0; requests && i < count; i++)
		requests[i] = (struct ps_request){ .file = file,
						   .data = ranges[i].data,
						   .offset = ranges[i].offset,
						   .length = ranges[i].length,
						   .needed = ranges[i].length };
	gathered = requests && !ps_http_complete(requests, count);
	free(requests);
	return gathered;
}

static int get_size(struct pinstage_file *file, uint64_t *bytes)
{
	*bytes = file->bytes;
	return 0;
}

/* Loads begin once the headers have been read, so what was read ahead of those is of no more use.
 */
static int begin_load(struct pinstage_file *file, uint64_t submitted_at)
{
	(void)submitted_at;
	ps_scan_forget(ps_http(file));
	return 0;
}

static void inherit_file(struct pinstage_file *file)
{
	if (ps_http(file)->spool)
		ps_http_spool_inherit(ps_http(file)->spool);
}

static void close_file(struct pinstage_file *base)
{
	struct ps_http_file *file = ps_http(base);

	ps_upload_free(file->upload);
	ps_http_spool_free(file->spool);
	ps_scan_forget(file);
	ps_resource_free(file->resource);
	free(file->head);
	free(file->location);
	free(file->failure);
	free(file);
}

const struct ps_source ps_http_source = {
	.channel_bytes = sizeof(struct http_channel),
	.open_channel = open_channel,
	.close_channel = close_channel,
	.queue = queue_requests,
	.commit = commit_requests,
	.watch = watch_channel,
	.forget_files = forget_files,
	.explain = explain_failure,
	.read = ps_scan_read,
	.gather = gather_ranges,
	.size = get_size,
	.watch_version = begin_load,
	.inherit = inherit_file,
	.close = close_file,
	.output = &ps_upload_ops,
};
