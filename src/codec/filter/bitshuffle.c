/* SPDX-License-Identifier: MIT */
/*
 * HDF5's bit shuffle works in blocks of a multiple of eight elements. A block stores bit 0 of the
 * first byte of all its elements, then bit 1, and so on, and may then be compressed. Up to seven
 * elements at the end are stored as they are. The filter's own library needs all of HDF5.
 */
#include "codec/filter/libraries.h"
#include "codec/filter/types.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_BLOCK_BYTES 8192
#define LEAST_DEFAULT_ELEMENTS 128

struct decoder {
	const struct ps_filter *filter;
	struct ps_workspace *workspace;
	ps_filter_function *decompress; /* This may be NULL. */
	uint64_t element_bytes;
	char *planes, *decompressed; /* Each has room for a block. */
};

/* Transposes a square of bits by exchanging its corners, in squares of 2, 4 and 8. */
static uint64_t transpose_bits(uint64_t square)
{
	uint64_t swapped = (square ^ square >> 7) & UINT64_C(0x00aa00aa00aa00aa);

	square ^= swapped ^ swapped << 7;
	swapped = (square ^ square >> 14) & UINT64_C(0x0000cccc0000cccc);
	square ^= swapped ^ swapped << 14;
	swapped = (square ^ square >> 28) & UINT64_C(0x00000000f0f0f0f0);
	return square ^ swapped ^ swapped << 28;
}

/* The planes of bits become planes of bytes, which the byte shuffle then undoes. */
static void unshuffle_block(const struct decoder *decoder, const char *from, struct ps_bytes to)
{
	uint64_t elements = to.length / decoder->element_bytes;

	for (uint64_t plane = 0; plane < to.length; plane += elements)
		ps_unshuffle(decoder->planes + plane, from + plane, elements / 8, 8);
	for (uint64_t at = 0, square; at < to.length; at += sizeof(square)) {
		memcpy(&square, decoder->planes + at, sizeof(square));
		square = htole64(transpose_bits(le64toh(square)));
		memcpy(decoder->planes + at, &square, sizeof(square));
	}
	ps_unshuffle(to.data, decoder->planes, elements, decoder->element_bytes);
}

static int decode_block(const struct decoder *decoder, struct ps_bytes *from, struct ps_bytes to)
{
	struct ps_bytes block = { decoder->decompressed, to.length }, stored;
	int err;

	if (!decoder->decompress) {
		err = ps_bytes_take(from, to.length, &block) ? 0
							     : ps_filter_fail_cut(decoder->filter);
	} else {
		err = ps_hdf5_take_block(decoder->filter, from, &stored);
		if (!err)
			err = ps_filter_fill(decoder->decompress, decoder->filter,
					     decoder->workspace, stored, block);
	}
	if (!err)
		unshuffle_block(decoder, block.data, to);
	return err;
}

static int decode_blocks(struct decoder decoder, uint64_t block_bytes, struct ps_bytes from,
			 struct ps_bytes to)
{
	uint64_t size = ps_max(decoder.filter->element_bytes, 1), unit = 8 * size;
	struct ps_bytes block;
	int err = 0;

	if (!block_bytes)
		block_bytes = ps_max(ps_round_down(DEFAULT_BLOCK_BYTES, unit),
				     LEAST_DEFAULT_ELEMENTS * size);
	if (block_bytes % unit || to.length % size)
		return ps_filter_fail(decoder.filter, "its blocks do not suit its elements");
	block_bytes = ps_min(block_bytes, ps_round_down(to.length, unit));
	decoder.element_bytes = size;
	decoder.planes = malloc(2 * block_bytes + 1);
	if (!decoder.planes)
		return ps_fail_memory();
	decoder.decompressed = decoder.planes + block_bytes;
	while (!err && to.length >= unit &&
	       ps_bytes_take(&to, ps_min(block_bytes, ps_round_down(to.length, unit)), &block))
		err = decode_block(&decoder, &from, block);
	free(decoder.planes);
	if (!err && from.length != to.length)
		err = ps_filter_fail(decoder.filter, "it ends too soon, or other bytes follow it");
	if (!err)
		memcpy(to.data, from.data, to.length);
	return err;
}

static int decode_plain(const struct ps_filter *filter, struct ps_workspace *workspace,
			struct ps_bytes from, struct ps_bytes *to)
{
	struct decoder decoder = { .filter = filter, .workspace = workspace };
	int err = ps_filter_claim(filter, to, from.length);

	return err ? err : decode_blocks(decoder, filter->block_bytes, from, *to);
}

static int decode_compressed(const struct ps_filter *filter, struct ps_workspace *workspace,
			     struct ps_bytes from, struct ps_bytes *to)
{
	struct decoder decoder = {
		.filter = filter,
		.workspace = workspace,
		.decompress = filter->type == &ps_bitshuffle_lz4_filter ? ps_lz4_decode_block
									: ps_zstd_decode,
	};
	uint64_t block_bytes = 0;
	int err = ps_hdf5_take_header(filter, &from, to, &block_bytes);

	return err ? err : decode_blocks(decoder, block_bytes, from, *to);
}

/* A block may be as short as eight bytes, and each has a length and perhaps a frame of its own. */
static uint64_t blocks_bound(uint64_t bytes)
{
	return ps_compressed_bound(bytes) + 2 * bytes;
}

const struct ps_filter_type ps_bitshuffle_filter = {
	.name = "bitshuffle",
	.decode = decode_plain,
};

const struct ps_filter_type ps_bitshuffle_lz4_filter = {
	.name = "bitshuffle-lz4",
	.load = ps_load_lz4,
	.bound = blocks_bound,
	.decode = decode_compressed,
};

const struct ps_filter_type ps_bitshuffle_zstd_filter = {
	.name = "bitshuffle-zstd",
	.load = ps_load_zstd,
	.bound = blocks_bound,
	.decode = decode_compressed,
};
