/* SPDX-License-Identifier: MIT */
#include "codec/swap.h"

#include <string.h>

#define BLOCK 64

/* Compilers turn blocks of a fixed size into vector code. */
#define DEFINE_SWAP(bits)                                                                    \
	static inline void swap_block##bits(char *to, const char *from, size_t count)        \
	{                                                                                    \
		uint##bits##_t block[BLOCK];                                                 \
                                                                                             \
		memcpy(block, from, count * sizeof(*block));                                 \
		for (size_t i = 0; i < count; i++)                                           \
			block[i] = __builtin_bswap##bits(block[i]);                          \
		memcpy(to, block, count * sizeof(*block));                                   \
	}                                                                                    \
                                                                                             \
	static uint32_t swap##bits(const struct ps_codec *codec, char *to, const char *from, \
				   uint64_t count, uint64_t position)                        \
	{                                                                                    \
		size_t at = 0;                                                               \
                                                                                             \
		(void)codec, (void)position;                                                 \
		for (; count >= BLOCK; count -= BLOCK, at += BLOCK * sizeof(uint##bits##_t)) \
			swap_block##bits(to + at, from + at, BLOCK);                         \
		swap_block##bits(to + at, from + at, count);                                 \
		return 0;                                                                    \
	}

DEFINE_SWAP(16)
DEFINE_SWAP(32)
DEFINE_SWAP(64)

static void swap_back(const struct ps_codec *codec, char *data, uint64_t units)
{
	codec->decode(codec, data, data, units, 0);
}

const struct ps_codec *ps_swap_codec(uint32_t conversion)
{
	static const struct ps_codec swaps[] = {
		[PINSTAGE_CONVERT_SWAP16] = { 2, 2, .decode = swap16, .encode = swap_back },
		[PINSTAGE_CONVERT_SWAP32] = { 4, 4, .decode = swap32, .encode = swap_back },
		[PINSTAGE_CONVERT_SWAP64] = { 8, 8, .decode = swap64, .encode = swap_back },
	};

	return conversion && conversion < PS_COUNT(swaps) ? &swaps[conversion] : NULL;
}
