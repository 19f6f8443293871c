/* SPDX-License-Identifier: MIT */
/* A DEFLATE stream is stored bare, or inside the header and checksum of gzip or of zlib. */
#include "codec/filter/libraries.h"
#include "codec/filter/types.h"

#define HIGHEST_LEVEL 12

typedef __typeof__(libdeflate_gzip_decompress_ex) inflate_function;
typedef __typeof__(libdeflate_gzip_compress) deflate_function;

/* Decodes one stream, and drops it from the front of the input. */
static int inflate_stream(inflate_function *inflate, const struct ps_filter *filter,
			  struct ps_workspace *workspace, struct ps_bytes *from,
			  struct ps_bytes *to)
{
	enum libdeflate_result result;
	struct ps_bytes stream;
	size_t read, written;

	if (!workspace->deflate_decoder)
		workspace->deflate_decoder = ps_deflate.libdeflate_alloc_decompressor();
	if (!workspace->deflate_decoder)
		return ps_fail_memory();
	result = inflate(workspace->deflate_decoder, from->data, from->length, to->data, to->length,
			 &read, &written);
	if (result == LIBDEFLATE_INSUFFICIENT_SPACE)
		return ps_filter_fail_room(filter, to->length);
	if (result != LIBDEFLATE_SUCCESS || !ps_bytes_take(from, read, &stream))
		return ps_filter_fail(filter, "it ends too soon, or fails its checks");
	to->length = written;
	return 0;
}

/* A gzip file is any number of members, each of which may be followed by zeros. */
static int decode_gzip(const struct ps_filter *filter, struct ps_workspace *workspace,
		       struct ps_bytes from, struct ps_bytes *to)
{
	uint64_t done = 0;

	do {
		struct ps_bytes member = { to->data + done, to->length - done };
		int err = inflate_stream(ps_deflate.libdeflate_gzip_decompress_ex, filter,
					 workspace, &from, &member);

		if (err)
			return err;
		done += member.length;
		for (; from.length && !*from.data; from.length--)
			from.data++;
	} while (from.length);
	to->length = done;
	return 0;
}

static int decode_zlib(const struct ps_filter *filter, struct ps_workspace *workspace,
		       struct ps_bytes from, struct ps_bytes *to)
{
	return inflate_stream(ps_deflate.libdeflate_zlib_decompress_ex, filter, workspace, &from,
			      to);
}

static int decode_bare(const struct ps_filter *filter, struct ps_workspace *workspace,
		       struct ps_bytes from, struct ps_bytes *to)
{
	return inflate_stream(ps_deflate.libdeflate_deflate_decompress_ex, filter, workspace, &from,
			      to);
}

static int deflate_stream(deflate_function *deflate, const struct ps_filter *filter,
			  struct ps_workspace *workspace, struct ps_bytes from, struct ps_bytes *to)
{
	size_t written;

	if (filter->level < 0 || filter->level > HIGHEST_LEVEL)
		return ps_fail(EINVAL, "%s has the levels 0 to %d, not %d", filter->type->name,
			       HIGHEST_LEVEL, filter->level);
	if (!workspace->deflate_encoder || workspace->deflate_level != filter->level) {
		ps_deflate.libdeflate_free_compressor(workspace->deflate_encoder);
		workspace->deflate_encoder = ps_deflate.libdeflate_alloc_compressor(filter->level);
		workspace->deflate_level = filter->level;
	}
	if (!workspace->deflate_encoder)
		return ps_fail_memory();
	written = deflate(workspace->deflate_encoder, from.data, from.length, to->data, to->length);
	return ps_filter_claim(filter, to, written ? written : UINT64_MAX);
}

static int encode_gzip(const struct ps_filter *filter, struct ps_workspace *workspace,
		       struct ps_bytes from, struct ps_bytes *to)
{
	return deflate_stream(ps_deflate.libdeflate_gzip_compress, filter, workspace, from, to);
}

static int encode_zlib(const struct ps_filter *filter, struct ps_workspace *workspace,
		       struct ps_bytes from, struct ps_bytes *to)
{
	return deflate_stream(ps_deflate.libdeflate_zlib_compress, filter, workspace, from, to);
}

static int encode_bare(const struct ps_filter *filter, struct ps_workspace *workspace,
		       struct ps_bytes from, struct ps_bytes *to)
{
	return deflate_stream(ps_deflate.libdeflate_deflate_compress, filter, workspace, from, to);
}

const struct ps_filter_type ps_gzip_filter = {
	.name = "gzip",
	.load = ps_load_deflate,
	.bound = ps_compressed_bound,
	.decode = decode_gzip,
	.encode = encode_gzip,
};

const struct ps_filter_type ps_zlib_filter = {
	.name = "zlib",
	.load = ps_load_deflate,
	.bound = ps_compressed_bound,
	.decode = decode_zlib,
	.encode = encode_zlib,
};

const struct ps_filter_type ps_deflate_filter = {
	.name = "deflate",
	.load = ps_load_deflate,
	.bound = ps_compressed_bound,
	.decode = decode_bare,
	.encode = encode_bare,
};
