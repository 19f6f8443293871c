/* SPDX-License-Identifier: MIT */
/* Streams that libdeflate and libzstd write, and Zarr's documents. All is owned by the scope. */
#ifndef TESTS_SUPPORT_TENSOR_COMPRESSED_H
#define TESTS_SUPPORT_TENSOR_COMPRESSED_H

#include "support/tensor/archive.h"

/* Each appends one gzip member, or one zstd frame with a checksum. */
typedef void put_stream(struct blob *file, const void *bytes, uint64_t size);
put_stream put_gzip, put_zstd;

/* Gives the contents as two members or frames. */
struct blob *compress_blob(put_stream *put, const struct blob *contents);

/* Adds a deflated member, and gives the offset of its stream. */
uint64_t zip_deflated_member(struct zip *zip, const char *name, const struct blob *data);

/* Writes json_text() under a key of a folder, and gives the folder back. */
const char *write_key(const char *folder, const char *key, const char *text);

/* These make the metadata of an array of one axis, in json_text()'s spelling. */
#define ZARR2(dtype, fill, more)                                               \
	"{`zarr_format`:2,`shape`:[2],`chunks`:[2],`order`:`C`,`dtype`:" dtype \
	",`fill_value`:" fill ",`compressor`:null" more "}"
#define ZARR3(data_type, fill, codecs, more)                                           \
	"{`zarr_format`:3,`node_type`:`array`,`shape`:[2],`data_type`:" data_type      \
	",`fill_value`:" fill ",`chunk_key_encoding`:{`name`:`default`},`chunk_grid`:" \
	"{`name`:`regular`,`configuration`:{`chunk_shape`:[2]}},`codecs`:[" codecs "]" more "}"

#endif
