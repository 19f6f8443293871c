/* SPDX-License-Identifier: MIT */
/*
 * The unpack kernel restores blocks, and verifies their checksums. Whatever a block holds, the
 * kernel reads only its stored bytes and writes only the range that its entry asks for.
 */
#ifndef __OPENCL_VERSION__
#include "device/kernels/group.h"
#endif

struct unpacking {
	PS_GLOBAL const uint8_t *from;
	PS_GLOBAL uint8_t *to;
	uint32_t skip, end; /* The bytes between these two go to the destination. */
	uint32_t spare_bits;
	uint32_t symbols[PS_TIERS]; /* Each has a tier's three exponents, the first lowest. */
	struct ps_block_layout layout;
};

/* The next codes of each tier, and the next exponent that escapes all of them. */
struct cursor {
	uint32_t codes[PS_TIERS];
	uint32_t rest;
};

/* Delivers what is wanted of the chunk at this offset of the block, and gives its checksum. */
PS_FUNCTION uint64_t deliver_chunk(const struct unpacking *block, uint32_t offset,
				   const union ps_chunk *chunk)
{
	uint32_t start = offset > block->skip ? offset : block->skip;
	uint32_t end = offset + PS_CHUNK_BYTES < block->end ? offset + PS_CHUNK_BYTES : block->end;

	if (start + PS_CHUNK_BYTES == end &&
	    !ps_misalignment(block->to + (start - block->skip), PS_CHUNK_BYTES)) {
		ps_store_chunk(block->to + (start - block->skip), chunk);
	} else {
		PS_NO_UNROLL
		for (uint32_t at = start; at < end; at++)
			block->to[at - block->skip] = (uint8_t)ps_chunk_byte(chunk, at - offset);
	}
	return ps_chunk_checksum(chunk, offset);
}

/* Past the end of a tier, its words are 0. */
PS_FUNCTION uint32_t tier_word(const struct unpacking *block, uint32_t tier, uint32_t i)
{
	uint32_t at = block->layout.tiers[tier] + 4 * i;

	return at < block->layout.tiers[tier + 1] ? *(PS_GLOBAL const uint32_t *)(block->from + at)
						  : 0;
}

PS_FUNCTION uint32_t count_escapes(uint32_t codes)
{
	return ps_count_ones(codes & codes >> 1 & 0x55555555);
}

/* The escapes before a code say where its own escape leads in the next tier. */
PS_FUNCTION void find_codes(const struct unpacking *block, PS_SHARED const struct ps_scan *escapes,
			    uint32_t run, struct cursor *cursor)
{
	uint32_t at = run * PS_RUN;

	PS_UNROLL
	for (uint32_t tier = 0; tier < PS_TIERS; tier++) {
		uint32_t i = at / PS_RUN, shift = at % PS_RUN * 2;
		uint32_t low = tier_word(block, tier, i);
		uint64_t high = tier ? tier_word(block, tier, i + 1) : 0;

		cursor->codes[tier] = (uint32_t)((high << 32 | low) >> shift);
		if (at < block->layout.elements)
			at = ps_block_escapes(ps_scan_before(escapes, i), tier) +
			     count_escapes(low & ((1U << shift) - 1));
	}
	cursor->rest = block->layout.tiers[PS_TIERS] + at;
}

PS_FUNCTION uint32_t next_exponent(const struct unpacking *block, struct cursor *cursor)
{
	uint32_t code = PS_ESCAPE, symbols = 0;

	PS_UNROLL
	for (uint32_t tier = 0; tier < PS_TIERS; tier++) {
		if (code == PS_ESCAPE) {
			code = cursor->codes[tier] & 3;
			cursor->codes[tier] >>= 2;
			symbols = block->symbols[tier];
		}
	}
	return code == PS_ESCAPE ? block->from[cursor->rest++] : symbols >> 8 * code & 0xff;
}

/* Gives a run's 16 bits of each plane, those of the first plane lowest. */
PS_FUNCTION uint64_t load_bit_planes(const struct unpacking *block, uint32_t run)
{
	PS_GLOBAL const uint16_t *planes =
		(PS_GLOBAL const uint16_t *)(block->from + block->layout.bit_planes);
	uint64_t bits = 0;

	PS_NO_UNROLL
	for (uint32_t plane = 0; plane < block->spare_bits; plane++)
		bits |= (uint64_t)planes[plane * (block->layout.elements / PS_RUN) + run]
			<< 16 * plane;
	return bits;
}

PS_FUNCTION uint32_t spare_bits_of(uint64_t planes, uint32_t i)
{
	planes >>= i;
	return (uint32_t)((planes & 1) | (planes >> 15 & 2) | (planes >> 30 & 4) |
			  (planes >> 45 & 8));
}

