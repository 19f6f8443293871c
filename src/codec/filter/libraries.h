/* SPDX-License-Identifier: MIT */
/*
 * The filters' libraries are opened on first use, so that a program without chunks loads none. Each
 * has a table of its functions, which may be called once its ps_load_ function has given 0.
 */
#ifndef PS_CODEC_FILTER_LIBRARIES_H
#define PS_CODEC_FILTER_LIBRARIES_H

#include <blosc.h>
#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <libdeflate.h>
#include <liblzf/lzf.h>
#include <lz4.h>
#include <zstd.h>
#include <zstd_errors.h>

/* clang-format off */
#define PS_BLOSC_FUNCTIONS(X) \
	X(blosc_cbuffer_validate) \
	X(blosc_compname_to_compcode) \
	X(blosc_compress_ctx) \
	X(blosc_decompress_ctx)

#define PS_DEFLATE_FUNCTIONS(X) \
	X(libdeflate_adler32) \
	X(libdeflate_alloc_compressor) \
	X(libdeflate_alloc_decompressor) \
	X(libdeflate_crc32) \
	X(libdeflate_deflate_compress) \
	X(libdeflate_deflate_decompress_ex) \
	X(libdeflate_free_compressor) \
	X(libdeflate_free_decompressor) \
	X(libdeflate_gzip_compress) \
	X(libdeflate_gzip_decompress_ex) \
	X(libdeflate_zlib_compress) \
	X(libdeflate_zlib_decompress_ex)

#define PS_ISAL_FUNCTIONS(X) \
	X(crc32_iscsi) \
	X(isal_gzip_header_init) \
	X(isal_inflate) \
	X(isal_inflate_init) \
	X(isal_read_gzip_header)

#define PS_LZ4_FUNCTIONS(X) \
	X(LZ4_compress_fast) \
	X(LZ4_decompress_safe)

#define PS_LZF_FUNCTIONS(X) \
	X(lzf_decompress)

#define PS_ZSTD_FUNCTIONS(X) \
	X(ZSTD_CCtx_setParameter) \
	X(ZSTD_DCtx_setParameter) \
	X(ZSTD_compress2) \
	X(ZSTD_createCCtx) \
	X(ZSTD_createDCtx) \
	X(ZSTD_decompressDCtx) \
	X(ZSTD_decompressStream) \
	X(ZSTD_freeCCtx) \
	X(ZSTD_freeDCtx) \
	X(ZSTD_getErrorCode) \
	X(ZSTD_getErrorName)

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the name is declared */
#define PS_MEMBER(name) __typeof__(&name) name;
extern struct ps_blosc { PS_BLOSC_FUNCTIONS(PS_MEMBER) } ps_blosc;
extern struct ps_deflate { PS_DEFLATE_FUNCTIONS(PS_MEMBER) } ps_deflate;
extern struct ps_isal { PS_ISAL_FUNCTIONS(PS_MEMBER) } ps_isal;
extern struct ps_lz4 { PS_LZ4_FUNCTIONS(PS_MEMBER) } ps_lz4;
extern struct ps_lzf { PS_LZF_FUNCTIONS(PS_MEMBER) } ps_lzf;
extern struct ps_zstd { PS_ZSTD_FUNCTIONS(PS_MEMBER) } ps_zstd;
#undef PS_MEMBER
/* clang-format on */

/* These give -ELIBACC, with the package to install, for a library that is missing or too old. */
int ps_load_blosc(void);
int ps_load_deflate(void);
int ps_load_isal(void);
int ps_load_lz4(void);
int ps_load_lzf(void);
int ps_load_zstd(void);

#endif
