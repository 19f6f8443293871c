/* SPDX-License-Identifier: MIT */
#include "source/http/s3/upload.h"

#include "base/arena.h"
#include "base/interrupt.h"
#include "source/http/s3/xml.h"
#include "source/http/wire/client.h"

#include <stdlib.h>
#include <string.h>

/*
 * An upload has at most 10,000 parts, and its size is not known ahead. So the later parts double,
 * which reaches 4 TiB. Some stores take only equal parts, and with those it ends at 47 GiB.
 */
#define FIRST_PART (16 * PS_MIB)
#define EQUAL_PARTS 3000
#define PARTS_PER_DOUBLING 1000
#define MOST_PARTS 10000

/* Beyond this much in the whole process, each upload sends one part at a time. */
#define MOST_BYTES_UNDER_WAY (256 * PS_MIB)

/* An abort follows a failure or Ctrl-C, and must not hold up either for long. */
#define ABORT_TIMEOUT PS_SECOND
#define ABORT_TRIES 2

struct part {
	struct ps_exchange exchange;
	unsigned int index;
	bool counted, started;
	char *data, *query;
	uint64_t bytes;
	TAILQ_ENTRY(part) link;
};

/* The saves to a file take turns, and its commit follows them, so nothing here needs a lock. */
struct ps_upload {
	struct ps_http_file *file;
	struct ps_client *client;
	struct ps_exchange creation; /* This asks for the id, once its resource is set. */
	char *id_query;		     /* This is "uploadId=...", from the creation until the end. */
	struct part *filling;
	TAILQ_HEAD(, part) full; /* These wait for the id, or are being sent. */
	char **tags;		 /* The server gives one for each part. */
	unsigned int part_count;
	struct ps_error error;
};

/* Adds to the bytes of the process's full parts, and returns those. */
static uint64_t count_under_way(int64_t change)
{
	static unsigned int generation;
	static uint64_t bytes;
	uint64_t now;

	if (ps_process_lock(&generation))
		bytes = 0;
	now = bytes += (uint64_t)change;
	ps_process_unlock();
	return now;
}

static uint64_t part_room(unsigned int index)
{
	return index < EQUAL_PARTS ? FIRST_PART
				   : FIRST_PART << ((index - EQUAL_PARTS) / PARTS_PER_DOUBLING + 1);
}

static struct ps_exchange new_exchange(const struct ps_upload *upload, const char *method,
				       const char *query)
{
	return (struct ps_exchange){ .resource = upload->file->resource,
				     .ops = &ps_collect_text,
				     .method = method,
				     .detail = query,
				     .known_server = upload->id_query };
}

static int fail_answer(const struct ps_upload *upload, const char *lacking)
{
	return ps_fail(EPROTO, "cannot write %s: the server's answer has no %s; check the endpoint",
		       upload->file->base.name, lacking);
}

static void free_part(struct ps_upload *upload, struct part *part)
{
	if (!part)
		return;
	if (part->counted)
		count_under_way(-(int64_t)part->bytes);
	ps_client_cancel(upload->client, &part->exchange);
	ps_exchange_clear(&part->exchange);
	free(part->data);
	free(part->query);
	free(part);
}

static int take_id(struct ps_upload *upload)
{
	struct ps_text query = { 0 };
	char id[2048];

	if (!ps_xml_text(ps_xml_of(&upload->creation.text), "UploadId", id, sizeof(id)))
		return fail_answer(upload, "UploadId");
	ps_text_print(&query, "uploadId=");
	ps_url_encode(&query, id, strlen(id), "");
	if (query.lost) {
		free(query.data);
		return ps_fail_memory();
	}
	upload->id_query = query.data;
	return 0;
}

static int take_tag(struct ps_upload *upload, struct part *part)
{
	const char *tag = part->exchange.reply.tag;

	if (!*tag || strpbrk(tag, "<&"))
		return fail_answer(upload, "valid ETag");
	upload->tags[part->index] = strdup(tag);
	if (!upload->tags[part->index])
		return ps_fail_memory();
	TAILQ_REMOVE(&upload->full, part, link);
	free_part(upload, part);
	return 0;
}

static int start_parts(struct ps_upload *upload)
{
	struct part *part;

	TAILQ_FOREACH(part, &upload->full, link) {
		char *query;

		if (part->started || !upload->id_query)
			continue;
		if (asprintf(&query, "partNumber=%u&%s", part->index + 1, upload->id_query) < 0)
			return ps_fail_memory();
		part->query = query;
		part->exchange = new_exchange(upload, "PUT", query);
		part->exchange.body = part->data;
		part->exchange.body_bytes = part->bytes;
		part->started = true;
		ps_client_start(upload->client, &part->exchange);
	}
	return 0;
}

