/* SPDX-License-Identifier: MIT */
/* Arithmetic on sizes. What takes a caller's or a file's numbers is checked. */
#ifndef PS_BASE_ARITH_H
#define PS_BASE_ARITH_H

#include <stdbool.h>
#include <stdint.h>

#define PS_KIB UINT64_C(1024)
#define PS_MIB (1024 * PS_KIB)
#define PS_GIB (1024 * PS_MIB)

#define PS_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Both are false if the result does not fit. */
static inline bool ps_add(uint64_t a, uint64_t b, uint64_t *sum)
{
	return !__builtin_add_overflow(a, b, sum);
}

static inline bool ps_multiply(uint64_t a, uint64_t b, uint64_t *product)
{
	return !__builtin_mul_overflow(a, b, product);
}

static inline bool ps_range_within(uint64_t offset, uint64_t length, uint64_t size)
{
	return offset <= size && length <= size - offset;
}

static inline uint64_t ps_min(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t ps_max(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* For qsort(). */
static inline int ps_compare(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static inline uint64_t ps_clamp(uint64_t value, uint64_t low, uint64_t high)
{
	return ps_min(ps_max(value, low), high);
}

static inline uint64_t ps_divide_up(uint64_t value, uint64_t unit)
{
	return value / unit + (value % unit != 0);
}

static inline uint64_t ps_round_down(uint64_t value, uint64_t unit)
{
	return value - value % unit;
}

/* For values below 2^63. */
static inline uint64_t ps_round_up(uint64_t value, uint64_t unit)
{
	return ps_divide_up(value, unit) * unit;
}

#endif
