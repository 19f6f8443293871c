/* SPDX-License-Identifier: MIT */
#include "codec/filter/types.h"

#include <string.h>

static const struct ps_filter_type *const types[] = {
	&ps_adler32_filter,
	&ps_adler32_end_filter,
	&ps_bitshuffle_filter,
	&ps_bitshuffle_lz4_filter,
	&ps_bitshuffle_zstd_filter,
	&ps_blosc_filter,
	&ps_crc32_filter,
	&ps_crc32_end_filter,
	&ps_crc32c_filter,
	&ps_crc32c_start_filter,
	&ps_deflate_filter,
	&ps_delta_filter,
	&ps_fletcher32_filter,
	&ps_float_predictor_filter,
	&ps_gzip_filter,
	&ps_hdf5_lz4_filter,
	&ps_lz4_filter,
	&ps_lzf_filter,
	&ps_lzw_filter,
	&ps_packbits_filter,
	&ps_shuffle_filter,
	&ps_zlib_filter,
	&ps_zstd_filter,
};

int ps_filter_find(const char *name, const struct ps_filter_type **type)
{
	for (size_t i = 0; i < PS_COUNT(types); i++) {
		if (strcmp(types[i]->name, name) == 0) {
			*type = types[i];
			return types[i]->load ? types[i]->load() : 0;
		}
	}
	return ps_fail(ENOTSUP,
		       "the codec '%.200s' is not known; write the array with one that "
		       "pinstage_tensors_open_chunks(3) lists",
		       name);
}

/* LZW makes 12 bits of a byte, and a gzip header may hold a name and a comment. */
uint64_t ps_compressed_bound(uint64_t bytes)
{
	return bytes + bytes / 2 + bytes / 64 + 4 * PS_KIB;
}

int ps_filter_fail(const struct ps_filter *filter, const char *why)
{
	return ps_fail(EBADMSG, "its %s data is damaged: %s", filter->type->name, why);
}

int ps_filter_fail_room(const struct ps_filter *filter, uint64_t room)
{
	return ps_fail(EBADMSG, "its %s data expands to more than %" PRIu64 " bytes",
		       filter->type->name, room);
}

int ps_hdf5_take_header(const struct ps_filter *filter, struct ps_bytes *from, struct ps_bytes *to,
			uint64_t *block_bytes)
{
	uint64_t length;

	if (!ps_bytes_take_number(from, 8, true, &length) ||
	    !ps_bytes_take_number(from, 4, true, block_bytes))
		return ps_filter_fail_cut(filter);
	return ps_filter_claim(filter, to, length);
}

int ps_hdf5_take_block(const struct ps_filter *filter, struct ps_bytes *from,
		       struct ps_bytes *block)
{
	uint64_t length;

	return ps_bytes_take_number(from, 4, true, &length) && ps_bytes_take(from, length, block)
		       ? 0
		       : ps_filter_fail_cut(filter);
}

int ps_filter_fill(ps_filter_function *decode, const struct ps_filter *filter,
		   struct ps_workspace *workspace, struct ps_bytes from, struct ps_bytes to)
{
	uint64_t room = to.length;
	int err = decode(filter, workspace, from, &to);

	if (!err && to.length != room)
		return ps_filter_fail(filter, "it is shorter than its header says");
	return err;
}
