/* SPDX-License-Identifier: MIT */
#include "base/thread.h"

#include "base/arith.h"
#include "base/error.h"

#include <signal.h>

int ps_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
	sigset_t all, before;
	int errnum;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	errnum = pthread_create(thread, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (errnum)
		return ps_fail_errno(errnum, "cannot start a thread (see ulimit -u and pids.max)");
	return 0;
}

uint64_t ps_read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return ps_nanoseconds(now.tv_sec, (uint64_t)now.tv_nsec);
}

uint64_t ps_now(void)
{
	return ps_read_clock(CLOCK_MONOTONIC);
}

uint64_t ps_deadline(int64_t timeout_ns)
{
	return timeout_ns < 0 ? PS_NEVER : ps_now() + (uint64_t)timeout_ns;
}

struct timespec ps_timespec(uint64_t ns)
{
	return (struct timespec){ .tv_sec = (time_t)(ns / PS_SECOND),
				  .tv_nsec = (long)(ns % PS_SECOND) };
}

uint64_t ps_nap(uint64_t waited_ns)
{
	return ps_clamp(waited_ns / 4, 30 * PS_MICROSECOND, 500 * PS_MICROSECOND);
}

void ps_take_nap(uint64_t waited_ns)
{
	struct timespec nap = ps_timespec(ps_nap(waited_ns));

	nanosleep(&nap, NULL);
}

bool ps_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline)
{
	struct timespec until = ps_timespec(deadline);

	if (deadline == PS_NEVER)
		pthread_cond_wait(condition, mutex);
	else if (ps_now() >= deadline)
		return false;
	else
		pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &until);
	return true;
}
