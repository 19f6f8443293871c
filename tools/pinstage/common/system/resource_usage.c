/* SPDX-License-Identifier: MIT */
#include "common/system/resource_usage.h"

#include "common/system/kernel_files.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

#define SECTOR 512

static double read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double monotonic_seconds(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

struct resource_usage resource_usage_now(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return (struct resource_usage){ .seconds = monotonic_seconds(),
					.cpu_seconds = read_clock(CLOCK_PROCESS_CPUTIME_ID),
					.disk_bytes = (uint64_t)usage.ru_inblock * SECTOR };
}

struct resource_usage resource_usage_since(struct resource_usage start)
{
	struct resource_usage now = resource_usage_now();

	return (struct resource_usage){ now.seconds - start.seconds,
					now.cpu_seconds - start.cpu_seconds,
					now.disk_bytes - start.disk_bytes };
}

static int compare_seconds(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

void sort_seconds(double *seconds, size_t count)
{
	qsort(seconds, count, sizeof(*seconds), compare_seconds);
}

/* getrusage() would give the size of the program that started this one, if that is larger. */
uint64_t peak_resident_bytes(void)
{
	int64_t kib = read_number("/proc/self", "status", "VmHWM:");

	return kib < 0 ? 0 : (uint64_t)kib * 1024;
}
