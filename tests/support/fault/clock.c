/* SPDX-License-Identifier: MIT */
/* A tick of the kernel's clock that comes late. */
#include "support/fault/inject.h"

#include "support/harness/check.h"

#include <stdatomic.h>

int __real_clock_gettime(clockid_t clock, struct timespec *now);
__typeof__(__real_clock_gettime) __wrap_clock_gettime;

static struct timespec stopped_realtime, stopped_monotonic;
static _Atomic int64_t next_tick_ns;

void delay_tick(struct timespec last_tick, int64_t until_ns)
{
	stopped_realtime = last_tick;
	CHECK_EQ(__real_clock_gettime(CLOCK_MONOTONIC_COARSE, &stopped_monotonic), 0);
	next_tick_ns = until_ns;
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
	bool coarse = clock == CLOCK_REALTIME_COARSE || clock == CLOCK_MONOTONIC_COARSE;

	if (!coarse || now_ns() >= next_tick_ns)
		return __real_clock_gettime(clock, now);
	*now = clock == CLOCK_REALTIME_COARSE ? stopped_realtime : stopped_monotonic;
	return 0;
}
