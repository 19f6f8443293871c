/* SPDX-License-Identifier: MIT */
/* Blosc's functions with a context share no state, and with one thread they start none. */
#include "codec/filter/libraries.h"
#include "codec/filter/types.h"

#define HIGHEST_LEVEL 9

static int decode_blosc(const struct ps_filter *filter, struct ps_workspace *workspace,
			struct ps_bytes from, struct ps_bytes *to)
{
	size_t length;
	int err;

	(void)workspace;
	if (ps_blosc.blosc_cbuffer_validate(from.data, from.length, &length))
		return ps_filter_fail(filter, "it lacks a header that gives its length");
	err = ps_filter_claim(filter, to, length);
	if (!err && ps_blosc.blosc_decompress_ctx(from.data, to->data, length, 1) != (int)length)
		return ps_filter_fail(filter, "a block does not decompress");
	return err;
}

static int encode_blosc(const struct ps_filter *filter, struct ps_workspace *workspace,
			struct ps_bytes from, struct ps_bytes *to)
{
	const char *compressor = *filter->compressor ? filter->compressor : "lz4";
	int written;

	(void)workspace;
	if (from.length > BLOSC_MAX_BUFFERSIZE)
		return ps_filter_fail_too_large(filter);
	if (filter->level < 0 || filter->level > HIGHEST_LEVEL)
		return ps_fail(EINVAL, "blosc has the levels 0 to %d, not %d", HIGHEST_LEVEL,
			       filter->level);
	if (ps_blosc.blosc_compname_to_compcode(compressor) < 0)
		return ps_fail(ENOTSUP, "blosc has no compressor '%s'; use lz4 or zstd",
			       compressor);
	written = ps_blosc.blosc_compress_ctx(filter->level, (int)filter->shuffle,
					      ps_max(filter->element_bytes, 1), from.length,
					      from.data, to->data, ps_min(to->length, INT_MAX),
					      compressor, filter->block_bytes, 1);
	return ps_filter_claim(filter, to, written > 0 ? (uint64_t)written : UINT64_MAX);
}

const struct ps_filter_type ps_blosc_filter = {
	.name = "blosc",
	.load = ps_load_blosc,
	.bound = ps_compressed_bound,
	.decode = decode_blosc,
	.encode = encode_blosc,
};
