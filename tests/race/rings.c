/* SPDX-License-Identifier: MIT */
/*
 * liburing maps its rings with raw system calls, so the sanitizer takes a new ring at the address
 * of an old one for the same memory. This tells it what the kernel ensures: the old one went first.
 */
#include <liburing.h>
#include <stdatomic.h>

__typeof__(io_uring_queue_init) __real_io_uring_queue_init, __wrap_io_uring_queue_init;
__typeof__(io_uring_queue_exit) __real_io_uring_queue_exit, __wrap_io_uring_queue_exit;

static atomic_uint rings_closed;

int __wrap_io_uring_queue_init(unsigned entries, struct io_uring *ring, unsigned flags)
{
	int err = __real_io_uring_queue_init(entries, ring, flags);

	(void)atomic_load_explicit(&rings_closed, memory_order_acquire);
	return err;
}

void __wrap_io_uring_queue_exit(struct io_uring *ring)
{
	atomic_fetch_add_explicit(&rings_closed, 1, memory_order_release);
	__real_io_uring_queue_exit(ring);
}
