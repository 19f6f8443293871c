/* SPDX-License-Identifier: MIT */
#include "support/tensor/compressed.h"

#include "support/harness/scope.h"

#include <libdeflate.h>
#include <zstd.h>

static uint64_t room_for(uint64_t size)
{
	return size + size / 8 + KIB;
}

static void put_deflated(struct blob *file, const void *bytes, uint64_t size, bool as_gzip)
{
	struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(1);
	char *stream = own_memory(room_for(size));
	size_t length = (as_gzip ? libdeflate_gzip_compress : libdeflate_deflate_compress)(
		compressor, bytes, size, stream, room_for(size));

	libdeflate_free_compressor(compressor);
	CHECK(length);
	put_bytes(file, stream, length);
}

void put_gzip(struct blob *file, const void *bytes, uint64_t size)
{
	put_deflated(file, bytes, size, true);
}

void put_zstd(struct blob *file, const void *bytes, uint64_t size)
{
	ZSTD_CCtx *context = ZSTD_createCCtx();
	char *stream = own_memory(room_for(size));
	size_t length;

	ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
	length = ZSTD_compress2(context, stream, room_for(size), bytes, size);
	ZSTD_freeCCtx(context);
	CHECK(!ZSTD_isError(length));
	put_bytes(file, stream, length);
}

struct blob *compress_blob(put_stream *put, const struct blob *contents)
{
	struct blob *file = make_blob("");
	uint64_t first = contents->size / 3;

	put(file, contents->bytes, first);
	put(file, contents->bytes + first, contents->size - first);
	return file;
}

uint64_t zip_deflated_member(struct zip *zip, const char *name, const struct blob *data)
{
	struct blob *stream = make_blob("");

	put_deflated(stream, data->bytes, data->size, false);
	return zip_stream(zip, name, data, stream);
}

const char *write_key(const char *folder, const char *key, const char *text)
{
	write_blob(formatted("%s/%s", folder, key), make_blob(json_text(text)));
	return folder;
}
