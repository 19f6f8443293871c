/* SPDX-License-Identifier: MIT */
/* What a stretch of the program costs. */
#ifndef METER_H
#define METER_H

#include <stdint.h>

struct meter {
	double seconds;
	double cpu_seconds;  /* of every thread, the driver's included */
	uint64_t disk_bytes; /* that the kernel fetched from storage for this process */
};

struct meter meter_now(void);
struct meter meter_since(struct meter start);

#endif
