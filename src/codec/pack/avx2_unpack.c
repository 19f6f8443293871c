/* SPDX-License-Identifier: MIT */
/* The tiers are decoded from the last to the first, each into the exponents of the one above. */
#include "codec/pack/avx2.h"

#ifdef PS_WITH_AVX2

#include "codec/pack/host.h"

#include <string.h>

/* A tier's decoder loads whole vectors from wherever its escapes have led it. */
#define TIER_BYTES (PS_BLOCK_ELEMENTS + PS_VECTOR_BYTES)

/* Gives each byte that is an escape the next of the exponents below, and the other bytes 0. */
PS_WITH_AVX2 static inline __m256i take_escapes(__m256i escaped, const uint8_t **below)
{
	uint32_t mask = (uint32_t)_mm256_movemask_epi8(escaped);
	const uint8_t *low = *below, *high = low + __builtin_popcount(mask & UINT16_MAX);
	__m256i sums = escaped;

	/* An escape is -1, so the complement of the sum up to it is its index. */
	sums = _mm256_add_epi8(sums, _mm256_slli_si256(sums, 1));
	sums = _mm256_add_epi8(sums, _mm256_slli_si256(sums, 2));
	sums = _mm256_add_epi8(sums, _mm256_slli_si256(sums, 4));
	sums = _mm256_add_epi8(sums, _mm256_slli_si256(sums, 8));
	*below += __builtin_popcount(mask);
	return _mm256_shuffle_epi8(_mm256_loadu2_m128i((const void *)high, (const void *)low),
				   ~(sums & escaped));
}

/* Decodes a tier of so many codes, and returns how many of them are escapes. */
PS_WITH_AVX2 static uint32_t decode_tier(uint8_t *exponents, const uint8_t *codes, uint32_t count,
					 const uint8_t *symbols, const uint8_t *below)
{
	const __m256i spread = _mm256_setr_epi32(0, 0x01010101, 0x02020202, 0x03030303, 0x04040404,
						 0x05050505, 0x06060606, 0x07070707);
	const __m256i fields = _mm256_set1_epi32((int)0xc0300c03), nibble = _mm256_set1_epi8(0xf);
	/* A code ends up in the upper or the lower half of a nibble. */
	const uint8_t by_nibble[16] = { symbols[0], symbols[1],
					symbols[2], [4] = symbols[1], [8] = symbols[2] };
	const __m256i table = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)by_nibble));
	const uint8_t *next = below;

	for (uint32_t i = 0; i < count; i += PS_VECTOR_BYTES) {
		__m256i all =
			_mm256_broadcastq_epi64(_mm_loadl_epi64((const void *)(codes + i / 4)));
		__m256i own = _mm256_shuffle_epi8(all, spread) & fields;
		__m256i found =
			_mm256_shuffle_epi8(table, (own | _mm256_srli_epi16(own, 4)) & nibble);

		ps_vector_store(exponents + i,
				found | take_escapes(_mm256_cmpeq_epi8(own, fields), &next));
	}
	return (uint32_t)(next - below);
}

/* Shifts a bit of each plane in below the exponents, the last plane first. */
PS_WITH_AVX2 static void add_spare_bits(uint8_t *heads, const uint8_t *planes, uint32_t elements,
					uint32_t bits)
{
	const __m256i spread =
		_mm256_setr_epi64x(0, 0x0101010101010101, 0x0202020202020202, 0x0303030303030303);
	const __m256i own_bit = _mm256_set1_epi64x((long long)0x8040201008040201);

	for (size_t i = 0; bits && i < elements; i += PS_VECTOR_BYTES) {
		__m256i head = ps_vector_load(heads + i);

		for (size_t plane = bits; plane--;) {
			__m256i set;
			int32_t word;

			memcpy(&word, planes + (plane * elements + i) / 8, sizeof(word));
			set = _mm256_shuffle_epi8(_mm256_set1_epi32(word), spread) & own_bit;
			head = _mm256_sub_epi8(_mm256_add_epi8(head, head),
					       _mm256_cmpeq_epi8(set, own_bit));
		}
		ps_vector_store(heads + i, head);
	}
}

PS_WITH_AVX2 static void join_8(uint8_t *to, const uint8_t *heads, size_t elements)
{
	const __m256i sign = _mm256_set1_epi8((char)0x80);

	for (size_t i = 0; i < elements; i += PS_VECTOR_BYTES) {
		__m256i head = ps_vector_load(heads + i);

		ps_vector_store(to + i, (_mm256_srli_epi16(head, 1) & ~sign) |
						(_mm256_slli_epi16(head, 7) & sign));
	}
}

