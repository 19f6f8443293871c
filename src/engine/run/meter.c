/* SPDX-License-Identifier: MIT */
#include "engine/run/meter.h"

#include "base/arith.h"
#include "base/thread.h"

#include <sys/resource.h>

static uint64_t nanoseconds(struct timeval time)
{
	return ps_nanoseconds(time.tv_sec, (uint64_t)time.tv_usec * PS_MICROSECOND);
}

/* Time off the CPU is the disk's if the thread read from one, and else a wait for a CPU. */
void ps_meter_work(struct ps_meter *meter, struct ps_stopwatch *watch)
{
	struct ps_stopwatch now = { 0 };
	struct rusage usage;

	if (meter->readers && getrusage(RUSAGE_THREAD, &usage) == 0)
		now = (struct ps_stopwatch){ ps_now(),
					     nanoseconds(usage.ru_utime) +
						     nanoseconds(usage.ru_stime),
					     (uint64_t)usage.ru_inblock };
	if (now.at && watch->at) {
		uint64_t all = now.at - watch->at, cpu = all;

		if (now.blocks_read != watch->blocks_read)
			cpu = ps_min(all, now.cpu_ns - watch->cpu_ns);
		meter->spent_ns[PS_USE_CPU] += cpu;
		meter->spent_ns[PS_USE_DISK] += all - cpu;
	}
	*watch = now;
}

void ps_meter_rest(struct ps_meter *meter, struct ps_stopwatch *watch, enum ps_use use)
{
	uint64_t before = watch->at;

	if (!before) {
		ps_meter_work(meter, watch);
		return;
	}
	watch->at = ps_now();
	if (use != PS_USE_NONE)
		meter->spent_ns[use] += watch->at - before;
}
