/* SPDX-License-Identifier: MIT */
/* A block is split into its planes and its exponents, and each tier passes its escapes on. */
#include "codec/pack/avx2.h"

#ifdef PS_WITH_AVX2

#include "codec/pack/host.h"
#include "device/kernels/elements.h"

#include <pthread.h>
#include <string.h>

/* No block comes to more than this, also where every exponent escapes every tier. */
#define LARGEST_PACKED (2 * PS_BLOCK_BYTES)

/* The caller's bytes may change at any time, so all work is done on a copy, with its padding. */
struct split_block {
	uint8_t original[PS_BLOCK_BYTES];
	uint8_t exponents[PS_BLOCK_ELEMENTS + PS_VECTOR_BYTES];
	uint8_t packed[LARGEST_PACKED];
	struct ps_block_layout layout;
};

/* For each set of bytes among eight, this has the shuffle that moves them to the front. */
static uint8_t gatherings[1 << 8][8];
static pthread_once_t gatherings_made = PTHREAD_ONCE_INIT;

static void make_gatherings(void)
{
	for (unsigned int set = 0; set < 1 << 8; set++)
		for (uint8_t byte = 0, count = 0; byte < 8; byte++)
			if (set >> byte & 1)
				gatherings[set][count++] = byte;
}

PS_WITH_AVX2 static inline __m256i rotate_8(__m256i bytes)
{
	return _mm256_sub_epi8(_mm256_add_epi8(bytes, bytes),
			       _mm256_cmpgt_epi8(_mm256_setzero_si256(), bytes));
}

/* Gives the even bytes of a vector in its lower half, and the odd ones in its upper half. */
PS_WITH_AVX2 static inline __m256i split_16(__m256i elements)
{
	const __m256i by_byte = _mm256_broadcastsi128_si256(
		_mm_setr_epi8(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15));
	__m256i rotated = _mm256_slli_epi16(elements, 1) | _mm256_srli_epi16(elements, 15);

	return _mm256_permute4x64_epi64(_mm256_shuffle_epi8(rotated, by_byte), 0xd8);
}

