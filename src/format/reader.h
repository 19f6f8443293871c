/* SPDX-License-Identifier: MIT */
/* The start of a tensor file, which is read as far as its parser needs. */
#ifndef PS_FORMAT_READER_H
#define PS_FORMAT_READER_H

#include "source/local/channel.h"

#include <pinstage/tensors.h>

/* Twice what the safetensors library accepts. */
#define PS_MAX_HEADER_BYTES UINT64_C(200000000)
#define PS_MAX_TENSORS (UINT64_C(1) << 22)

/* A name from a file, cut so that the cause after it is not lost. */
#define PS_NAME "'%.200s'"

#define PS_FETCH_AGAIN "; if it was downloaded, the download is not complete"

struct ps_reader {
	struct pinstage_file *file;
	uint64_t file_bytes;
	char *data; /* moves as it grows; the caller frees it */
	uint64_t bytes;
};

/* What is wrong with the file, after its name. */
#define ps_reader_fail(reader, errnum, format, ...) \
	ps_fail(errnum, "%s: " format, (reader)->file->name, ##__VA_ARGS__)

/* Reads the first few KiB. -ESPIPE if the file cannot seek. Free the data also after a failure. */
int ps_reader_open(struct ps_reader *reader, struct pinstage_file *file);

/* Has the data hold this range. It reads ahead, in proportion to what it has. */
int ps_reader_need(struct ps_reader *reader, uint64_t offset, uint64_t length);

/* An unsigned number of up to 8 bytes. */
static inline uint64_t ps_decode(const char *data, unsigned int bytes, bool big_endian)
{
	uint64_t number = 0;

	for (unsigned int i = 0; i < bytes; i++)
		number = number << 8 | (unsigned char)data[big_endian ? i : bytes - 1 - i];
	return number;
}

#endif
