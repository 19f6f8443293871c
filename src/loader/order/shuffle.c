/* SPDX-License-Identifier: MIT */
#include "loader/order/shuffle.h"

#include "base/arith.h"

/* On a smaller rectangle, so few rounds would favour some orders. */
#define SHORTEST_SIDE 16

/* Each round waits for the one before, so the CPU is given several positions at a time. */
#define ABREAST 32

static uint64_t root_up(uint64_t value)
{
	uint64_t below = 0;

	for (uint64_t bit = UINT64_C(1) << 31; bit; bit >>= 1)
		if ((below + bit) * (below + bit) < value)
			below += bit;
	return below + 1;
}

struct ps_shuffle ps_shuffle_make(uint64_t length, uint64_t seed, uint64_t epoch)
{
	struct ps_shuffle shuffle = { .length = length };
	uint64_t base = ps_mix(ps_mix(seed + PS_GOLDEN) + epoch);

	shuffle.rows = ps_max(root_up(length), SHORTEST_SIDE);
	shuffle.columns = ps_max(ps_divide_up(length, shuffle.rows), SHORTEST_SIDE);
	for (uint64_t i = 0; i < PS_SHUFFLE_ROUNDS; i++)
		shuffle.keys[i] = ps_mix(base + (i + 1) * PS_GOLDEN);
	return shuffle;
}

static void run_round(uint64_t *values, const uint64_t *others, uint64_t count, uint64_t key,
		      uint64_t side)
{
	for (uint64_t i = 0; i < count; i++) {
		uint64_t value = values[i] + ((ps_mix(others[i] + key) >> 32) * side >> 32);

		values[i] = ps_min(value, value - side);
	}
}

static void permute_once(const struct ps_shuffle *shuffle, uint64_t *positions, uint64_t count)
{
	uint64_t rows[ABREAST], columns[ABREAST];

	for (uint64_t i = 0; i < count; i++) {
		rows[i] = positions[i] / shuffle->columns;
		columns[i] = positions[i] % shuffle->columns;
	}
	for (unsigned int round = 0; round < PS_SHUFFLE_ROUNDS; round += 2) {
		run_round(rows, columns, count, shuffle->keys[round], shuffle->rows);
		run_round(columns, rows, count, shuffle->keys[round + 1], shuffle->columns);
	}
	for (uint64_t i = 0; i < count; i++)
		positions[i] = rows[i] * shuffle->columns + columns[i];
}

void ps_shuffle_apply(const struct ps_shuffle *shuffle, uint64_t *positions, uint64_t count)
{
	for (uint64_t i = 0; i < count; i += ABREAST)
		permute_once(shuffle, positions + i, ps_min(count - i, ABREAST));
	for (uint64_t i = 0; i < count; i++)
		while (positions[i] >= shuffle->length)
			permute_once(shuffle, positions + i, 1);
}
