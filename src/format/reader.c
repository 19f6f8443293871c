/* SPDX-License-Identifier: MIT */
#include "format/reader.h"

#include <stdlib.h>

#define FIRST_READ (4 * PS_KIB)

static int read_up_to(struct ps_reader *reader, uint64_t end)
{
	char *data = realloc(reader->data, ps_max(end, 1));
	int err;

	if (!data)
		return ps_fail_memory();
	reader->data = data;
	err = ps_file_read(reader->file, data + reader->bytes, reader->bytes, end - reader->bytes);
	if (!err)
		reader->bytes = end;
	return err;
}

int ps_reader_open(struct ps_reader *reader, struct pinstage_file *file)
{
	*reader = (struct ps_reader){ .file = file, .file_bytes = file->bytes };
	if (ps_file_sequential(file))
		return ps_fail(ESPIPE, "%s cannot seek, which tensors need; copy it to a file",
			       file->name);
	return read_up_to(reader, ps_min(FIRST_READ, reader->file_bytes));
}

int ps_reader_need(struct ps_reader *reader, uint64_t offset, uint64_t length)
{
	uint64_t most = ps_min(reader->file_bytes, PS_MAX_HEADER_BYTES);

	if (ps_range_within(offset, length, reader->bytes))
		return 0;
	if (!ps_range_within(offset, length, reader->file_bytes))
		return ps_reader_fail(reader, ENODATA,
				      "it ends after %" PRIu64
				      " bytes, but its header needs %" PRIu64
				      " from offset %" PRIu64 PS_FETCH_AGAIN,
				      reader->file_bytes, length, offset);
	if (offset + length > most)
		return ps_reader_fail(reader, EFBIG,
				      "its header is longer than the limit of %" PRIu64
				      " bytes; split the file",
				      PS_MAX_HEADER_BYTES);
	return read_up_to(reader, ps_clamp(2 * reader->bytes, offset + length, most));
}
