/* SPDX-License-Identifier: MIT */
#ifndef PS_BASE_SORT_H
#define PS_BASE_SORT_H

#include <stdbool.h>
#include <stdint.h>

struct ps_keyed {
	uint64_t key;
	uint64_t value;
};

/*
 * A radix sort, since qsort() takes longer over a million ranges than loading them does. It keeps
 * the order of equal keys, and uses as many spare entries. False if they were in order.
 */
bool ps_sort(struct ps_keyed *entries, struct ps_keyed *spare, uint64_t count);

#endif