/* Gives one byte of each element in each quarter of the vector. */
PS_WITH_AVX2 static inline __m256i split_32(__m256i elements)
{
	const __m256i by_byte = _mm256_broadcastsi128_si256(
		_mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
	__m256i rotated = _mm256_slli_epi32(elements, 1) | _mm256_srli_epi32(elements, 31);

	return _mm256_permutevar8x32_epi32(_mm256_shuffle_epi8(rotated, by_byte),
					   _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

/* The last plane is that of the heads. The width is a constant wherever this is inlined. */
PS_WITH_AVX2 PS_FUNCTION void split_planes(struct split_block *block, size_t width)
{
	size_t elements = block->layout.elements, each = PS_VECTOR_BYTES / width;

	for (size_t i = 0; i < elements; i += each) {
		__m256i loaded = ps_vector_load(block->original + i * width);
		uint8_t parts[PS_VECTOR_BYTES];

		ps_vector_store(parts, width == 1   ? rotate_8(loaded)
				       : width == 2 ? split_16(loaded)
						    : split_32(loaded));
		for (size_t plane = 0; plane + 1 < width; plane++)
			memcpy(block->packed + PS_BLOCK_HEADER_BYTES + plane * elements + i,
			       parts + plane * each, each);
		memcpy(block->exponents + i, parts + PS_VECTOR_BYTES - each, each);
	}
}

/* Shifts the spare bits out of the heads, which leaves the exponents. */
PS_WITH_AVX2 static void split_spare_bits(struct split_block *block, uint32_t bits)
{
	size_t elements = block->layout.elements;

	for (size_t i = 0; bits && i < elements; i += PS_VECTOR_BYTES) {
		__m256i head = ps_vector_load(block->exponents + i);

		for (size_t plane = 0; plane < bits; plane++) {
			int32_t word = _mm256_movemask_epi8(_mm256_slli_epi16(head, 7));

			memcpy(block->packed + block->layout.bit_planes +
				       (plane * elements + i) / 8,
			       &word, sizeof(word));
			head = _mm256_srli_epi16(head, 1) & _mm256_set1_epi8(INT8_MAX);
		}
		ps_vector_store(block->exponents + i, head);
	}
}

PS_WITH_AVX2 static void split(struct split_block *block, const struct ps_block_entry *entry)
{
	ps_block_lay_out(&block->layout, entry->type, entry->bytes, 0);
	if (ps_block_width(entry->type) == 1)
		split_planes(block, 1);
	else if (ps_block_width(entry->type) == 2)
		split_planes(block, 2);
	else
		split_planes(block, 4);
	split_spare_bits(block, ps_block_spare_bits(entry->type));
}

/* Returns the checksum. */
static uint64_t copy_padded(uint8_t *to, const struct ps_block_entry *entry, const uint8_t *from)
{
	uint32_t padded = ps_block_padded_bytes(entry->type, entry->bytes);

	memcpy(to, from, entry->bytes);
	memset(to + entry->bytes, 0, padded - entry->bytes);
	return ps_checksum(to, padded, 0);
}

/* Neighbours are often equal, and would wait for each other in a single table. */
static void count_exponents(const struct split_block *block, int32_t *counts)
{
	uint16_t tables[8][PS_EXPONENTS] = { 0 };

	for (size_t i = 0; i < block->layout.elements; i += 8) {
#pragma GCC unroll 8
		for (size_t k = 0; k < 8; k++)
			tables[k][block->exponents[i + k]]++;
	}
	for (size_t k = 0; k < 8; k++)
		for (size_t exponent = 0; exponent < PS_EXPONENTS; exponent++)
			counts[exponent] += tables[k][exponent];
}

void ps_avx2_measure(struct ps_block_entry *entry, const uint8_t *original)
{
	int32_t counts[PS_EXPONENTS] = { 0 };
	struct split_block block;

	entry->checksum = copy_padded(block.original, entry, original);
	if (entry->type != PS_BLOCK_PLAIN) {
		split(&block, entry);
		count_exponents(&block, counts);
	}
	ps_choose_symbols(entry, counts);
}

/* Gives the 32 codes of a vector in 8 bytes. */
PS_WITH_AVX2 static inline void store_codes(uint8_t *to, __m256i codes)
{
	__m256i pairs = _mm256_maddubs_epi16(codes, _mm256_set1_epi16(0x0401));
	__m256i bytes = _mm256_madd_epi16(pairs, _mm256_set1_epi32(0x00100001));
	__m256i words = _mm256_shuffle_epi8(bytes, _mm256_set1_epi32(0x0c080400));
	int32_t halves[] = { _mm256_extract_epi32(words, 0), _mm256_extract_epi32(words, 4) };

	memcpy(to, halves, sizeof(halves));
}

/* Codes so many exponents, moves those that escape to the front, and returns their number. */
PS_WITH_AVX2 static uint32_t encode_tier(uint8_t *codes, uint8_t *exponents, uint32_t count,
					 const uint8_t *symbols)
{
	const __m256i escape = _mm256_set1_epi8(PS_ESCAPE);
	const __m256i own[] = { _mm256_set1_epi8((char)symbols[0]),
				_mm256_set1_epi8((char)symbols[1]),
				_mm256_set1_epi8((char)symbols[2]) };
	uint8_t *next = exponents;

	ps_vector_store(exponents + count, own[0]);
	for (size_t i = 0; i < count; i += PS_VECTOR_BYTES) {
		__m256i all = ps_vector_load(exponents + i), code = escape;
		uint32_t escaped;

		for (int k = 0; k < PS_ESCAPE; k++)
			code = _mm256_blendv_epi8(code, _mm256_set1_epi8((char)k),
						  _mm256_cmpeq_epi8(all, own[k]));
		store_codes(codes + i / 4, code);
		escaped = (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(code, escape));
		for (size_t at = i; at < i + PS_VECTOR_BYTES; at += 8, escaped >>= 8) {
			_mm_storel_epi64(
				(void *)next,
				_mm_shuffle_epi8(
					_mm_loadl_epi64((const void *)(exponents + at)),
					_mm_loadl_epi64(
						(const void *)gatherings[escaped & UINT8_MAX])));
			next += __builtin_popcount(escaped & UINT8_MAX);
		}
	}
	return (uint32_t)(next - exponents);
}

static void encode_exponents(struct split_block *block, const struct ps_block_entry *entry)
{
	struct ps_block_layout *layout = &block->layout;
	uint32_t count = layout->elements;
	uint64_t escapes = 0;

	pthread_once(&gatherings_made, make_gatherings);
	for (size_t tier = 0; tier < PS_TIERS; tier++) {
		count = encode_tier(block->packed + layout->tiers[tier], block->exponents, count,
				    entry->symbols + tier * PS_ESCAPE);
		escapes |= (uint64_t)count << 16 * tier;
		ps_block_lay_out(layout, entry->type, entry->bytes, escapes);
	}
	memcpy(block->packed + layout->tiers[PS_TIERS], block->exponents, count);
	memset(block->packed + layout->tiers[PS_TIERS] + count, 0, PS_BLOCK_ALIGNMENT);
	memset(block->packed, 0, PS_BLOCK_COUNTS_AT);
	memcpy(block->packed, entry->symbols, sizeof(entry->symbols));
	memcpy(block->packed + PS_BLOCK_COUNTS_AT, &escapes,
	       PS_BLOCK_HEADER_BYTES - PS_BLOCK_COUNTS_AT);
}

uint32_t ps_avx2_pack(const struct ps_block_entry *entry, uint8_t *stored, const uint8_t *original)
{
	struct split_block block;

	if (entry->stored_bytes == ps_block_padded_bytes(entry->type, entry->bytes))
		return copy_padded(stored, entry, original) == entry->checksum ? 0 : PS_BLOCK_BAD;
	if (copy_padded(block.original, entry, original) != entry->checksum)
		return PS_BLOCK_BAD;
	split(&block, entry);
	encode_exponents(&block, entry);
	if (block.layout.bytes != entry->stored_bytes)
		return PS_BLOCK_BAD;
	memcpy(stored, block.packed, entry->stored_bytes);
	return 0;
}

#endif
