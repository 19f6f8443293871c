/* SPDX-License-Identifier: MIT */
#include "source/local/channel.h"

#include "source/local/prepare_reads.h"
#include "source/local/ring.h"

#include <string.h>
#include <unistd.h>

/* A call that blocks has no cause to give EAGAIN, but a FUSE server can, and for ever. */
#define MAX_RETRIES 100

/* A ring has as many requests as this. */
#define MAX_HOLDS 64

static struct ps_local_channel *channel_of(const struct ps_channel *base)
{
	return (struct ps_local_channel *)base;
}

int ps_local_open_channel(struct ps_channel *base)
{
	struct ps_local_channel *channel = channel_of(base);
	struct ps_channels *all = base->all;

	TAILQ_INIT(&channel->queued);
	if (!all->wants_uring)
		return 0;
	if (ps_ring_open(&channel->ring)) {
		all->fallbacks |= PINSTAGE_FALLBACK_URING;
		return all->insists ? -ENOTSUP : 0;
	}
	ps_channels_count_descriptors(all, 1);
	if (!ps_ring_register(channel->ring, all->slots.data, all->slots.bytes))
		all->fallbacks |= PINSTAGE_FALLBACK_FIXED;
	return 0;
}

void ps_local_close_channel(struct ps_channel *base)
{
	ps_ring_close(channel_of(base)->ring);
}

void ps_local_queue(struct ps_channel *base, struct ps_request *requests, unsigned int count)
{
	for (struct ps_request *request = requests; request < requests + count; request++) {
		ps_file_identity_settle(ps_local(request->file));
		request->retries = 0;
		request->alignment = request->direct ? request->file->alignment : 0;
		request->direct = request->alignment;
		request->from_mapping = false;
		TAILQ_INSERT_TAIL(&channel_of(base)->queued, request, link);
	}
	if (!requests->write)
		ps_prepare_reads(requests, count);
	ps_fd_budget_trim();
}

/* Takes the result of one system call, and returns true if the request is over. */
static bool account_result(struct ps_request *request, int64_t result)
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

static void advance_request(struct ps_local_channel *channel, struct ps_request *request,
			    int64_t result)
{
	if (account_result(request, result))
		ps_channel_finish(&channel->base, request);
	else
		TAILQ_INSERT_TAIL(&channel->queued, request, link);
}

static int64_t perform_syscall(const struct ps_request *request)
{
	struct ps_syscall call = ps_next_syscall(request);
	ssize_t result = (ssize_t)call.length;

	if (request->from_mapping)
		memcpy(call.data, ps_local(request->file)->mapping + call.offset, call.length);
	else if (request->write)
		result = pwrite(call.descriptor->fd, call.data, call.length, (off_t)call.offset);
	else
		result = pread(call.descriptor->fd, call.data, call.length, (off_t)call.offset);
	return result < 0 ? -errno : result;
}

/* Where io_uring cannot try a read first, it hands even a cached one to another thread. */
static bool suits_ring(const struct ps_local_channel *channel, const struct ps_request *request)
{
	return channel->ring && !request->from_mapping &&
	       (request->direct || !ps_local(request->file)->lacks_nowait);
}

/*
 * These are the cached descriptors that a commit has used so far. A ring takes its own reference to
 * a file when a request is submitted, so no descriptor is held beyond the commit.
 */
struct holds {
	unsigned int count;
	struct ps_descriptor *all[MAX_HOLDS];
	const struct ps_descriptor *by_id[MAX_HOLDS]; /* This finds most of them again. */
};

static void submit_and_release(struct ps_local_channel *channel, struct holds *holds)
{
	if (channel->ring)
		ps_ring_submit(channel->ring);
	while (holds->count) {
		struct ps_descriptor *descriptor = holds->all[--holds->count];

		holds->by_id[descriptor->id % MAX_HOLDS] = NULL;
		ps_descriptor_release(descriptor);
	}
}

