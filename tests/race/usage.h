/* SPDX-License-Identifier: MIT */
/* What a process holds, over a long run. */
#ifndef TESTS_RACE_USAGE_H
#define TESTS_RACE_USAGE_H

#include <pinstage.h>
#include <stdbool.h>

/* The highest readings while it warmed up. Starts as zeros. */
struct peak_usage {
	uint64_t most[4];
};

/* Call it first, so that memory which has been freed does not count. */
void steady_malloc(void);

/* Prints a reading, and ends the line. Later on, one that is well above those fails the program. */
void take_reading(struct pinstage_device *device, struct peak_usage *peak, bool warming_up);

#endif
