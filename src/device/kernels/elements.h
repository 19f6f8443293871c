/* SPDX-License-Identifier: MIT */
/* What measuring and packing share: reading a block's elements, and choosing its symbols. */
#ifndef PS_DEVICE_KERNELS_ELEMENTS_H
#define PS_DEVICE_KERNELS_ELEMENTS_H

#ifndef __OPENCL_VERSION__
#include "device/kernels/group.h"
#endif

/* Loads the chunk at this offset of an unpacked block, with zeros past the block's end. */
PS_FUNCTION void ps_load_padded(union ps_chunk *chunk, const struct ps_group_thread *thread,
				uint32_t offset)
{
	uint32_t bytes = thread->entry->bytes;
	uint64_t low = 0, high = 0;

	if (offset + PS_CHUNK_BYTES <= bytes && !ps_misalignment(thread->from, PS_CHUNK_BYTES)) {
		ps_load_chunk(chunk, thread->from + offset);
		return;
	}
	PS_NO_UNROLL
	for (uint32_t i = 0; i < PS_CHUNK_BYTES && offset + i < bytes; i++) {
		uint64_t byte = (uint64_t)thread->from[offset + i] << i % 8 * 8;

		low |= i < 8 ? byte : 0;
		high |= i < 8 ? 0 : byte;
	}
	chunk->halves[0] = low;
	chunk->halves[1] = high;
}

/* Gives the element at this byte of a chunk, with its sign rotated to the lowest bit. */
PS_FUNCTION uint32_t ps_rotated_element(const union ps_chunk *chunk, uint32_t at, uint32_t width)
{
	uint32_t mask = ~0U >> (32 - 8 * width);
	uint32_t bits = (uint32_t)((at < 8 ? chunk->halves[0] : chunk->halves[1]) >> at % 8 * 8);

	return (bits << 1 & mask) | (bits >> (8 * width - 1) & 1);
}

/*
 * Sets an entry's symbols to the commonest exponents, and its stored size to what they give. Of
 * two that are equally common, the lower comes first. It uses the counts up.
 */
PS_FUNCTION void ps_choose_symbols(PS_GLOBAL struct ps_block_entry *entry,
				   PS_SHARED int32_t *counts)
{
	uint32_t padded = ps_block_padded_bytes(entry->type, entry->bytes);
	uint64_t left = padded / ps_block_width(entry->type), escapes = 0;
	struct ps_block_layout layout;

	PS_NO_UNROLL
	for (uint32_t i = 0; i < PS_BLOCK_SYMBOLS; i++) {
		uint32_t best = 0;
		int32_t most = -1;

		for (uint32_t exponent = 0; exponent < PS_EXPONENTS; exponent++) {
			best = counts[exponent] > most ? exponent : best;
			most = counts[exponent] > most ? counts[exponent] : most;
		}
		entry->symbols[i] = (uint8_t)best;
		counts[best] = -1;
		left -= (uint32_t)most;
		if (i % PS_ESCAPE == PS_ESCAPE - 1)
			escapes |= left << i / PS_ESCAPE * 16;
	}
	ps_block_lay_out(&layout, entry->type, entry->bytes, escapes);
	entry->stored_bytes =
		entry->type != PS_BLOCK_PLAIN && layout.bytes < padded ? layout.bytes : padded;
}

#endif
