/* SPDX-License-Identifier: MIT */
/*
 * The blocks of a packed file, as the kernels and their twins on the host see them.
 * pinstage-packed(7) specifies the format, which is frozen.
 */
#ifndef PS_DEVICE_KERNELS_BLOCK_H
#define PS_DEVICE_KERNELS_BLOCK_H

#ifndef __OPENCL_VERSION__
#include "device/kernels/dialect.h"
#endif

#define PS_BLOCK_BYTES 32768
#define PS_BLOCK_ELEMENTS 16384

/* A block is padded with zeros to a multiple of so many elements, and a tier with codes of 0. */
#define PS_BLOCK_PADDING 32

#define PS_BLOCK_HEADER_BYTES 16
#define PS_BLOCK_COUNTS_AT 10
#define PS_BLOCK_ALIGNMENT 16

/* Each tier has codes of two bits: three for its own exponents, and an escape to the next tier. */
#define PS_TIERS 3
#define PS_ESCAPE 3
#define PS_BLOCK_SYMBOLS (PS_TIERS * PS_ESCAPE)
#define PS_EXPONENTS 256

/* The status after a block that has been damaged, or has changed since it was measured. */
#define PS_BLOCK_BAD 1

enum ps_block_type {
	PS_BLOCK_PLAIN,
	PS_BLOCK_BF16,
	PS_BLOCK_F16,
	PS_BLOCK_F32,
	PS_BLOCK_F8_E4M3,
	PS_BLOCK_F8_E5M2,
	PS_BLOCK_TYPES,
};

/* One entry of a block kernel's table. It has the size and the two ends of a ps_kernel_entry. */
struct ps_block_entry {
	uint64_t to;
	uint64_t from;
	uint64_t checksum; /* Measuring sets this, the stored bytes and the symbols. */
	uint32_t stored_bytes;
	uint16_t bytes;
	uint16_t skip; /* Unpacking leaves out so many bytes, and then delivers the length. */
	uint16_t length;
	uint8_t type;
	uint8_t symbols[PS_BLOCK_SYMBOLS];
	uint32_t reserved;
};

/* Where the parts of a packed block lie, in bytes from its start. */
struct ps_block_layout {
	uint32_t elements; /* with the padding, and so the distance between two byte planes */
	uint32_t bit_planes;
	uint32_t tiers[PS_TIERS + 1]; /* The exponents that escape every tier come last. */
	uint32_t bytes;
};

PS_FUNCTION uint32_t ps_block_width(uint32_t type)
{
	if (type == PS_BLOCK_F32)
		return 4;
	return type == PS_BLOCK_BF16 || type == PS_BLOCK_F16 ? 2 : 1;
}

/* The bits that share a byte with the exponent, once the sign has been rotated to the end. */
PS_FUNCTION uint32_t ps_block_spare_bits(uint32_t type)
{
	if (type == PS_BLOCK_F8_E4M3)
		return 4;
	return type == PS_BLOCK_F16 || type == PS_BLOCK_F8_E5M2 ? 3 : 0;
}

/* The size of every block of a span but the last. */
PS_FUNCTION uint32_t ps_block_full_bytes(uint32_t type)
{
	return type >= PS_BLOCK_F8_E4M3 ? PS_BLOCK_ELEMENTS : PS_BLOCK_BYTES;
}

PS_FUNCTION uint32_t ps_block_round(uint32_t value, uint32_t power_of_two)
{
	return (value + power_of_two - 1) & ~(power_of_two - 1);
}

/* A block that is stored plain has this size, and one that is packed is smaller. */
PS_FUNCTION uint32_t ps_block_padded_bytes(uint32_t type, uint32_t bytes)
{
	return ps_block_round(bytes, PS_BLOCK_PADDING * ps_block_width(type));
}

/* The escapes of each tier are counted in 16 bits of one number, those of the first lowest. */
PS_FUNCTION uint32_t ps_block_escapes(uint64_t escapes, uint32_t tier)
{
	return (uint32_t)(escapes >> 16 * tier) & 0xffff;
}

PS_FUNCTION void ps_block_lay_out(struct ps_block_layout *layout, uint32_t type, uint32_t bytes,
				  uint64_t escapes)
{
	uint32_t width = ps_block_width(type);
	uint32_t elements = ps_block_padded_bytes(type, bytes) >> width / 2;

	layout->elements = elements;
	layout->bit_planes = PS_BLOCK_HEADER_BYTES + (width - 1) * elements;
	layout->tiers[0] = layout->bit_planes + ps_block_spare_bits(type) * elements / 8;
	layout->tiers[1] = layout->tiers[0] + elements / 4;
	PS_UNROLL
	for (uint32_t tier = 1; tier < PS_TIERS; tier++)
		layout->tiers[tier + 1] =
			layout->tiers[tier] +
			ps_block_round(ps_block_escapes(escapes, tier - 1), PS_BLOCK_PADDING) / 4;
	layout->bytes =
		ps_block_round(layout->tiers[PS_TIERS] + ps_block_escapes(escapes, PS_TIERS - 1),
			       PS_BLOCK_ALIGNMENT);
}

/* Returns whether the counts in a block's header give it the size that the index does. */
PS_FUNCTION bool ps_block_is_laid_out(const struct ps_block_layout *layout, uint64_t escapes,
				      uint32_t stored_bytes)
{
	return layout->bytes == stored_bytes && ps_block_escapes(escapes, 0) <= layout->elements &&
	       ps_block_escapes(escapes, 1) <= ps_block_escapes(escapes, 0) &&
	       ps_block_escapes(escapes, 2) <= ps_block_escapes(escapes, 1);
}

/* A checksum is the sum of these terms, so that any number of threads can share it. */
PS_FUNCTION uint64_t ps_checksum_term(uint64_t word, uint64_t index)
{
	uint64_t x = word + (index + 1) * 0x9e3779b97f4a7c15UL;

	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9UL;
	x = (x ^ x >> 27) * 0x94d049bb133111ebUL;
	return x ^ x >> 31;
}

#endif
