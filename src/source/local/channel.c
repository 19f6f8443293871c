/* SPDX-License-Identifier: MIT */
#include "source/local/channel.h"

#include "base/thread.h"
#include "source/local/ring.h"
#include "source/local/sequential.h"

#include <string.h>
#include <unistd.h>

/* A call that blocks has no cause to give EAGAIN, but a FUSE server can, and for ever. */
#define MAX_RETRIES 100

/* As many as a ring has requests. */
#define MAX_HOLDS 64

void ps_engine_init(struct ps_engine *engine)
{
	engine->ring = NULL;
	TAILQ_INIT(&engine->queued);
	TAILQ_INIT(&engine->stalled);
	TAILQ_INIT(&engine->finished);
}

void ps_engine_destroy(struct ps_engine *engine)
{
	ps_ring_close(engine->ring);
}

void ps_engine_queue(struct ps_engine *engine, struct ps_request *request)
{
	struct ps_request_list *list =
		ps_file_sequential(request->file) ? &engine->stalled : &engine->queued;

	request->done = 0;
	request->errnum = 0;
	request->retries = 0;
	request->alignment = request->direct ? request->file->alignment : 0;
	request->direct = request->alignment;
	TAILQ_INSERT_TAIL(list, request, link);
}

/* Takes the result of one system call. True if the request is over. */
static bool account(struct ps_request *request, int64_t result)
{
	if (result > 0) {
		request->done += (uint64_t)result;
		request->retries = 0;
		return request->done >= request->needed;
	}
	if (result == -EINTR || (result == -EAGAIN && ++request->retries <= MAX_RETRIES))
		return false;
	if (request->direct && (result == -EINVAL || result == -EOPNOTSUPP)) {
		/* After a short read it may be only the rest that is out of line. */
		if (!request->done)
			request->file->alignment = 0;
		request->direct = false;
		return false;
	}
	ps_request_fail(request, (int)-result);
	return true;
}

static void advance(struct ps_engine *engine, struct ps_request *request, int64_t result)
{
	struct ps_request_list *list =
		account(request, result) ? &engine->finished : &engine->queued;

	TAILQ_INSERT_TAIL(list, request, link);
}

static int64_t perform(const struct ps_request *request)
{
	struct ps_step step = ps_request_step(request);
	ssize_t result = (ssize_t)step.length;

	if (request->from_mapping)
		memcpy(step.data, request->file->mapping + step.offset, step.length);
	else if (request->write)
		result = pwrite(step.descriptor->fd, step.data, step.length, (off_t)step.offset);
	else
		result = pread(step.descriptor->fd, step.data, step.length, (off_t)step.offset);
	return result < 0 ? -errno : result;
}

/* Where io_uring cannot try a read first, it hands even a cached one to another thread. */
static bool suits_ring(const struct ps_engine *engine, const struct ps_request *request)
{
	return engine->ring && !request->from_mapping &&
	       (request->direct || !request->file->lacks_nowait);
}

/*
 * The cached descriptors that a commit has used so far. A ring takes its own reference to a file
 * when a request is submitted, so none is held beyond the commit.
 */
struct holds {
	unsigned int count;
	struct ps_descriptor *all[MAX_HOLDS];
	const struct ps_descriptor *by_id[MAX_HOLDS]; /* finds most of them again */
};

static void submit_and_release(struct ps_engine *engine, struct holds *holds)
{
	if (engine->ring)
		ps_ring_submit(engine->ring);
	while (holds->count) {
		struct ps_descriptor *descriptor = holds->all[--holds->count];

		holds->by_id[descriptor->id % MAX_HOLDS] = NULL;
		ps_descriptor_release(descriptor);
	}
}

static int hold_descriptor(struct ps_engine *engine, struct holds *holds,
			   const struct ps_request *request)
{
	struct ps_descriptor *descriptor = ps_request_step(request).descriptor;
	int err = -EBUSY;

	if (request->from_mapping || !descriptor->cached ||
	    holds->by_id[descriptor->id % MAX_HOLDS] == descriptor)
		return 0;
	if (holds->count < MAX_HOLDS)
		err = ps_file_hold(request->file, descriptor, false);
	if (err == -EBUSY) {
		submit_and_release(engine, holds);
		err = ps_file_hold(request->file, descriptor, true);
	}
	if (err)
		return err;
	holds->all[holds->count++] = descriptor;
	holds->by_id[descriptor->id % MAX_HOLDS] = descriptor;
	return 0;
}

/* What a system call would have given. Its ENODATA is a bad sector, and 0 is the end of the file.
 */
static int64_t result_of_refusal(int err)
{
	return err == -ENODATA ? 0 : err;
}