/* Gives PS_STREAM_MOVES, PS_STREAM_WAITS, or an error, which is the upload's from then on. */
static int move_parts(struct ps_upload *upload)
{
	int err = upload->error.code ? ps_error_raise(&upload->error) : start_parts(upload);
	bool moved = !err && ps_client_run(upload->client);
	struct ps_exchange *over;

	while (!err && (over = ps_client_reap(upload->client))) {
		err = ps_error_raise(&over->error);
		if (!err)
			err = over == &upload->creation ? take_id(upload)
							: take_tag(upload, (struct part *)over);
		moved = true;
	}
	if (!err)
		return moved ? PS_STREAM_MOVES : PS_STREAM_WAITS;
	ps_error_save(&upload->error, err);
	return err;
}

static void seal_part(struct ps_upload *upload)
{
	struct part *part = upload->filling;

	if (!upload->creation.resource) {
		upload->creation = new_exchange(upload, "POST", "uploads=");
		ps_client_start(upload->client, &upload->creation);
	}
	TAILQ_INSERT_TAIL(&upload->full, part, link);
	part->counted = true;
	count_under_way((int64_t)part->bytes);
	upload->filling = NULL;
}

static int open_part(struct ps_upload *upload)
{
	char **tags = ps_grow(upload->tags, upload->part_count, sizeof(*tags));
	struct part *part;

	if (!tags)
		return ps_fail_memory();
	upload->tags = tags;
	if (upload->part_count == MOST_PARTS)
		return ps_fail(EFBIG, "%s would pass 4 TiB; split it", upload->file->base.name);
	part = calloc(1, sizeof(*part));
	if (part)
		part->data = malloc(part_room(upload->part_count));
	if (!part || !part->data) {
		free(part);
		return ps_fail_memory();
	}
	part->index = upload->part_count++;
	tags[part->index] = NULL;
	upload->filling = part;
	return 0;
}

/* A full part is sent only when a byte follows it, so that the last part is never empty. */
static int append_bytes(struct ps_upload *upload, struct ps_request *request)
{
	while (request->done < request->needed) {
		struct part *part = upload->filling;
		uint64_t room = part ? part_room(part->index) - part->bytes : 0;
		uint64_t bytes = ps_min(room, request->needed - request->done);
		int err;

		if (bytes) {
			memcpy(part->data + part->bytes, request->data + request->done, bytes);
			part->bytes += bytes;
			request->done += bytes;
			upload->file->base.bytes += bytes;
			continue;
		}
		if (part)
			seal_part(upload);
		if (!TAILQ_EMPTY(&upload->full) && count_under_way(0) >= MOST_BYTES_UNDER_WAY)
			break;
		err = open_part(upload);
		if (err)
			return err;
	}
	return 0;
}

int ps_upload_write(struct ps_request *request)
{
	struct ps_upload *upload = ps_http(request->file)->upload;
	int state;

	if (request->offset + request->done != request->file->bytes)
		return ps_fail(ESPIPE,
			       "%s can only be written in order, and has reached offset %" PRIu64
			       ", not %" PRIu64,
			       request->file->name, (uint64_t)request->file->bytes,
			       request->offset);
	state = append_bytes(upload, request);
	if (!state)
		state = move_parts(upload);
	return state < 0 || request->done < request->needed ? state : 0;
}

static int await_parts(struct ps_upload *upload)
{
	for (;;) {
		int state = move_parts(upload);
		uint64_t deadline = state == PS_STREAM_MOVES ? 0 : PS_NEVER;
		struct pollfd fd = ps_client_watch(upload->client, &deadline);

		if (state < 0 || TAILQ_EMPTY(&upload->full))
			return state < 0 ? state : 0;
		state = ps_wait_for_server(fd, deadline, upload->file->base.name);
		if (state)
			return state;
	}
}

/* S3 sends its 200 before it has joined the parts, and reports a failure in the body. */
static int end_completion(struct ps_exchange *exchange, bool whole)
{
	int verdict = ps_collect_text.end(exchange, whole);

	if (verdict || strstr(exchange->text.data, "</CompleteMultipartUploadResult>"))
		return verdict;
	exchange->reply.status = 500;
	return PS_DECLINE;
}

static int complete_upload(struct ps_upload *upload)
{
	struct ps_exchange exchange = new_exchange(upload, "POST", upload->id_query);
	struct ps_exchange_ops ops = ps_collect_text;
	struct ps_text body = { 0 };
	int err;

	ps_text_print(&body, "<CompleteMultipartUpload>");
	for (unsigned int i = 0; i < upload->part_count; i++)
		ps_text_print(&body, "<Part><PartNumber>%u</PartNumber><ETag>%s</ETag></Part>",
			      i + 1, upload->tags[i]);
	ps_text_print(&body, "</CompleteMultipartUpload>");
	ops.end = end_completion;
	exchange.ops = &ops;
	exchange.body = body.data;
	exchange.body_bytes = body.bytes;
	err = body.lost ? ps_fail_memory() : ps_exchange_complete(&exchange);
	if (err == -ENOENT && exchange.tries)
		err = ps_fail(
			EIO,
			"the server's answer to the commit of %s was lost, so it holds either "
			"the old object or the new one; save it again",
			upload->file->base.name);
	ps_exchange_clear(&exchange);
	free(body.data);
	return err;
}

