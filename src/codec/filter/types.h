/* SPDX-License-Identifier: MIT */
/* These are the rows of the table of filters, and what their files share. */
#ifndef PS_CODEC_FILTER_TYPES_H
#define PS_CODEC_FILTER_TYPES_H

#include "codec/filter/filter.h"

extern const struct ps_filter_type ps_adler32_filter, ps_adler32_end_filter, ps_bitshuffle_filter,
	ps_bitshuffle_lz4_filter, ps_bitshuffle_zstd_filter, ps_blosc_filter, ps_crc32_filter,
	ps_crc32_end_filter, ps_crc32c_filter, ps_crc32c_start_filter, ps_deflate_filter,
	ps_delta_filter, ps_fletcher32_filter, ps_float_predictor_filter, ps_gzip_filter,
	ps_hdf5_lz4_filter, ps_lz4_filter, ps_lzf_filter, ps_lzw_filter, ps_packbits_filter,
	ps_shuffle_filter, ps_zlib_filter, ps_zstd_filter;

/* These decode a bare block and bare frames, for the filters that wrap them. */
ps_filter_function ps_lz4_decode_block, ps_zstd_decode;

/* Puts the planes of the first, second and further bytes of so many elements together again. */
void ps_unshuffle(char *to, const char *from, uint64_t elements, uint64_t element_bytes);

/* Moves so many bytes from the front of the rest to the part. Returns false if there are fewer. */
static inline bool ps_bytes_take(struct ps_bytes *rest, uint64_t length, struct ps_bytes *part)
{
	if (length > rest->length)
		return false;
	*part = (struct ps_bytes){ rest->data, length };
	rest->data += length;
	rest->length -= length;
	return true;
}

/* Takes an unsigned number of up to 8 bytes in the same way. */
static inline bool ps_bytes_take_number(struct ps_bytes *rest, unsigned int bytes, bool big_endian,
					uint64_t *number)
{
	struct ps_bytes part;

	*number = 0;
	if (!ps_bytes_take(rest, bytes, &part))
		return false;
	for (unsigned int i = 0; i < bytes; i++)
		*number = *number << 8 | (unsigned char)part.data[big_endian ? i : bytes - 1 - i];
	return true;
}

static inline void ps_put_little_endian_32(char *to, uint32_t number)
{
	for (unsigned int i = 0; i < sizeof(number); i++)
		to[i] = (char)(number >> 8 * i);
}

/* Shortens the room to a length, or words that there is too little. */
static inline int ps_filter_claim(const struct ps_filter *filter, struct ps_bytes *to,
				  uint64_t length)
{
	if (length > to->length)
		return ps_filter_fail_room(filter, to->length);
	to->length = length;
	return 0;
}

static inline int ps_filter_fail_cut(const struct ps_filter *filter)
{
	return ps_filter_fail(filter, "it ends too soon");
}

static inline int ps_filter_fail_too_large(const struct ps_filter *filter)
{
	return ps_fail(EFBIG, "%s takes less than 2 GiB at a time; use smaller chunks",
		       filter->type->name);
}

/*
 * HDF5's filters for LZ4 and the bit shuffle start with the decoded length and that of a block.
 * This takes both, and shortens the room to the first.
 */
int ps_hdf5_take_header(const struct ps_filter *filter, struct ps_bytes *from, struct ps_bytes *to,
			uint64_t *block_bytes);

/* Each of their blocks starts with its stored length. */
int ps_hdf5_take_block(const struct ps_filter *filter, struct ps_bytes *from,
		       struct ps_bytes *block);

/* Decodes a block that must fill its room. */
int ps_filter_fill(ps_filter_function *decode, const struct ps_filter *filter,
		   struct ps_workspace *workspace, struct ps_bytes from, struct ps_bytes to);

#endif
