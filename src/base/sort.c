/* SPDX-License-Identifier: MIT */
#include "base/sort.h"

#include <string.h>

#define DIGIT_BITS 11
#define DIGITS (1 << DIGIT_BITS)

static void sort_by_digit(const struct ps_keyed *from, struct ps_keyed *to, uint64_t count,
			  int shift)
{
	uint64_t starts[DIGITS + 1] = { 0 };

	for (uint64_t i = 0; i < count; i++)
		starts[(from[i].key >> shift) % DIGITS + 1]++;
	for (unsigned int digit = 1; digit < DIGITS; digit++)
		starts[digit] += starts[digit - 1];
	for (uint64_t i = 0; i < count; i++)
		to[starts[(from[i].key >> shift) % DIGITS]++] = from[i];
}

bool ps_sort(struct ps_keyed *entries, struct ps_keyed *spare, uint64_t count)
{
	struct ps_keyed *from = entries, *to = spare;
	uint64_t differing = 0;
	bool in_order = true;

	for (uint64_t i = 1; i < count; i++) {
		differing |= entries[i].key ^ entries[0].key;
		in_order &= entries[i - 1].key <= entries[i].key;
	}
	if (in_order)
		return false;
	while (differing) {
		int shift = __builtin_ctzll(differing);
		struct ps_keyed *done = to;

		sort_by_digit(from, to, count, shift);
		differing &= ~((uint64_t)(DIGITS - 1) << shift);
		to = from;
		from = done;
	}
	if (from != entries)
		memcpy(entries, from, count * sizeof(*entries));
	return true;
}
