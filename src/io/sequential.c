/* SPDX-License-Identifier: MIT */
#include "io/sequential.h"

#include "base/arith.h"

#include <limits.h>
#include <sys/uio.h>
#include <unistd.h>

/* A step gives way after so many calls, or skipping far into /dev/zero could not be cancelled. */
#define CALLS_PER_STEP 64

struct pollfd ps_sequential_pollfd(const struct ps_request *request)
{
	return (struct pollfd){ .fd = request->file->buffered.fd,
				.events = request->write ? POLLOUT : POLLIN };
}

/* A pipe that polls writable is sure to take PIPE_BUF bytes, and may block on more. */
static ssize_t write_some(const struct ps_request *request)
{
	const struct pinstage_file *file = request->file;
	struct iovec rest = { request->data + request->done, request->length - request->done };
	ssize_t result;

	if (file->regular || file->block_device)
		return write(file->buffered.fd, rest.iov_base, rest.iov_len);
	result = pwritev2(file->buffered.fd, &rest, 1, -1, RWF_NOWAIT);
	if (result >= 0 || errno != EOPNOTSUPP)
		return result;
	return write(file->buffered.fd, rest.iov_base, ps_min(rest.iov_len, PIPE_BUF));
}

/* Bytes before the request's offset are read and dropped. */
static ssize_t read_some(const struct ps_request *request)
{
	const struct pinstage_file *file = request->file;
	uint64_t position = file->position;
	char dropped[64 * PS_KIB];

	if (position < request->offset)
		return read(file->buffered.fd, dropped,
			    ps_min(request->offset - position, sizeof(dropped)));
	return read(file->buffered.fd, request->data + request->done,
		    request->length - request->done);
}

bool ps_sequential_step(struct ps_request *request)
{
	struct pollfd ready = ps_sequential_pollfd(request);
	struct pinstage_file *file = request->file;

	for (int calls = 0; calls < CALLS_PER_STEP && poll(&ready, 1, 0) > 0; calls++) {
		ssize_t moved = request->write ? write_some(request) : read_some(request);

		if (moved < 0 && (errno == EAGAIN || errno == EINTR))
			return false;
		if (moved <= 0) {
			request->errnum = moved ? errno : request->write ? ENOSPC : ENODATA;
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
