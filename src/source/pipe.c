/* SPDX-License-Identifier: MIT */
/*
 * This source serves pipes, and other descriptors that are used in order. They are opened and
 * committed as local files are, but read and written without blocking and without a change to a
 * descriptor's flags.
 */
#include "os/limits.h"
#include "source/channels.h"
#include "source/local/file.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/uio.h>

/* A step gives way after so many calls, or skipping far into /dev/zero could not be cancelled. */
#define CALLS_PER_STEP 64

struct pipe_channel {
	struct ps_channel base;
	struct ps_request_list waiting; /* These requests wait for their files to be ready. */
};

static struct pollfd watch_file(const struct pinstage_file *file, bool write)
{
	return (struct pollfd){ .fd = ps_local(file)->buffered.fd,
				.events = write ? POLLOUT : POLLIN };
}

/*
 * Being polled ready does not keep a call from blocking. Where a caller's descriptor cannot be
 * asked not to, the best left is to write no more than a pipe is then sure to take.
 */
static ssize_t move_some(const struct ps_local_file *file, bool write, struct iovec memory)
{
	ssize_t (*move)(int, const struct iovec *, int, off_t, int) = write ? pwritev2 : preadv2;
	ssize_t result;

	/* If the writer is in packet mode, a short read() discards the rest of a packet. */
	if (!write && file->read_end && memory.iov_len < ps_page_size()) {
		result = vmsplice(file->buffered.fd, &memory, 1, SPLICE_F_NONBLOCK);
		if (result >= 0 || (errno != EPERM && errno != ENOSYS))
			return result;
	}
	if (ps_local_can_stall(file) && !file->nonblocking) {
		result = move(file->buffered.fd, &memory, 1, -1, RWF_NOWAIT);
		if (result >= 0 || errno != EOPNOTSUPP)
			return result;
		if (write)
			memory.iov_len = ps_min(memory.iov_len, PIPE_BUF);
	}
	return move(file->buffered.fd, &memory, 1, -1, 0);
}

/* Bytes before the request's offset are read and dropped. */
static ssize_t move_next(const struct ps_request *request)
{
	struct iovec rest = { request->data + request->done, request->length - request->done };
	uint64_t position = request->file->position;
	char dropped[64 * PS_KIB];

	if (position < request->offset)
		rest = (struct iovec){ dropped,
				       ps_min(request->offset - position, sizeof(dropped)) };
	return move_some(ps_local(request->file), request->write, rest);
}

/* Moves what the file is ready for, and returns true if the request is over. */
static bool advance_request(struct ps_request *request)
{
	struct pollfd ready = watch_file(request->file, request->write);
	struct pinstage_file *file = request->file;

	for (int calls = 0; calls < CALLS_PER_STEP && poll(&ready, 1, 0) > 0; calls++) {
		ssize_t moved = move_next(request);

		if (moved < 0 && (errno == EAGAIN || errno == EINTR))
			return false;
		if (moved <= 0) {
			ps_request_fail(request, moved ? errno : 0);
			return true;
		}
		if (file->position >= request->offset)
			request->done += (uint64_t)moved;
		file->position += (uint64_t)moved;
		if (request->done == request->length)
			return true;
	}
	return false;
}

static struct ps_request_list *waiting_of(const struct ps_channel *channel)
{
	return &((struct pipe_channel *)channel)->waiting;
}

static int open_channel(struct ps_channel *channel)
{
	TAILQ_INIT(waiting_of(channel));
	return 0;
}

static void queue_requests(struct ps_channel *channel, struct ps_request *requests,
			   unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		TAILQ_INSERT_TAIL(waiting_of(channel), &requests[i], link);
}

static void finish_request(struct ps_channel *channel, struct ps_request *request)
{
	TAILQ_REMOVE(waiting_of(channel), request, link);
	ps_channel_finish(channel, request);
}

static bool commit_requests(struct ps_channel *channel)
{
	struct ps_request *request, *next;

	for (request = TAILQ_FIRST(waiting_of(channel)); request; request = next) {
		next = TAILQ_NEXT(request, link);
		if (advance_request(request))
			finish_request(channel, request);
	}
	return false;
}

/* A lane has fewer slots than a channel may have descriptors, and a request for each. */
static unsigned int watch_requests(const struct ps_channel *channel, struct pollfd *fds,
				   uint64_t *deadline) /* NOLINT(readability-non-const-parameter) */
{
	const struct ps_request *request;
	unsigned int count = 0;

	(void)deadline;
	TAILQ_FOREACH(request, waiting_of(channel), link)
		fds[count++] = watch_file(request->file, request->write);
	return count;
}

static void cancel_request(struct ps_channel *channel, const struct ps_request *request)
{
	struct ps_request *waiting;

	TAILQ_FOREACH(waiting, waiting_of(channel), link) {
		if (waiting == request) {
			waiting->errnum = ECANCELED;
			finish_request(channel, waiting);
			return;
		}
	}
}

static int explain_failure(const struct ps_request *request)
{
	if (request->errnum != ENODATA)
		return 0;
	return ps_fail(ENODATA,
		       "%s ended after %" PRIu64 " bytes, before the range did; check what feeds "
		       "it, or lower the offset or the length",
		       request->file->name, (uint64_t)request->file->position);
}

const struct ps_source ps_pipe_source = {
	.channel_bytes = sizeof(struct pipe_channel),
	.open_channel = open_channel,
	.queue = queue_requests,
	.commit = commit_requests,
	.watch = watch_requests,
	.cancel = cancel_request,
	.watch_file = watch_file,
	.explain = explain_failure,
	.size = ps_local_size,
	.close = ps_local_close,
	.output = &ps_local_output,
};
