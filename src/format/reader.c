/* SPDX-License-Identifier: MIT */
#include "format/reader.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_READ (4 * PS_KIB)

struct ps_held_range {
	struct ps_held_range *older;
	uint64_t offset, length;
	char data[];
};

static int extend_start(struct ps_reader *reader, uint64_t end)
{
	char *start = realloc(reader->start, ps_max(end, 1));
	int err;

	if (!start)
		return ps_fail_memory();
	reader->start = start;
	err = ps_file_read(reader->file, start + reader->start_bytes,
			   reader->base + reader->start_bytes, end - reader->start_bytes);
	if (!err)
		reader->start_bytes = end;
	return err;
}

int ps_reader_open(struct ps_reader *reader, struct pinstage_file *file)
{
	return ps_reader_open_range(reader, file, 0, file->bytes);
}

int ps_reader_open_range(struct ps_reader *reader, struct pinstage_file *file, uint64_t base,
			 uint64_t bytes)
{
	*reader = (struct ps_reader){ .file = file, .base = base, .file_bytes = bytes };
	if (ps_file_sequential(file))
		return ps_fail(ESPIPE, "%s cannot seek, which tensors need; copy it to a file",
			       file->name);
	return extend_start(reader, ps_min(FIRST_READ, reader->file_bytes));
}

void ps_reader_close(struct ps_reader *reader)
{
	while (reader->held) {
		struct ps_held_range *range = reader->held;

		reader->held = range->older;
		free(range);
	}
	free(reader->start);
}

/* The range is to be part of a buffer of so many bytes. */
static int check_range(const struct ps_reader *reader, uint64_t offset, uint64_t length,
		       uint64_t buffer_bytes)
{
	if (!ps_range_within(offset, length, reader->file_bytes))
		return ps_reader_fail(reader, ENODATA,
				      "it ends after %" PRIu64
				      " bytes, but its header needs %" PRIu64
				      " from offset %" PRIu64 PS_FETCH_AGAIN,
				      reader->file_bytes, length, offset);
	if (buffer_bytes > PS_MAX_HEADER_BYTES)
		return ps_reader_fail(reader, EFBIG,
				      "its header is longer than the limit of %" PRIu64
				      " bytes; split the file",
				      PS_MAX_HEADER_BYTES);
	return 0;
}

int ps_reader_need(struct ps_reader *reader, uint64_t offset, uint64_t length)
{
	uint64_t most = ps_min(reader->file_bytes, PS_MAX_HEADER_BYTES);
	int err;

	if (ps_range_within(offset, length, reader->start_bytes))
		return 0;
	err = check_range(reader, offset, length, offset + length);
	return err ? err
		   : extend_start(reader, ps_clamp(2 * reader->start_bytes, offset + length, most));
}

int ps_reader_copy(const struct ps_reader *reader, uint64_t offset, uint64_t length, char *data)
{
	int err;

	if (ps_range_within(offset, length, reader->start_bytes)) {
		memcpy(data, reader->start + offset, length);
		return 0;
	}
	err = check_range(reader, offset, length, 0);
	return err ? err : ps_file_read(reader->file, data, reader->base + offset, length);
}

static int add_held_range(struct ps_reader *reader, uint64_t offset, uint64_t length)
{
	struct ps_held_range *range;
	int err = check_range(reader, offset, length, length);

	if (err)
		return err;
	range = malloc(sizeof(*range) + length);
	if (!range)
		return ps_fail_memory();
	*range = (struct ps_held_range){ reader->held, offset, length };
	err = ps_reader_copy(reader, offset, length, range->data);
	if (err)
		free(range);
	else
		reader->held = range;
	return err;
}

/* A parser asks again for what its probe has read. */
int ps_reader_hold(struct ps_reader *reader, uint64_t offset, uint64_t length, const char **data)
{
	const struct ps_held_range *range = reader->held;
	int err;

	while (range && (range->offset != offset || range->length != length))
		range = range->older;
	err = range ? 0 : add_held_range(reader, offset, length);
	if (!err)
		*data = (range ? range : reader->held)->data;
	return err;
}

void ps_reader_guard_header(const struct ps_reader *reader)
{
	ps_file_add_header(reader->file, reader->base, reader->start, reader->start_bytes);
	for (const struct ps_held_range *range = reader->held; range; range = range->older)
		ps_file_add_header(reader->file, reader->base + range->offset, range->data,
				   range->length);
}

bool ps_reader_has(const struct ps_reader *reader, uint64_t at, const char *magic, size_t length)
{
	return ps_range_within(at, length, reader->start_bytes) &&
	       memcmp(reader->start + at, magic, length) == 0;
}

bool ps_reader_is_text(const struct ps_reader *reader, uint64_t at, uint64_t length)
{
	for (uint64_t i = at; i < ps_min(at + length, reader->start_bytes); i++) {
		unsigned char byte = (unsigned char)reader->start[i];

		if (byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r')
			return false;
	}
	return true;
}

uint64_t ps_reader_text_start(const struct ps_reader *reader)
{
	return ps_skip_space(reader->start,
			     ps_reader_has(reader, 0, PS_MAGIC("\xef\xbb\xbf")) ? 3 : 0,
			     reader->start_bytes);
}

bool ps_reader_starts_binary(const struct ps_reader *reader)
{
	return memchr(reader->start, 0, ps_min(reader->start_bytes, sizeof(uint64_t)));
}