static int hold_descriptor(struct ps_local_channel *channel, struct holds *holds,
			   const struct ps_request *request)
{
	struct ps_descriptor *descriptor = ps_next_syscall(request).descriptor;
	int err = -EBUSY;

	if (request->from_mapping || !descriptor->cached ||
	    holds->by_id[descriptor->id % MAX_HOLDS] == descriptor)
		return 0;
	if (holds->count < MAX_HOLDS)
		err = ps_local_hold(ps_local(request->file), descriptor, false);
	if (err == -EBUSY) {
		submit_and_release(channel, holds);
		err = ps_local_hold(ps_local(request->file), descriptor, true);
	}
	if (err)
		return err;
	holds->all[holds->count++] = descriptor;
	holds->by_id[descriptor->id % MAX_HOLDS] = descriptor;
	return 0;
}

/* Turns an error into a system call's result, where 0 and not ENODATA is the end of the file. */
static int64_t result_of_refusal(int err)
{
	return err == -ENODATA ? 0 : err;
}

static void start_queued(struct ps_local_channel *channel)
{
	struct holds holds = { 0 };
	struct ps_request *request;

	while ((request = TAILQ_FIRST(&channel->queued))) {
		bool ring = suits_ring(channel, request);
		int err = -ECANCELED;

		if (ring && ps_ring_full(channel->ring))
			break;
		TAILQ_REMOVE(&channel->queued, request, link);
		if (!(request->unwanted && *request->unwanted))
			err = hold_descriptor(channel, &holds, request);
		if (err)
			advance_request(channel, request, result_of_refusal(err));
		else if (ring)
			ps_ring_prepare(channel->ring, request);
		else
			advance_request(channel, request, perform_syscall(request));
	}
	submit_and_release(channel, &holds);
}

static int64_t hold_and_perform(const struct ps_request *request)
{
	struct ps_descriptor *descriptor = ps_next_syscall(request).descriptor;
	int64_t result = ps_local_hold(ps_local(request->file), descriptor, true);

	if (result)
		return result_of_refusal((int)result);
	result = perform_syscall(request);
	ps_descriptor_release(descriptor);
	return result;
}

/* A ring gives up a request when it has no more threads, or the disk's queue has no room. */
static bool given_up(int64_t result)
{
	return result == -ECANCELED || result == -EAGAIN;
}

bool ps_local_commit(struct ps_channel *base)
{
	struct ps_local_channel *channel = channel_of(base);
	struct ps_request *request;
	int64_t result;

	if (!TAILQ_EMPTY(&channel->queued))
		start_queued(channel);
	while (channel->ring && (request = ps_ring_complete(channel->ring, &result)))
		advance_request(channel, request,
				given_up(result) ? hold_and_perform(request) : result);
	base->all->at_disk = ps_ring_outstanding(channel->ring);
	return !TAILQ_EMPTY(&channel->queued) && !(channel->ring && ps_ring_full(channel->ring));
}

unsigned int ps_local_watch(const struct ps_channel *base, struct pollfd *fds,
			    uint64_t *deadline) /* NOLINT(readability-non-const-parameter) */
{
	const struct ps_ring *ring = channel_of(base)->ring;

	(void)deadline;
	if (ring)
		*fds = (struct pollfd){ .fd = ps_ring_fd(ring), .events = POLLIN };
	return ring != NULL;
}

void ps_local_forget_files(struct ps_channel *base, const struct pinstage_file *kept)
{
	ps_ring_forget_files(channel_of(base)->ring, kept);
}

int ps_local_read(struct pinstage_file *file, char *data, uint64_t offset, uint64_t length)
{
	struct ps_request request = {
		.file = file, .offset = offset, .length = length, .needed = length
	};

	request.data = data;
	for (bool over = !length; !over;)
		over = account_result(&request, hold_and_perform(&request));
	return ps_request_result(&request);
}
