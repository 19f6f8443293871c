/* SPDX-License-Identifier: MIT */
/* The time, CPU time and disk reads that a part of the program uses. */
#ifndef COMMON_SYSTEM_RESOURCE_USAGE_H
#define COMMON_SYSTEM_RESOURCE_USAGE_H

#include <stddef.h>
#include <stdint.h>

struct resource_usage {
	double seconds;
	double cpu_seconds;  /* of every thread, the driver's included */
	uint64_t disk_bytes; /* the bytes that the kernel read from storage for this process */
};

/* Returns only the seconds of resource_usage_now(), and needs no system call. */
double monotonic_seconds(void);

struct resource_usage resource_usage_now(void);
struct resource_usage resource_usage_since(struct resource_usage start);

/* Sorts the times in ascending order. */
void sort_seconds(double *seconds, size_t count);

/* The most memory that the process has had resident, mapped files included. */
uint64_t peak_resident_bytes(void);

#endif
