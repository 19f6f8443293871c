/* SPDX-License-Identifier: MIT */
#include "source/http/spool.h"

#include "source/http/range.h"
#include "source/http/wire/client.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define COMPARED_AT_ONCE (16 * PS_KIB)

struct ps_http_spool {
	struct ps_exchange exchange;
	struct ps_http_file *file;
	_Atomic uint64_t arrived; /* So much can be read from the descriptor, without the lock. */
	int fd;
	bool borrowed; /* The descriptor is the parent's, which may still write to it. */

	pthread_mutex_t lock;	  /* Whoever moves the stream holds this, which guards the rest. */
	struct ps_client *client; /* This is NULL unless the stream is under way. */
	uint64_t position;	  /* The reply's next byte belongs here. */
};

static struct ps_http_spool *spool_of(struct ps_exchange *exchange)
{
	return (struct ps_http_spool *)exchange;
}

static int fail_scratch(const struct ps_http_spool *spool, int errnum)
{
	char meaning[128];

	return ps_fail(
		errnum == ENOENT || !errnum ? EIO : errnum,
		"%s can only be streamed, and its temporary copy has failed (%s); set TMPDIR "
		"to a folder with room for it",
		spool->file->base.name,
		strerror_r(errnum ? errnum : EIO, meaning, sizeof(meaning)));
}

static int read_scratch(const struct ps_http_spool *spool, char *data, uint64_t offset,
			uint64_t length)
{
	for (uint64_t done = 0; done < length;) {
		ssize_t got = pread(spool->fd, data + done, length - done, (off_t)(offset + done));

		if (got <= 0)
			return fail_scratch(spool, got ? errno : 0);
		done += (uint64_t)got;
	}
	return 0;
}

/* Returns the size that the file is known to have. */
static uint64_t expected_bytes(const struct ps_http_spool *spool)
{
	return spool->file->base.version ? spool->file->base.bytes : PS_UNKNOWN;
}

static int begin_stream(struct ps_exchange *exchange)
{
	struct ps_http_spool *spool = spool_of(exchange);

	spool->position = 0;
	if (spool->file->base.version)
		return ps_check_version_and_reply(spool->file, &exchange->reply, 0, 0);
	return exchange->reply.status == 200 ? ps_check_reply(spool->file, &exchange->reply, 0, 0)
					     : PS_DECLINE;
}

/* A stream that starts again must repeat what has come, which shows that it is the same version. */
static int compare_bytes(struct ps_http_spool *spool, const char *data, uint64_t bytes)
{
	char kept[COMPARED_AT_ONCE];
	int err = read_scratch(spool, kept, spool->position, bytes);

	if (!err && memcmp(kept, data, bytes) != 0)
		return ps_http_fail_changed(spool->file);
	return err;
}

static int take_stream(struct ps_exchange *exchange, const char *data, size_t bytes)
{
	struct ps_http_spool *spool = spool_of(exchange);

	if (bytes > expected_bytes(spool) - spool->position)
		return ps_http_fail_changed(spool->file);
	while (bytes) {
		ssize_t done = (ssize_t)ps_min(ps_min(bytes, COMPARED_AT_ONCE),
					       spool->arrived - spool->position);
		int err = done ? compare_bytes(spool, data, (uint64_t)done) : 0;

		if (err)
			return err;
		if (!done) {
			done = pwrite(spool->fd, data, bytes, (off_t)spool->position);
			if (done <= 0)
				return fail_scratch(spool, done ? errno : ENOSPC);
			spool->arrived += (uint64_t)done;
			exchange->progressed = true;
		}
		spool->position += (uint64_t)done;
		data += done;
		bytes -= (size_t)done;
	}
	return spool->position == expected_bytes(spool) ? PS_ENOUGH : 0;
}

static int end_stream(struct ps_exchange *exchange, bool whole)
{
	const struct ps_http_spool *spool = spool_of(exchange);

	if (!whole)
		return PS_AGAIN;
	if (spool->position < spool->arrived || expected_bytes(spool) != PS_UNKNOWN)
		return ps_http_fail_changed(spool->file);
	return 0;
}

static const struct ps_exchange_ops stream_ops = { NULL, begin_stream, take_stream, end_stream };

