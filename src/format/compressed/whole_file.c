/* SPDX-License-Identifier: MIT */
#include "format/compressed/whole_file.h"

#include "base/thread.h"
#include "format/compressed/decompressed.h"

#include <pinstage/format.h>

/* pzstd begins a file with a frame that is to be skipped, whose first byte has four free bits. */
static bool is_zstd(const struct ps_reader *reader)
{
	return ps_reader_has(reader, 0, PS_MAGIC("\x28\xb5\x2f\xfd")) ||
	       (ps_reader_has(reader, 1, PS_MAGIC("\x2a\x4d\x18")) &&
		(reader->start[0] & 0xf0) == 0x50);
}

/* A safetensors header can have the magic as its length, but then has text where gzip has flags. */
static bool is_gzip(const struct ps_reader *reader)
{
	return ps_reader_has(reader, 0, PS_MAGIC("\x1f\x8b\x08")) &&
	       (reader->start_bytes <= 8 || !ps_reader_is_text(reader, 8, 1));
}

bool ps_reader_is_compressed(const struct ps_reader *reader)
{
	return is_zstd(reader) || is_gzip(reader);
}

static struct ps_compressed stream_of(const struct ps_reader *reader)
{
	return (struct ps_compressed){ .method = is_zstd(reader) ? PS_STREAM_ZSTD : PS_STREAM_GZIP,
				       .length = reader->file_bytes };
}

int ps_reader_peek_contents(const struct ps_reader *reader, char *data, uint64_t *length)
{
	const struct ps_compressed stream = stream_of(reader);

	return ps_reader_blame(reader, ps_stream_peek(reader->file, &stream, data, length));
}

static int decompress_file(const struct ps_reader *reader, struct pinstage_file **contents)
{
	const struct ps_compressed stream = stream_of(reader);

	if (!ps_reader_is_compressed(reader))
		return ps_fail(EBADMSG,
			       "%s is compressed with neither gzip nor zstd; load it as it is",
			       reader->file->name);
	return ps_decompressed_of_stream(reader->file, &stream, contents);
}

int ps_reader_decompress(struct ps_reader *reader)
{
	struct pinstage_file *contents;
	int err = decompress_file(reader, &contents);

	if (err)
		return err;
	ps_reader_guard_header(reader);
	ps_reader_close(reader);
	pinstage_file_release(reader->file);
	return ps_reader_open(reader, contents);
}

int pinstage_file_decompress(struct pinstage_file *file, struct pinstage_file **contents)
{
	struct pinstage_file_info info = { .struct_size = sizeof(info) };
	struct ps_reader reader;
	/* The query brings the file's size up to date. */
	int err = contents ? pinstage_file_query(file, &info) : ps_fail_null("the out-pointer");

	if (err)
		return err;
	if (info.flags & PINSTAGE_FILE_WRITE)
		return ps_fail(EBADF,
			       "%s is open for writing; open it for reading to decompress it",
			       file->name);
	if (info.flags & PINSTAGE_FILE_SEQUENTIAL)
		return ps_fail(ESPIPE, "%s cannot seek; decompress it with 'gzip -d' or 'zstd -d'",
			       file->name);
	err = ps_file_watch_version(file, ps_now());
	if (err)
		return err;
	err = ps_reader_open(&reader, file);
	if (!err)
		err = decompress_file(&reader, contents);
	ps_reader_close(&reader);
	return err;
}
