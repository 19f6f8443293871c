/* SPDX-License-Identifier: MIT */
/* Sizes and shapes as people write and read them. */
#ifndef COMMON_UNITS_H
#define COMMON_UNITS_H

#include <pinstage.h>
#include <stdbool.h>
#include <stdint.h>

#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)
#define GB 1e9

/*
 * Parses 4096, 4k, 1.5GiB or 8GB. Bare and "iB" suffixes are powers of 1024, and "B" suffixes are
 * powers of 1000. Returns false for anything else, a fraction of a byte, or 2^63 and more.
 */
bool parse_size(const char *text, uint64_t *bytes);

struct size_text {
	char text[24];
};
struct size_text size_text(uint64_t bytes);
#define SIZE(bytes) (size_text(bytes).text)

/* A shape is printed as "768 x 3072", or as "scalar". */
struct shape_text {
	char text[PINSTAGE_TENSOR_MAX_RANK * sizeof("18446744073709551615 x ")];
};
struct shape_text shape_text(const uint64_t *sizes, uint64_t rank);

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

static inline uint64_t smaller(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

#endif
