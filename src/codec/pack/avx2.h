/* SPDX-License-Identifier: MIT */
/* The twins of the block kernels, for x86's AVX2. A vector holds one byte of each of 32 elements.
 */
#ifndef PS_CODEC_PACK_AVX2_H
#define PS_CODEC_PACK_AVX2_H

#include "device/kernels/block.h"

#ifdef __x86_64__

#include <immintrin.h>

#define PS_WITH_AVX2 __attribute__((target("avx2,popcnt")))
#define PS_VECTOR_BYTES 32

static inline bool ps_has_avx2(void)
{
	return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("popcnt");
}

PS_WITH_AVX2 static inline __m256i ps_vector_load(const uint8_t *from)
{
	return _mm256_loadu_si256((const void *)from);
}

PS_WITH_AVX2 static inline void ps_vector_store(uint8_t *to, __m256i vector)
{
	_mm256_storeu_si256((void *)to, vector);
}

/* These do what their namesakes in host.h do. */
void ps_avx2_measure(struct ps_block_entry *entry, const uint8_t *original);
uint32_t ps_avx2_pack(const struct ps_block_entry *entry, uint8_t *stored, const uint8_t *original);
uint32_t ps_avx2_unpack(const struct ps_block_entry *entry, uint8_t *wanted, const uint8_t *stored);

#endif

#endif
