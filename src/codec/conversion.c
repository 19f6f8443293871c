/* SPDX-License-Identifier: MIT */
#include "codec/conversion.h"

#include "base/error.h"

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
#define X(name, narrow, wide, operation)                                                        \
	static inline void block_##name(char *to, const char *from, uint64_t at, size_t count)  \
	{                                                                                       \
		narrow in[BLOCK];                                                               \
		wide out[BLOCK];                                                                \
                                                                                                \
		memcpy(in, from + at * sizeof(*in), count * sizeof(*in));                       \
		for (size_t i = 0; i < count; i++)                                              \
			out[i] = (wide)operation(in[i]);                                        \
		memcpy(to + at * sizeof(*out), out, count * sizeof(*out));                      \
	}                                                                                       \
                                                                                                \
	static uint32_t decode_##name(const struct ps_codec *codec, char *to, const char *from, \
				      uint64_t count, uint64_t position)                        \
	{                                                                                       \
		(void)codec, (void)position;                                                    \
		for (; count >= BLOCK; count -= BLOCK)                                          \
			block_##name(to, from, count - BLOCK, BLOCK);                           \
		block_##name(to, from, 0, count);                                               \
		return 0;                                                                       \
	}
CONVERSIONS(X)
#undef X

static void swap_back(const struct ps_codec *codec, char *data, uint64_t units)
{
	codec->decode(codec, data, data, units, 0);
}

static const struct ps_codec codecs[] = {
#define X(name, narrow, wide, operation)                                         \
	[PINSTAGE_CONVERT_##                                                     \
		name] = { sizeof(narrow), sizeof(wide), .decode = decode_##name, \
			  .encode = sizeof(narrow) == sizeof(wide) ? swap_back : NULL },
	CONVERSIONS(X)
#undef X
};

int ps_codec_of_conversion(uint32_t conversion, const struct ps_codec **codec)
{
	if (conversion >= PS_COUNT(codecs))
		return ps_fail(EINVAL, "unknown conversion %u", conversion);
	*codec = conversion ? &codecs[conversion] : NULL;
	return 0;
}
