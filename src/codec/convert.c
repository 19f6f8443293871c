/* SPDX-License-Identifier: MIT */
#include "codec/convert.h"

#include "base/arith.h"

#include <string.h>

#define BLOCK 64

#define CONVERSIONS(X)                                   \
	X(SWAP16, uint16_t, uint16_t, __builtin_bswap16) \
	X(SWAP32, uint32_t, uint32_t, __builtin_bswap32) \
	X(SWAP64, uint64_t, uint64_t, __builtin_bswap64) \
	X(U8_TO_16, uint8_t, uint16_t, +)                \
	X(U8_TO_32, uint8_t, uint32_t, +)                \
	X(U8_TO_64, uint8_t, uint64_t, +)                \
	X(U16_TO_32, uint16_t, uint32_t, +)              \
	X(U16_TO_64, uint16_t, uint64_t, +)              \
	X(U32_TO_64, uint32_t, uint64_t, +)              \
	X(I8_TO_16, int8_t, int16_t, +)                  \
	X(I8_TO_32, int8_t, int32_t, +)                  \
	X(I8_TO_64, int8_t, int64_t, +)                  \
	X(I16_TO_32, int16_t, int32_t, +)                \
	X(I16_TO_64, int16_t, int64_t, +)                \
	X(I32_TO_64, int32_t, int64_t, +)

/*
 * From the end, so that nothing is overwritten before it has been read; and in blocks of a fixed
 * size, which compilers turn into vector code.
 */
#define X(name, narrow, wide, operation)                                                       \
	static inline void block_##name(char *to, const char *from, uint64_t at, size_t count) \
	{                                                                                      \
		narrow in[BLOCK];                                                              \
		wide out[BLOCK];                                                               \
                                                                                               \
		memcpy(in, from + at * sizeof(*in), count * sizeof(*in));                      \
		for (size_t i = 0; i < count; i++)                                             \
			out[i] = (wide)operation(in[i]);                                       \
		memcpy(to + at * sizeof(*out), out, count * sizeof(*out));                     \
	}                                                                                      \
                                                                                               \
	static void convert_##name(char *to, const char *from, uint64_t count)                 \
	{                                                                                      \
		for (; count >= BLOCK; count -= BLOCK)                                         \
			block_##name(to, from, count - BLOCK, BLOCK);                          \
		block_##name(to, from, 0, count);                                              \
	}
CONVERSIONS(X)
#undef X

static const struct {
	unsigned int unit, result; /* the sizes of an element, before and after */
	void (*convert)(char *to, const char *from, uint64_t count);
} conversions[] = { [PINSTAGE_CONVERT_NONE] = { 1, 1, NULL },
#define X(name, narrow, wide, operation) \
	[PINSTAGE_CONVERT_##name] = { sizeof(narrow), sizeof(wide), convert_##name },
		    CONVERSIONS(X)
#undef X
};

unsigned int ps_conversion_unit(uint32_t conversion)
{
	return conversion < PS_COUNT(conversions) ? conversions[conversion].unit : 0;
}

unsigned int ps_conversion_growth(enum pinstage_conversion conversion)
{
	return conversions[conversion].result / conversions[conversion].unit;
}

void ps_convert(enum pinstage_conversion conversion, char *to, const char *from, uint64_t length)
{
	conversions[conversion].convert(to, from, length / conversions[conversion].unit);
}
