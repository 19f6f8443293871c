/* SPDX-License-Identifier: MIT */
/* Sorting keys, and putting elements in their order. */
#include "base/sort.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#define MOST 5000

struct element {
	uint64_t key;
	uint64_t born;
	uint64_t tail[5];
};

static int compare(const void *a, const void *b)
{
	const struct element *first = a, *second = b;

	if (first->key != second->key)
		return first->key < second->key ? -1 : 1;
	return first->born < second->born ? -1 : 1;
}

static uint64_t random_key(unsigned int *seed, uint64_t mask)
{
	uint64_t key = (uint64_t)rand_r(seed);

	return (key << 32 ^ (uint64_t)rand_r(seed)) & mask;
}

Test(sort, elements_end_up_where_a_stable_qsort_puts_them)
{
	static const uint64_t masks[] = { 0, 1, 0xff000, 0x7000000000000003, INT64_MAX };
	static struct element elements[MOST], expected[MOST];
	static struct ps_keyed order[MOST], spare[MOST];

	for (unsigned int round = 0; round < 200; round++) {
		unsigned int seed = round;
		uint64_t count = round < 100 ? round / 2 : (uint64_t)rand_r(&seed) % MOST;

		for (uint64_t i = 0; i < count; i++) {
			elements[i] = (struct element){ random_key(&seed, masks[round % 5]),
							i,
							{ [4] = ~i } };
			expected[i] = elements[i];
			order[i] = (struct ps_keyed){ elements[i].key, i };
		}
		qsort(expected, count, sizeof(*expected), compare);
		cr_assert_eq(ps_sort(order, spare, count),
			     memcmp(elements, expected, count * sizeof(*expected)) != 0, "round %u",
			     round);
		ps_permute(elements, sizeof(*elements), order, count);
		cr_assert_eq(memcmp(elements, expected, count * sizeof(*expected)), 0, "round %u",
			     round);
	}
}
