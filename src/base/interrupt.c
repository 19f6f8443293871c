/* SPDX-License-Identifier: MIT */
#include "base/interrupt.h"

#include "base/object.h"

#include <pinstage/common.h>

typedef int ps_interrupt_fn(void *context);

/* The process's lock guards this, and a child of fork() keeps it. */
static struct hook {
	ps_interrupt_fn *interrupted;
	void *context;
	unsigned int generation;
} hook;

static _Thread_local const atomic_bool *followed;

void pinstage_set_interrupt(ps_interrupt_fn *interrupted, void *context)
{
	ps_process_lock(&hook.generation);
	hook.interrupted = interrupted;
	hook.context = context;
	ps_process_unlock();
}

bool ps_interrupted(void)
{
	struct hook now;

	if (followed)
		return *followed;
	ps_process_lock(&hook.generation);
	now = hook;
	ps_process_unlock();
	return now.interrupted && now.interrupted(now.context);
}

const atomic_bool *ps_interrupt_follow(const atomic_bool *flag)
{
	const atomic_bool *before = followed;

	followed = flag;
	return before;
}

/* ThreadSanitizer does not know the join that takes a monotonic time. */
void ps_interruptible_join(pthread_t thread, atomic_bool *flag)
{
	while (!*flag) {
		struct timespec until;

		clock_gettime(CLOCK_REALTIME, &until);
		until = ps_timespec(ps_nanoseconds(until.tv_sec, (uint64_t)until.tv_nsec) +
				    PS_INTERRUPT_INTERVAL);
		if (pthread_timedjoin_np(thread, NULL, &until) != ETIMEDOUT)
			return;
		if (ps_interrupted())
			*flag = true;
	}
	pthread_join(thread, NULL);
}
