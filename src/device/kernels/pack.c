/* SPDX-License-Identifier: MIT */
/*
 * The pack kernel stores blocks that have been measured. It reads each byte of a block once, and
 * writes only the stored size, so a block that has changed meanwhile merely sets the status.
 */
#ifndef __OPENCL_VERSION__
#include "device/kernels/elements.h"
#endif

struct packing {
	struct ps_scan scan;
	uint8_t exponents[PS_RUN][PS_MAX_RUNS];
	uint8_t ranks[PS_EXPONENTS]; /* An exponent's place among the symbols, or their number. */
};

/* This is what a run of elements gives to the planes and to the first tier. */
struct split_run {
	union ps_chunk planes[3];
	uint64_t bit_planes; /* 16 bits of each, those of the first lowest */
	uint32_t codes;
	uint64_t escapes;
};

PS_FUNCTION void rank_exponents(const struct ps_group_thread *thread,
				PS_SHARED struct packing *shared)
{
	for (uint32_t exponent = thread->index; exponent < PS_EXPONENTS;
	     exponent += thread->count) {
		uint32_t rank = 0;

		while (rank < PS_BLOCK_SYMBOLS && thread->entry->symbols[rank] != exponent)
			rank++;
		shared->ranks[exponent] = (uint8_t)rank;
	}
}

PS_FUNCTION uint32_t code_in_tier(uint32_t rank, uint32_t tier)
{
	return rank - tier * PS_ESCAPE < PS_ESCAPE ? rank - tier * PS_ESCAPE : PS_ESCAPE;
}

PS_FUNCTION void add_head(struct split_run *split, uint64_t head, uint32_t rank, uint32_t i)
{
	split->bit_planes |= ((head & 1) | (head & 2) << 15 | (head & 4) << 30 | (head & 8) << 45)
			     << i;
	split->codes |= code_in_tier(rank, 0) << 2 * i;
	PS_UNROLL
	for (uint32_t tier = 0; tier < PS_TIERS; tier++)
		split->escapes += (uint64_t)(rank >= (tier + 1) * PS_ESCAPE) << 16 * tier;
}

PS_FUNCTION void store_run(const struct ps_group_thread *thread,
			   const struct ps_block_layout *layout, const struct split_run *split,
			   uint32_t run, uint32_t width)
{
	PS_GLOBAL uint16_t *bit_planes = (PS_GLOBAL uint16_t *)(thread->to + layout->bit_planes);

	PS_UNROLL
	for (uint32_t plane = 0; plane + 1 < width; plane++)
		ps_store_chunk(thread->to + (PS_BLOCK_HEADER_BYTES + run * PS_RUN +
					     plane * layout->elements),
			       &split->planes[plane]);
	PS_NO_UNROLL
	for (uint32_t plane = 0; plane < ps_block_spare_bits(thread->entry->type); plane++)
		bit_planes[plane * (layout->elements / PS_RUN) + run] =
			(uint16_t)(split->bit_planes >> 16 * plane);
	((PS_GLOBAL uint32_t *)(thread->to + layout->tiers[0]))[run] = split->codes;
}

/* The width is a constant wherever this is inlined, so that every array stays in registers. */
PS_FUNCTION uint64_t split_run(const struct ps_group_thread *thread,
			       PS_SHARED struct packing *shared,
			       const struct ps_block_layout *layout, uint32_t run, uint32_t width)
{
	uint32_t spare_bits = ps_block_spare_bits(thread->entry->type);
	union ps_chunk chunk = { .halves = { 0, 0 } };
	struct split_run split = { .planes = { chunk, chunk, chunk } };
	uint64_t checksum = 0;

	PS_UNROLL
	for (uint32_t i = 0; i < PS_RUN; i++) {
		uint32_t offset = (run * PS_RUN + i) * width, at = i * width % PS_CHUNK_BYTES, bits;

		if (!at) {
			ps_load_padded(&chunk, thread, offset);
			checksum += ps_chunk_checksum(&chunk, offset);
		}
		bits = ps_rotated_element(&chunk, at, width);
		PS_UNROLL
		for (uint32_t plane = 0; plane + 1 < width; plane++, bits >>= 8)
			split.planes[plane].halves[i / 8] |= (uint64_t)(bits & 0xff) << i % 8 * 8;
		shared->exponents[i][run] = (uint8_t)(bits >> spare_bits);
		add_head(&split, bits, shared->ranks[bits >> spare_bits], i);
	}
	store_run(thread, layout, &split, run, width);
	ps_scan_set(&shared->scan, run, split.escapes);
	return checksum;
}

PS_FUNCTION uint64_t split_runs(const struct ps_group_thread *thread,
				PS_SHARED struct packing *shared,
				const struct ps_block_layout *layout, uint32_t runs)
{
	uint32_t width = ps_block_width(thread->entry->type);
	uint64_t checksum = 0;

	for (uint32_t run = thread->index; run < runs; run += thread->count) {
		if (width == 1)
			checksum += split_run(thread, shared, layout, run, 1);
		else if (width == 2)
			checksum += split_run(thread, shared, layout, run, 2);
		else
			checksum += split_run(thread, shared, layout, run, 4);
	}
	return checksum;
}

