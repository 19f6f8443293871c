/* SPDX-License-Identifier: MIT */
#include "base/sort.h"

#include "base/arith.h"
#include "base/cache.h"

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

/*
 * A chain starts by lifting an element out, fills the hole with what belongs there, and so on,
 * until that is one which has been lifted. Each step misses the cache, so several chains take
 * turns.
 */
#define CHAINS 16
#define LIFTED (UINT64_C(1) << 63) /* in a key, with the index of where its element is kept */

struct chain {
	uint64_t hole, from;
	bool ended;
};

struct permutation {
	char *elements;
	size_t size;
	struct ps_keyed *order;
	uint64_t count;
	uint64_t next; /* before which every element has been moved */
	char lifted[CHAINS][PS_LARGEST_PERMUTED];
};

static void enter(struct permutation *all, struct chain *chain, uint64_t hole)
{
	*chain = (struct chain){ .hole = hole, .from = all->order[hole].value };
	all->order[hole].value = hole;
	__builtin_prefetch(&all->order[chain->from]);
	ps_cache_prefetch(all->elements + chain->from * all->size, all->size);
}

static void start(struct permutation *all, struct chain *chain, uint64_t kept)
{
	while (all->next < all->count && all->order[all->next].value == all->next)
		all->next++;
	chain->ended = all->next == all->count;
	if (chain->ended)
		return;
	memcpy(all->lifted[kept], all->elements + all->next * all->size, all->size);
	all->order[all->next].key = LIFTED | kept;
	enter(all, chain, all->next);
}

static void advance(struct permutation *all, struct chain *chain)
{
	char *hole = all->elements + chain->hole * all->size;
	uint64_t key = all->order[chain->from].key;

	if (key & LIFTED) {
		memcpy(hole, all->lifted[key & ~LIFTED], all->size);
		start(all, chain, key & ~LIFTED);
	} else {
		memcpy(hole, all->elements + chain->from * all->size, all->size);
		enter(all, chain, chain->from);
	}
}

void ps_permute(void *elements, size_t size, struct ps_keyed *order, uint64_t count)
{
	struct permutation all = {
		.elements = elements, .size = size, .order = order, .count = count
	};
	struct chain chains[CHAINS];
	bool moved = true;

	for (unsigned int i = 0; i < CHAINS; i++)
		start(&all, &chains[i], i);
	while (moved) {
		moved = false;
		for (unsigned int i = 0; i < CHAINS; i++) {
			moved |= !chains[i].ended;
			if (!chains[i].ended)
				advance(&all, &chains[i]);
		}
	}
}