int ps_http_spool_new(struct ps_http_file *file)
{
	file->spool = malloc(sizeof(*file->spool));
	if (!file->spool)
		return ps_fail_memory();
	*file->spool = (struct ps_http_spool){ .file = file, .fd = -1 };
	pthread_mutex_init(&file->spool->lock, NULL);
	return 0;
}

/*
 * The client and the exchange are the parent's, and are left as they are. What has arrived stays,
 * so that the child's own stream is held against it.
 */
void ps_http_spool_inherit(struct ps_http_spool *spool)
{
	spool->client = NULL;
	spool->borrowed = spool->fd >= 0;
	pthread_mutex_init(&spool->lock, NULL);
}

static int open_scratch(const struct ps_http_spool *spool, int *fd)
{
	const char *directory = ps_setting("TMPDIR");
	char *path;

	if (asprintf(&path, "%s/pinstage-XXXXXX", directory ? directory : "/var/tmp") < 0)
		return ps_fail_memory();
	*fd = mkostemp(path, O_CLOEXEC);
	if (*fd >= 0)
		unlink(path);
	free(path);
	return *fd < 0 ? fail_scratch(spool, errno) : 0;
}

/* Other threads read without the lock, so the copy takes the descriptor's number. */
static int copy_scratch(struct ps_http_spool *spool)
{
	int fd, err = open_scratch(spool, &fd);

	if (err)
		return err;
	for (off_t at = 0; !err && (uint64_t)at < spool->arrived;) {
		ssize_t done = sendfile(fd, spool->fd, &at, spool->arrived - (uint64_t)at);

		if (done <= 0)
			err = fail_scratch(spool, done ? errno : 0);
	}
	if (!err && dup3(fd, spool->fd, O_CLOEXEC) < 0)
		err = fail_scratch(spool, errno);
	close(fd);
	spool->borrowed = err;
	return err;
}

static int prepare_stream(struct ps_http_spool *spool)
{
	spool->exchange = (struct ps_exchange){ .resource = spool->file->resource,
						.ops = &stream_ops,
						.expected_bytes = PS_GIB,
						.known_server = true };
	if (spool->borrowed)
		return copy_scratch(spool);
	return spool->fd < 0 ? open_scratch(spool, &spool->fd) : 0;
}

static void close_stream(struct ps_http_spool *spool)
{
	ps_client_cancel(spool->client, &spool->exchange);
	ps_exchange_clear(&spool->exchange);
	ps_client_return(spool->client);
	spool->client = NULL;
}

void ps_http_spool_free(struct ps_http_spool *spool)
{
	if (!spool)
		return;
	if (spool->client)
		close_stream(spool);
	if (spool->fd >= 0)
		close(spool->fd);
	free(spool);
}

int ps_http_spool_learn_size(struct ps_http_file *file, uint64_t *bytes)
{
	int err = prepare_stream(file->spool);

	if (!err)
		err = ps_exchange_complete(&file->spool->exchange);
	/* This reply was not held against the first, so nothing may be remembered by the version.
	 */
	file->base.version_may_repeat = true;
	ps_exchange_clear(&file->spool->exchange);
	*bytes = file->spool->arrived;
	return err;
}

static int move_stream(struct ps_http_spool *spool)
{
	int err = 0;
	bool ready;

	if (!spool->client) {
		err = prepare_stream(spool);
		if (!err)
			err = ps_client_borrow(&spool->client);
		if (err)
			return err;
		ps_client_start(spool->client, &spool->exchange);
	}
	ready = ps_client_run(spool->client);
	if (!ps_client_reap(spool->client))
		return ready ? PS_STREAM_MOVES : PS_STREAM_WAITS;
	err = ps_error_raise(&spool->exchange.error);
	close_stream(spool);
	return err ? err : PS_STREAM_MOVES;
}

int ps_http_spool_read(const struct ps_request *request)
{
	struct ps_http_spool *spool = ps_http(request->file)->spool;
	uint64_t end = request->offset + request->needed;
	int state = PS_STREAM_MOVES;

	if (spool->arrived >= end)
		return read_scratch(spool, request->data, request->offset, request->needed);
	if (pthread_mutex_trylock(&spool->lock))
		return PS_STREAM_WAITS;
	if (spool->arrived < end)
		state = move_stream(spool);
	pthread_mutex_unlock(&spool->lock);
	return state;
}