static int put_whole(struct ps_upload *upload)
{
	struct ps_exchange exchange = new_exchange(upload, "PUT", NULL);
	int err;

	if (upload->filling) {
		exchange.body = upload->filling->data;
		exchange.body_bytes = upload->filling->bytes;
	}
	err = ps_exchange_complete(&exchange);
	ps_exchange_clear(&exchange);
	return err;
}

static void drop_parts(struct ps_upload *upload)
{
	free_part(upload, upload->filling);
	upload->filling = NULL;
	for (struct part *part = TAILQ_FIRST(&upload->full), *next; part; part = next) {
		next = TAILQ_NEXT(part, link);
		free_part(upload, part);
	}
	TAILQ_INIT(&upload->full);
}

/* An upload whose creation is under way can be aborted only once its id has come. */
static void await_id(struct ps_upload *upload)
{
	uint64_t give_up = ps_now() + ABORT_TIMEOUT;

	while (upload->creation.list && move_parts(upload) > 0 && ps_now() < give_up) {
		uint64_t deadline = upload->creation.list ? give_up : 0;
		struct pollfd fd = ps_client_watch(upload->client, &deadline);

		ps_wait_for_server(fd, deadline, "");
	}
	ps_client_cancel(upload->client, &upload->creation);
}

/* The thread's last error stays that of the failure which has led here. */
static void abort_upload(struct ps_upload *upload)
{
	static const atomic_bool never;
	struct ps_resource *resource = upload->file->resource;
	const atomic_bool *followed = ps_interrupt_follow(&never);
	struct ps_error cause;

	ps_error_save(&cause, -EIO);
	drop_parts(upload);
	resource->timeout_ns = ps_min(resource->timeout_ns, ABORT_TIMEOUT);
	resource->tries = ABORT_TRIES;
	await_id(upload);
	if (upload->id_query) {
		struct ps_exchange exchange = new_exchange(upload, "DELETE", upload->id_query);

		ps_exchange_complete(&exchange);
		ps_exchange_clear(&exchange);
	}
	free(upload->id_query);
	upload->id_query = NULL;
	ps_error_raise(&cause);
	ps_interrupt_follow(followed);
}

static int commit_upload(struct pinstage_file *file)
{
	struct ps_upload *upload = ps_http(file)->upload;
	int err;

	if (!upload->creation.resource) {
		err = put_whole(upload);
	} else {
		if (upload->filling)
			seal_part(upload);
		err = await_parts(upload);
		if (!err)
			err = complete_upload(upload);
	}
	if (err)
		return err;
	free(upload->id_query);
	upload->id_query = NULL;
	drop_parts(upload);
	return 0;
}

static void abort_file(struct pinstage_file *file)
{
	abort_upload(ps_http(file)->upload);
}

static bool needs_order(const struct pinstage_file *file)
{
	(void)file;
	return true;
}

static int write_here(struct pinstage_file *file, const char *data, uint64_t offset,
		      uint64_t length)
{
	struct ps_request request = { .file = file,
				      .data = ps_mutable(data),
				      .offset = offset,
				      .length = length,
				      .needed = length,
				      .write = true };

	return ps_http_complete(&request, 1);
}

/* This runs under a queue's lock, so the abort is left to the commit or the release. */
static bool refuse_more(struct pinstage_file *file, bool idle)
{
	(void)file;
	(void)idle;
	return true;
}

/* Only direct writes reserve space, and a file that is written in order has none. */
const struct ps_output_ops ps_upload_ops = {
	.may_need_order = needs_order,
	.write = write_here,
	.commit = commit_upload,
	.discard = refuse_more,
	.abort = abort_file,
};

int ps_upload_new(struct ps_http_file *file)
{
	struct ps_upload *upload = calloc(1, sizeof(*upload));
	int err = upload ? ps_client_borrow(&upload->client) : ps_fail_memory();

	if (err) {
		free(upload);
		return err;
	}
	upload->file = file;
	TAILQ_INIT(&upload->full);
	file->upload = upload;
	err = ps_output_open(&file->base);
	if (!err)
		file->base.output->atomic = true;
	return err;
}

void ps_upload_free(struct ps_upload *upload)
{
	if (!upload)
		return;
	abort_upload(upload);
	ps_exchange_clear(&upload->creation);
	ps_client_return(upload->client);
	for (unsigned int i = 0; i < upload->part_count; i++)
		free(upload->tags[i]);
	free(upload->tags);
	free(upload);
}