/* Writes the header, and clears all that follows the first tier. */
PS_FUNCTION void begin_escapes(const struct ps_group_thread *thread,
			       const struct ps_block_layout *layout, uint64_t escapes)
{
	for (uint32_t at = thread->index; at < PS_BLOCK_HEADER_BYTES; at += thread->count) {
		if (at < PS_BLOCK_SYMBOLS)
			thread->to[at] = thread->entry->symbols[at];
		else
			thread->to[at] = (uint8_t)(escapes << 8 >> 8 * (at - PS_BLOCK_SYMBOLS));
	}
	for (uint32_t at = layout->tiers[1] + 4 * thread->index; at < layout->bytes;
	     at += 4 * thread->count)
		*(PS_GLOBAL uint32_t *)(thread->to + at) = 0;
}

/* Neighbouring runs share words. A word past the end of the tier gets no bit, and is left alone. */
PS_FUNCTION void store_codes(PS_GLOBAL uint8_t *tier, uint32_t at, uint32_t codes)
{
	PS_GLOBAL uint32_t *word = (PS_GLOBAL uint32_t *)tier + at / PS_RUN;
	uint64_t bits = (uint64_t)codes << at % PS_RUN * 2;

	if ((uint32_t)bits)
		ps_atomic_or(word, (uint32_t)bits);
	if (bits >> 32)
		ps_atomic_or(word + 1, (uint32_t)(bits >> 32));
}

PS_FUNCTION void store_escapes(const struct ps_group_thread *thread,
			       PS_SHARED const struct packing *shared,
			       const struct ps_block_layout *layout, uint32_t run)
{
	uint64_t before = ps_scan_before(&shared->scan, run);
	uint32_t rest = layout->tiers[PS_TIERS] + ps_block_escapes(before, PS_TIERS - 1);
	uint32_t second = 0, third = 0;

	PS_NO_UNROLL
	for (uint32_t i = 0, seconds = 0, thirds = 0; i < PS_RUN; i++) {
		uint32_t exponent = shared->exponents[i][run], rank = shared->ranks[exponent];

		if (rank >= PS_ESCAPE)
			second |= code_in_tier(rank, 1) << 2 * seconds++;
		if (rank >= 2 * PS_ESCAPE)
			third |= code_in_tier(rank, 2) << 2 * thirds++;
		if (rank == PS_BLOCK_SYMBOLS)
			thread->to[rest++] = (uint8_t)exponent;
	}
	store_codes(thread->to + layout->tiers[1], ps_block_escapes(before, 0), second);
	store_codes(thread->to + layout->tiers[2], ps_block_escapes(before, 1), third);
}

PS_FUNCTION uint64_t store_plain(const struct ps_group_thread *thread, uint32_t bytes)
{
	uint64_t checksum = 0;

	for (uint32_t at = thread->index * PS_CHUNK_BYTES; at < bytes;
	     at += thread->count * PS_CHUNK_BYTES) {
		union ps_chunk chunk;

		ps_load_padded(&chunk, thread, at);
		ps_store_chunk(thread->to + at, &chunk);
		checksum += ps_chunk_checksum(&chunk, at);
	}
	return checksum;
}

/* The planes and the first tier lie where they do whatever the escapes are. */
PS_FUNCTION void pack(const struct ps_group_thread *thread, PS_SHARED struct packing *shared)
{
	PS_GLOBAL const struct ps_block_entry *entry = thread->entry;
	uint32_t stored = entry->stored_bytes, runs;
	bool plain = stored == ps_block_padded_bytes(entry->type, entry->bytes);
	struct ps_block_layout layout;
	uint64_t checksum, escapes;

	ps_block_lay_out(&layout, entry->type, entry->bytes, 0);
	runs = plain ? 0 : layout.elements / PS_RUN;
	rank_exponents(thread, shared);
	ps_barrier();
	checksum =
		split_runs(thread, shared, &layout, runs) + store_plain(thread, plain ? stored : 0);
	escapes = ps_scan_run(thread, &shared->scan, runs);
	ps_block_lay_out(&layout, entry->type, entry->bytes, escapes);
	if (layout.bytes != stored)
		runs = 0;
	if (runs)
		begin_escapes(thread, &layout, escapes);
	ps_barrier();
	for (uint32_t run = thread->index; run < runs; run += thread->count)
		store_escapes(thread, shared, &layout, run);
	checksum = ps_group_sum(thread, &shared->scan, checksum);
	if (!thread->index && (checksum != entry->checksum || (!plain && !runs)))
		*thread->status = PS_BLOCK_BAD;
}

PS_GROUP_KERNEL(pinstage_pack, pack, struct packing)
