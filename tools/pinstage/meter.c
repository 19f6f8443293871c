/* SPDX-License-Identifier: MIT */
#include "meter.h"

#include <sys/resource.h>
#include <time.h>

#define SECTOR 512

static double read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

struct meter meter_now(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return (struct meter){ .seconds = read_clock(CLOCK_MONOTONIC),
			       .cpu_seconds = read_clock(CLOCK_PROCESS_CPUTIME_ID),
			       .disk_bytes = (uint64_t)usage.ru_inblock * SECTOR };
}

struct meter meter_since(struct meter start)
{
	struct meter now = meter_now();

	return (struct meter){ now.seconds - start.seconds, now.cpu_seconds - start.cpu_seconds,
			       now.disk_bytes - start.disk_bytes };
}
