/* SPDX-License-Identifier: MIT */
/* A block of LZ4 does not hold its own length, so numcodecs and HDF5 each put a header before it.
 */
#include "codec/filter/libraries.h"
#include "codec/filter/types.h"

#include <string.h>

#define LENGTH_BYTES 4

int ps_lz4_decode_block(const struct ps_filter *filter, struct ps_workspace *workspace,
			struct ps_bytes from, struct ps_bytes *to)
{
	int written;

	(void)workspace;
	if (from.length > INT_MAX || to->length > INT_MAX)
		return ps_filter_fail(filter, "a block is longer than any can be");
	written =
		ps_lz4.LZ4_decompress_safe(from.data, to->data, (int)from.length, (int)to->length);
	if (written < 0)
		return ps_filter_fail(filter, "a block does not decompress");
	to->length = (uint64_t)written;
	return 0;
}

static int decode_lz4(const struct ps_filter *filter, struct ps_workspace *workspace,
		      struct ps_bytes from, struct ps_bytes *to)
{
	uint64_t length;
	int err = ps_bytes_take_number(&from, LENGTH_BYTES, false, &length)
			  ? ps_filter_claim(filter, to, length)
			  : ps_filter_fail_cut(filter);

	return err ? err : ps_filter_fill(ps_lz4_decode_block, filter, workspace, from, *to);
}

/* The level is LZ4's acceleration. */
static int encode_lz4(const struct ps_filter *filter, struct ps_workspace *workspace,
		      struct ps_bytes from, struct ps_bytes *to)
{
	int written = 0;

	(void)workspace;
	if (from.length > LZ4_MAX_INPUT_SIZE)
		return ps_filter_fail_too_large(filter);
	if (to->length > LENGTH_BYTES) {
		ps_put_little_endian_32(to->data, (uint32_t)from.length);
		written = ps_lz4.LZ4_compress_fast(
			from.data, to->data + LENGTH_BYTES, (int)from.length,
			(int)ps_min(to->length - LENGTH_BYTES, INT_MAX), filter->level);
	}
	return ps_filter_claim(filter, to, written ? LENGTH_BYTES + (uint64_t)written : UINT64_MAX);
}

/* A block that compression would not shorten is stored as it is. */
static int decode_hdf5_lz4(const struct ps_filter *filter, struct ps_workspace *workspace,
			   struct ps_bytes from, struct ps_bytes *to)
{
	uint64_t block_bytes = 0;
	int err = ps_hdf5_take_header(filter, &from, to, &block_bytes);

	if (!err && !block_bytes)
		return ps_filter_fail(filter, "its blocks are empty");
	for (uint64_t done = 0; !err && done < to->length; done += block_bytes) {
		struct ps_bytes room = { to->data + done, ps_min(block_bytes, to->length - done) };
		struct ps_bytes block;

		err = ps_hdf5_take_block(filter, &from, &block);
		if (!err && block.length == room.length)
			memcpy(room.data, block.data, block.length);
		else if (!err)
			err = ps_filter_fill(ps_lz4_decode_block, filter, workspace, block, room);
	}
	return err;
}

const struct ps_filter_type ps_lz4_filter = {
	.name = "lz4",
	.load = ps_load_lz4,
	.bound = ps_compressed_bound,
	.decode = decode_lz4,
	.encode = encode_lz4,
};

const struct ps_filter_type ps_hdf5_lz4_filter = {
	.name = "hdf5-lz4",
	.load = ps_load_lz4,
	.bound = ps_compressed_bound,
	.decode = decode_hdf5_lz4,
};
