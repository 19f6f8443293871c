/* SPDX-License-Identifier: MIT */
/* The input is a file of gzip or zstd, whose contents are held against a decoder of whole buffers.
 */
#include "fuzz/fuzz.h"
#include "source/source.h"

#include <libdeflate.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#include <zstd.h>

/* A few KiB of zstd can stand for 100 MiB, which would only take time. */
#define MOST_BYTES (1 << 20)

/* Beyond its window, a damaged frame without a checksum decodes by the luck of the buffer. */
#define SMALLEST_WINDOW 1024

static char expected[MOST_BYTES], contents[MOST_BYTES];

static bool decode_members(const uint8_t *data, size_t size, size_t *length)
{
	static struct libdeflate_decompressor *decoder;
	size_t taken, made;

	if (!decoder)
		decoder = libdeflate_alloc_decompressor();
	for (size_t at = *length = 0; at < size; at += taken, *length += made) {
		taken = 1;
		made = 0;
		if (data[at] &&
		    libdeflate_gzip_decompress_ex(decoder, data + at, size - at, expected + *length,
						  MOST_BYTES - *length, &taken, &made))
			return false;
	}
	return true;
}

static bool decode_whole(const uint8_t *data, size_t size, size_t *length)
{
	if (*data == 0x1f)
		return decode_members(data, size, length);
	*length = ZSTD_decompress(expected, SMALLEST_WINDOW, data, size);
	return !ZSTD_isError(*length);
}

/* Decoders differ in what nonsense they pass, such as reserved flags, but never in the result. */
static void check_contents(struct pinstage_file *file, const uint8_t *data, size_t size)
{
	size_t length;

	if (!decode_whole(data, size, &length))
		return;
	REQUIRE(file->bytes == length && ps_file_read(file, contents, 0, length) == 0);
	REQUIRE(memcmp(contents, expected, length) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct pinstage_file_options options = { .struct_size = sizeof(options),
						       .flags = PINSTAGE_FILE_IMMUTABLE };
	struct pinstage_file *file, *decompressed;
	int fd, err;

	if (asks_for_large_window(data, size))
		return 0;
	REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ MOST_BYTES, MOST_BYTES }) == 0);
	fd = memfd_create("input", MFD_CLOEXEC);
	REQUIRE(fd >= 0 && write(fd, data, size) == (ssize_t)size);
	REQUIRE(pinstage_file_wrap(fd, &options, &file) == 0);
	err = pinstage_file_decompress(file, &decompressed);
	if (err) {
		check_refusal(err);
	} else {
		check_contents(decompressed, data, size);
		pinstage_file_release(decompressed);
		examine_bytes("", 0, data, size);
	}
	pinstage_file_release(file);
	close(fd);
	return 0;
}
