/* SPDX-License-Identifier: MIT */
#include "format/reader.h"

#include <stdlib.h>

#define FIRST_READ (4 * PS_KIB)

static int read_up_to(struct ps_header *header, uint64_t end)
{
	char *data = realloc(header->data, ps_max(end, 1));
	int err;

	if (!data)
		return ps_fail_memory();
	header->data = data;
	err = ps_file_read(header->file, data + header->bytes, header->bytes, end - header->bytes);
	if (!err)
		header->bytes = end;
	return err;
}

int ps_header_open(struct ps_header *header, struct pinstage_file *file)
{
	*header = (struct ps_header){ .file = file, .file_bytes = file->bytes };
	if (ps_file_sequential(file))
		return ps_fail(ESPIPE, "%s cannot seek, which tensors need; copy it to a file",
			       file->name);
	return read_up_to(header, ps_min(FIRST_READ, header->file_bytes));
}

int ps_header_need(struct ps_header *header, uint64_t offset, uint64_t length)
{
	uint64_t most = ps_min(header->file_bytes, PS_MAX_HEADER_BYTES);

	if (ps_range_within(offset, length, header->bytes))
		return 0;
	if (!ps_range_within(offset, length, header->file_bytes))
		return ps_header_fail(header, ENODATA,
				      "it ends after %" PRIu64
				      " bytes, but its header needs %" PRIu64
				      " from offset %" PRIu64 PS_FETCH_AGAIN,
				      header->file_bytes, length, offset);
	if (offset + length > most)
		return ps_header_fail(header, EFBIG,
				      "its header is longer than the limit of %" PRIu64
				      " bytes; split the file",
				      PS_MAX_HEADER_BYTES);
	return read_up_to(header, ps_clamp(2 * header->bytes, offset + length, most));
}
