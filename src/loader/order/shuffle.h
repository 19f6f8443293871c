/* SPDX-License-Identifier: MIT */
/*
 * A shuffle is a permutation of any length in constant memory: a Feistel network over a rectangle
 * that is barely larger, applied again to whatever lands outside. Saved states depend on every bit
 * of it, so it must never change. pinstage-design(7) defines it.
 */
#ifndef PS_LOADER_ORDER_SHUFFLE_H
#define PS_LOADER_ORDER_SHUFFLE_H

#include <stdint.h>

#define PS_SHUFFLE_ROUNDS 8
#define PS_GOLDEN UINT64_C(0x9e3779b97f4a7c15)

struct ps_shuffle {
	uint64_t length;
	uint64_t rows, columns;
	uint64_t keys[PS_SHUFFLE_ROUNDS];
};

/* This is the finaliser of SplitMix64. */
static inline uint64_t ps_mix(uint64_t x)
{
	x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
	return x ^ x >> 31;
}

/* The length is from 1 to 2^62. */
struct ps_shuffle ps_shuffle_make(uint64_t length, uint64_t seed, uint64_t epoch);

/* Replaces each position, which is below the length, by the number that the shuffle puts there. */
void ps_shuffle_apply(const struct ps_shuffle *shuffle, uint64_t *positions, uint64_t count);

#endif
