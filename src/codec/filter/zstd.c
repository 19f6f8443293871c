/* SPDX-License-Identifier: MIT */
#include "codec/filter/libraries.h"
#include "codec/filter/types.h"

static int take_result(const struct ps_filter *filter, size_t result, struct ps_bytes *to)
{
	switch (ps_zstd.ZSTD_getErrorCode(result)) {
	case ZSTD_error_no_error:
		to->length = result;
		return 0;
	case ZSTD_error_memory_allocation:
		return ps_fail_memory();
	case ZSTD_error_dstSize_tooSmall:
		return ps_filter_fail_room(filter, to->length);
	case ZSTD_error_srcSize_wrong:
		return ps_filter_fail(filter, "it ends too soon, or other bytes follow it");
	default:
		return ps_filter_fail(filter, ps_zstd.ZSTD_getErrorName(result));
	}
}

int ps_zstd_decode(const struct ps_filter *filter, struct ps_workspace *workspace,
		   struct ps_bytes from, struct ps_bytes *to)
{
	if (!workspace->zstd_decoder)
		workspace->zstd_decoder = ps_zstd.ZSTD_createDCtx();
	if (!workspace->zstd_decoder)
		return ps_fail_memory();
	return take_result(filter,
			   ps_zstd.ZSTD_decompressDCtx(workspace->zstd_decoder, to->data,
						       to->length, from.data, from.length),
			   to);
}

static int encode_zstd(const struct ps_filter *filter, struct ps_workspace *workspace,
		       struct ps_bytes from, struct ps_bytes *to)
{
	ZSTD_CCtx *context = workspace->zstd_encoder;

	if (!context)
		context = workspace->zstd_encoder = ps_zstd.ZSTD_createCCtx();
	if (!context)
		return ps_fail_memory();
	ps_zstd.ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, filter->level);
	ps_zstd.ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, filter->checksum);
	return take_result(
		filter,
		ps_zstd.ZSTD_compress2(context, to->data, to->length, from.data, from.length), to);
}

const struct ps_filter_type ps_zstd_filter = {
	.name = "zstd",
	.load = ps_load_zstd,
	.bound = ps_compressed_bound,
	.decode = ps_zstd_decode,
	.encode = encode_zstd,
};