/* Interleaving works within the halves of a vector, so the quarters are first put in its order. */
PS_WITH_AVX2 static void join_16(uint8_t *to, const uint8_t *heads, const uint8_t *plane,
				 size_t elements)
{
	for (size_t i = 0; i < elements; i += PS_VECTOR_BYTES) {
		__m256i low = _mm256_permute4x64_epi64(ps_vector_load(plane + i), 0xd8);
		__m256i high = _mm256_permute4x64_epi64(ps_vector_load(heads + i), 0xd8);
		__m256i joined[] = { _mm256_unpacklo_epi8(low, high),
				     _mm256_unpackhi_epi8(low, high) };

		for (size_t k = 0; k < 2; k++)
			ps_vector_store(to + 2 * i + k * PS_VECTOR_BYTES,
					_mm256_srli_epi16(joined[k], 1) |
						_mm256_slli_epi16(joined[k], 15));
	}
}

PS_WITH_AVX2 static inline __m256i widen_byte(const uint8_t *from, int byte)
{
	return _mm256_slli_epi32(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from)),
				 8 * byte);
}

PS_WITH_AVX2 static void join_32(uint8_t *to, const uint8_t *heads, const uint8_t *planes,
				 size_t elements)
{
	for (size_t i = 0; i < elements; i += PS_VECTOR_BYTES / 4) {
		__m256i joined = widen_byte(planes + i, 0) | widen_byte(planes + elements + i, 1) |
				 widen_byte(planes + 2 * elements + i, 2) |
				 widen_byte(heads + i, 3);

		ps_vector_store(to + 4 * i,
				_mm256_srli_epi32(joined, 1) | _mm256_slli_epi32(joined, 31));
	}
}

/* Writes the block with its padding. Returns false if its parts do not fit together. */
PS_WITH_AVX2 static bool decode_block(const struct ps_block_entry *entry, uint8_t *to,
				      const uint8_t *stored)
{
	uint8_t tiers[2][TIER_BYTES], *heads = tiers[0];
	const uint8_t *planes = stored + PS_BLOCK_HEADER_BYTES;
	struct ps_block_layout layout;
	uint64_t escapes = 0;

	memcpy(&escapes, stored + PS_BLOCK_COUNTS_AT, PS_BLOCK_HEADER_BYTES - PS_BLOCK_COUNTS_AT);
	ps_block_lay_out(&layout, entry->type, entry->bytes, escapes);
	if (!ps_block_is_laid_out(&layout, escapes, entry->stored_bytes))
		return false;
	memcpy(tiers[PS_TIERS % 2], stored + layout.tiers[PS_TIERS],
	       ps_block_escapes(escapes, PS_TIERS - 1));
	for (uint32_t tier = PS_TIERS; tier--;)
		if (decode_tier(tiers[tier % 2], stored + layout.tiers[tier],
				tier ? ps_block_escapes(escapes, tier - 1) : layout.elements,
				stored + (size_t)tier * PS_ESCAPE,
				tiers[(tier + 1) % 2]) != ps_block_escapes(escapes, tier))
			return false;
	add_spare_bits(heads, stored + layout.bit_planes, layout.elements,
		       ps_block_spare_bits(entry->type));
	if (ps_block_width(entry->type) == 1)
		join_8(to, heads, layout.elements);
	else if (ps_block_width(entry->type) == 2)
		join_16(to, heads, planes, layout.elements);
	else
		join_32(to, heads, planes, layout.elements);
	return true;
}

/* The checksum is taken of a copy that nobody else can write, which is also in the CPU's cache. */
uint32_t ps_avx2_unpack(const struct ps_block_entry *entry, uint8_t *wanted, const uint8_t *stored)
{
	uint32_t padded = ps_block_padded_bytes(entry->type, entry->bytes);
	_Alignas(PS_VECTOR_BYTES) uint8_t decoded[PS_BLOCK_BYTES];
	const uint8_t *block = entry->stored_bytes == padded ? stored : decoded;

	if ((block == decoded && !decode_block(entry, decoded, stored)) ||
	    ps_checksum(block, padded, 0) != entry->checksum)
		return PS_BLOCK_BAD;
	memcpy(wanted, block + entry->skip, entry->length);
	return 0;
}

#endif