/* The width is a constant wherever this is inlined, so that every array stays in registers. */
PS_FUNCTION uint64_t unpack_run(const struct unpacking *block, struct cursor *cursor, uint32_t run,
				uint32_t width)
{
	uint64_t bit_planes = load_bit_planes(block, run), checksum = 0;
	union ps_chunk planes[3], chunk = { .halves = { 0, 0 } };

	PS_UNROLL
	for (uint32_t plane = 0; plane + 1 < width; plane++)
		ps_load_chunk(&planes[plane], block->from + (PS_BLOCK_HEADER_BYTES + run * PS_RUN +
							     plane * block->layout.elements));
	PS_UNROLL
	for (uint32_t i = 0; i < PS_RUN; i++) {
		uint32_t at = i * width % PS_CHUNK_BYTES;
		uint32_t bits = (next_exponent(block, cursor) << block->spare_bits & 0xff) |
				spare_bits_of(bit_planes, i);

		PS_UNROLL
		for (uint32_t plane = width - 1; plane; plane--)
			bits = bits << 8 | ps_chunk_byte(&planes[plane - 1], i);
		bits = bits >> 1 | (bits & 1) << (8 * width - 1);
		chunk.halves[at / 8] = (at % 8 ? chunk.halves[at / 8] : 0) | (uint64_t)bits
										     << at % 8 * 8;
		if (at + width == PS_CHUNK_BYTES)
			checksum += deliver_chunk(block, (run * PS_RUN + i) * width - at, &chunk);
	}
	return checksum;
}

PS_FUNCTION uint64_t unpack_runs(const struct ps_group_thread *thread,
				 const struct unpacking *block,
				 PS_SHARED const struct ps_scan *escapes, uint32_t runs)
{
	uint32_t width = ps_block_width(thread->entry->type);
	uint64_t checksum = 0;

	for (uint32_t run = thread->index; run < runs; run += thread->count) {
		struct cursor cursor;

		find_codes(block, escapes, run, &cursor);
		if (width == 1)
			checksum += unpack_run(block, &cursor, run, 1);
		else if (width == 2)
			checksum += unpack_run(block, &cursor, run, 2);
		else
			checksum += unpack_run(block, &cursor, run, 4);
	}
	return checksum;
}

PS_FUNCTION uint64_t deliver_plain(const struct ps_group_thread *thread,
				   const struct unpacking *block, uint32_t bytes)
{
	uint64_t checksum = 0;

	for (uint32_t at = thread->index * PS_CHUNK_BYTES; at < bytes;
	     at += thread->count * PS_CHUNK_BYTES) {
		union ps_chunk chunk;

		ps_load_chunk(&chunk, block->from + at);
		checksum += deliver_chunk(block, at, &chunk);
	}
	return checksum;
}

/* Gives the counts of escapes that the header claims. Those of a plain block mean nothing. */
PS_FUNCTION uint64_t read_header(const struct ps_group_thread *thread, struct unpacking *block)
{
	PS_GLOBAL const struct ps_block_entry *entry = thread->entry;
	union ps_chunk header;
	uint64_t escapes;

	ps_load_chunk(&header, thread->from);
	escapes = header.halves[1] >> (PS_BLOCK_COUNTS_AT - 8) * 8;
	block->from = thread->from;
	block->to = thread->to;
	block->skip = entry->skip;
	block->end = (uint32_t)entry->skip + entry->length;
	block->spare_bits = ps_block_spare_bits(entry->type);
	block->symbols[0] = (uint32_t)header.halves[0];
	block->symbols[1] = (uint32_t)(header.halves[0] >> 24);
	block->symbols[2] = (uint32_t)(header.halves[0] >> 48 | header.halves[1] << 16);
	ps_block_lay_out(&block->layout, entry->type, entry->bytes, escapes);
	return escapes;
}

/* A block whose escapes are not those of its header has no runs, so no cursor can leave it. */
PS_FUNCTION void unpack(const struct ps_group_thread *thread, PS_SHARED struct ps_scan *scan)
{
	PS_GLOBAL const struct ps_block_entry *entry = thread->entry;
	uint32_t stored = entry->stored_bytes, runs = 0;
	bool plain = stored == ps_block_padded_bytes(entry->type, entry->bytes);
	struct unpacking block;
	uint64_t escapes = read_header(thread, &block), checksum;

	if (!plain && ps_block_is_laid_out(&block.layout, escapes, stored))
		runs = block.layout.elements / PS_RUN;
	for (uint32_t i = thread->index; i < runs; i += thread->count)
		ps_scan_set(scan, i,
			    count_escapes(tier_word(&block, 0, i)) |
				    count_escapes(tier_word(&block, 1, i)) << 16 |
				    (uint64_t)count_escapes(tier_word(&block, 2, i)) << 32);
	if (ps_scan_run(thread, scan, runs) != escapes)
		runs = 0;
	checksum = unpack_runs(thread, &block, scan, runs) +
		   deliver_plain(thread, &block, plain ? stored : 0);
	checksum = ps_group_sum(thread, scan, checksum);
	if (!thread->index && (checksum != entry->checksum || (!plain && !runs)))
		*thread->status = PS_BLOCK_BAD;
}

PS_GROUP_KERNEL(pinstage_unpack, unpack, struct ps_scan)
