/* SPDX-License-Identifier: MIT */
#include "source/local/sequential.h"

#include "base/arith.h"

#include <limits.h>
#include <sys/uio.h>

/* A step gives way after so many calls, or skipping far into /dev/zero could not be cancelled. */
#define CALLS_PER_STEP 64

struct pollfd ps_sequential_pollfd(const struct ps_request *request)
{
	return (struct pollfd){ .fd = request->file->buffered.fd,
				.events = request->write ? POLLOUT : POLLIN };
}

/*
 * Being polled ready does not keep a call from blocking. Where a caller's descriptor cannot be
 * asked not to, the best left is to write no more than a pipe is then sure to take.
 */
static ssize_t move_some(const struct pinstage_file *file, bool write, struct iovec memory)
{
	ssize_t (*move)(int, const struct iovec *, int, off_t, int) = write ? pwritev2 : preadv2;
	ssize_t result;

	if (ps_file_can_stall(file) && !file->nonblocking) {
		result = move(file->buffered.fd, &memory, 1, -1, RWF_NOWAIT);
		if (result >= 0 || errno != EOPNOTSUPP)
			return result;
		if (write)
			memory.iov_len = ps_min(memory.iov_len, PIPE_BUF);
	}
	return move(file->buffered.fd, &memory, 1, -1, 0);
}

/* Bytes before the request's offset are read and dropped. */
static ssize_t advance(const struct ps_request *request)
{
	struct iovec rest = { request->data + request->done, request->length - request->done };
	uint64_t position = request->file->position;
	char dropped[64 * PS_KIB];

	if (position < request->offset)
		rest = (struct iovec){ dropped,
				       ps_min(request->offset - position, sizeof(dropped)) };
	return move_some(request->file, request->write, rest);
}

bool ps_sequential_step(struct ps_request *request)
{
	struct pollfd ready = ps_sequential_pollfd(request);
	struct pinstage_file *file = request->file;

	for (int calls = 0; calls < CALLS_PER_STEP && poll(&ready, 1, 0) > 0; calls++) {
		ssize_t moved = advance(request);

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
