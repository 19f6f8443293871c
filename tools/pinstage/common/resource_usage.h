/* SPDX-License-Identifier: MIT */
/* What a stretch of the program costs. */
#ifndef COMMON_RESOURCE_USAGE_H
#define COMMON_RESOURCE_USAGE_H

#include <stddef.h>
#include <stdint.h>

struct meter {
	double seconds;
	double cpu_seconds;  /* of every thread, the driver's included */
	uint64_t disk_bytes; /* that the kernel fetched from storage for this process */
};

/* The seconds of meter_now() alone, which takes no system call. */
double meter_clock(void);

struct meter meter_now(void);
struct meter meter_since(struct meter start);

/* Ascending. */
void sort_seconds(double *seconds, size_t count);

/* The most memory that the process has had resident, mapped files included. */
uint64_t peak_resident_bytes(void);

#endif
