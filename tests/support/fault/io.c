/* SPDX-License-Identifier: MIT */
/* Reads and writes that go wrong. */
#include "support/fault/inject.h"

#include "support/harness/check.h"
#include "support/harness/scope.h"

#include <liburing.h>
#include <stdatomic.h>
#include <unistd.h>

ssize_t __real_pread(int fd, void *data, size_t length, off_t offset);
ssize_t __real_pwrite(int fd, const void *data, size_t length, off_t offset);
int __real_io_uring_submit(struct io_uring *ring);
__typeof__(__real_pread) __wrap_pread;
__typeof__(__real_pwrite) __wrap_pwrite;
__typeof__(__real_io_uring_submit) __wrap_io_uring_submit;

static void (*_Atomic installed_hook)(struct io_request *request);
static atomic_uint requests_seen;
static atomic_bool held;

static void remove_hook(void *unused)
{
	(void)unused;
	installed_hook = NULL;
}

void intercept_io(void (*hook)(struct io_request *request))
{
	requests_seen = 0;
	installed_hook = hook;
	own(NULL, remove_hook);
}

unsigned io_requests_seen(void)
{
	return requests_seen;
}

static void wait_while_held(struct io_request *request)
{
	(void)request;
	while (held)
		pause_briefly();
}

void hold_io(void)
{
	held = true;
	intercept_io(wait_while_held);
}

void resume_io(void)
{
	held = false;
}

void misalign(struct io_request *request)
{
	if (request->length && request->length % 2 == 0)
		request->length--;
}

static struct io_request intercept(const char *function, uintptr_t address, uint64_t offset,
				   uint64_t length)
{
	struct io_request request = { address, offset, length, ++requests_seen, 0 };
	void (*hook)(struct io_request *) = installed_hook;

	if (hook)
		hook(&request);
	if (call_fails(function, EIO))
		request.error = EIO;
	errno = request.error;
	return request;
}

ssize_t __wrap_pread(int fd, void *data, size_t length, off_t offset)
{
	struct io_request request = intercept("pread", (uintptr_t)data, (uint64_t)offset, length);

	return request.error ? -1 : __real_pread(fd, data, request.length, offset);
}

ssize_t __wrap_pwrite(int fd, const void *data, size_t length, off_t offset)
{
	struct io_request request = intercept("pwrite", (uintptr_t)data, (uint64_t)offset, length);

	return request.error ? -1 : __real_pwrite(fd, data, request.length, offset);
}

struct refusal {
	uint64_t user_data;
	int error;
};

/* A request that is to fail becomes a no-op, whose completion is forged afterwards. */
static struct refusal intercept_submission(struct io_uring_sqe *sqe)
{
	struct refusal refusal = { sqe->user_data, 0 };
	struct io_request request;

	if (sqe->opcode != IORING_OP_READ && sqe->opcode != IORING_OP_READ_FIXED &&
	    sqe->opcode != IORING_OP_WRITE && sqe->opcode != IORING_OP_WRITE_FIXED)
		return refusal;
	request = intercept("a request on a ring", sqe->addr, sqe->off, sqe->len);
	sqe->len = (uint32_t)request.length;
	refusal.error = request.error;
	if (refusal.error)
		*sqe = (struct io_uring_sqe){ .opcode = IORING_OP_NOP,
					      .user_data = refusal.user_data };
	return refusal;
}

static bool forge_completion(struct io_uring *ring, struct refusal refusal)
{
	unsigned tail = io_uring_smp_load_acquire(ring->cq.ktail);

	for (unsigned head = *ring->cq.khead; head != tail; head++) {
		struct io_uring_cqe *cqe = &ring->cq.cqes[head & *ring->cq.kring_mask];

		if (cqe->user_data == refusal.user_data) {
			cqe->res = -refusal.error;
			return true;
		}
	}
	return false;
}

int __wrap_io_uring_submit(struct io_uring *ring)
{
	struct refusal refusals[256];
	size_t count = 0;
	int submitted;

	if (call_fails("io_uring_submit", ENOMEM))
		return -ENOMEM;
	for (unsigned i = ring->sq.sqe_head; i != ring->sq.sqe_tail; i++) {
		CHECK(count < COUNT(refusals));
		refusals[count] = intercept_submission(&ring->sq.sqes[i & *ring->sq.kring_mask]);
		count += refusals[count].error != 0;
	}
	submitted = __real_io_uring_submit(ring);
	for (size_t i = 0; i < count; i++)
		EVENTUALLY(forge_completion(ring, refusals[i]));
	return submitted;
}