static void start_queued(struct ps_engine *engine)
{
	struct holds holds = { 0 };
	struct ps_request *request;

	while ((request = TAILQ_FIRST(&engine->queued))) {
		bool ring = suits_ring(engine, request);
		int err = -ECANCELED;

		if (ring && ps_ring_full(engine->ring))
			break;
		TAILQ_REMOVE(&engine->queued, request, link);
		if (!(request->unwanted && *request->unwanted))
			err = hold_descriptor(engine, &holds, request);
		if (err)
			advance(engine, request, result_of_refusal(err));
		else if (ring)
			ps_ring_prepare(engine->ring, request);
		else
			advance(engine, request, perform(request));
	}
	submit_and_release(engine, &holds);
}

static int64_t hold_and_perform(const struct ps_request *request)
{
	struct ps_descriptor *descriptor = ps_request_step(request).descriptor;
	int64_t result = ps_file_hold(request->file, descriptor, true);

	if (result)
		return result_of_refusal((int)result);
	result = perform(request);
	ps_descriptor_release(descriptor);
	return result;
}

/* A ring gives up what it cannot start: it may have no more threads, or the disk's queue no room.
 */
static bool given_up(int64_t result)
{
	return result == -ECANCELED || result == -EAGAIN;
}

static void finish_stalled(struct ps_engine *engine, struct ps_request *request)
{
	TAILQ_REMOVE(&engine->stalled, request, link);
	TAILQ_INSERT_TAIL(&engine->finished, request, link);
}

void ps_engine_commit(struct ps_engine *engine)
{
	struct ps_request *request, *next;
	int64_t result;

	start_queued(engine);
	while (engine->ring && (request = ps_ring_complete(engine->ring, &result)))
		advance(engine, request, given_up(result) ? hold_and_perform(request) : result);
	for (request = TAILQ_FIRST(&engine->stalled); request; request = next) {
		next = TAILQ_NEXT(request, link);
		if (ps_sequential_step(request))
			finish_stalled(engine, request);
	}
}

struct ps_request *ps_engine_reap(struct ps_engine *engine)
{
	struct ps_request *request = TAILQ_FIRST(&engine->finished);

	if (request)
		TAILQ_REMOVE(&engine->finished, request, link);
	return request;
}

void ps_engine_cancel(struct ps_engine *engine, const struct ps_request *request)
{
	struct ps_request *stalled;

	TAILQ_FOREACH(stalled, &engine->stalled, link) {
		if (stalled == request) {
			stalled->errnum = ECANCELED;
			finish_stalled(engine, stalled);
			return;
		}
	}
}

bool ps_engine_ready(const struct ps_engine *engine)
{
	if (!TAILQ_EMPTY(&engine->finished))
		return true;
	return !TAILQ_EMPTY(&engine->queued) && !(engine->ring && ps_ring_full(engine->ring));
}

unsigned int ps_engine_watch(const struct ps_engine *engine, struct pollfd *fds)
{
	const struct ps_request *request;
	unsigned int count = 0;

	if (engine->ring)
		fds[count++] = (struct pollfd){ .fd = ps_ring_fd(engine->ring), .events = POLLIN };
	TAILQ_FOREACH(request, &engine->stalled, link)
		fds[count++] = ps_sequential_pollfd(request);
	return count;
}

int ps_request_result(const struct ps_request *request)
{
	struct pinstage_file *file = request->file;
	uint64_t reached = request->offset + request->done;
	uint64_t end = request->offset + request->needed;
	int err;

	if (!request->errnum)
		return 0;
	if (!request->write && (request->errnum == ENODATA || request->errnum == ESTALE)) {
		/* The file may have been cut only to be written anew. */
		err = ps_file_check_version(file, PS_NEVER, UINT64_MAX, 0);
		if (err || request->errnum == ESTALE)
			return err ? err : ps_file_fail_replaced(file);
	}
	if (request->errnum == ENOSPC && file->block_device && !ps_file_sequential(file) &&
	    reached >= file->bytes)
		return ps_fail(ENOSPC,
			       "%s has %" PRIu64 " bytes, so a save up to %" PRIu64
			       " passes its end; lower the offset or the length",
			       file->name, (uint64_t)file->bytes, end);
	if (request->errnum != ENODATA)
		return ps_fail_errno(request->errnum, "cannot %s %s at offset %" PRIu64,
				     request->write ? "write" : "read", file->name, reached);
	if (!ps_file_sequential(file))
		return ps_file_fail_shrank(file, reached, end);
	return ps_fail(ENODATA,
		       "%s ended after %" PRIu64 " bytes, before the range did; check what feeds "
		       "it, or lower the offset or the length",
		       file->name, (uint64_t)file->position);
}

int ps_file_read(struct pinstage_file *file, char *data, uint64_t offset, uint64_t length)
{
	struct ps_request request = {
		.file = file, .offset = offset, .length = length, .needed = length
	};

	request.data = data;
	for (bool over = !length; !over;)
		over = account(&request, hold_and_perform(&request));
	return ps_request_result(&request);
}
