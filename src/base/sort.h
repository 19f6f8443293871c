/* SPDX-License-Identifier: MIT */
#ifndef PS_BASE_SORT_H
#define PS_BASE_SORT_H

#include <stdbool.h>
#include <stddef.h>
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

#define PS_LARGEST_PERMUTED 256

/*
 * Moves the element at order[i].value to i, for each i. It works in place, as fresh memory costs
 * more than the moving does. The keys must be below 2^63, and the order is used up.
 */
void ps_permute(void *elements, size_t size, struct ps_keyed *order, uint64_t count);

#endif
