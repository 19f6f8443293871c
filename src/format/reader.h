/* SPDX-License-Identifier: MIT */
/* Random access to a file, for the parsers. A file is read and never mapped, so it may shrink. */
#ifndef PS_FORMAT_READER_H
#define PS_FORMAT_READER_H

#include "source/source.h"

#include <pinstage/tensors.h>

/* Twice what the safetensors library accepts. */
#define PS_MAX_HEADER_BYTES UINT64_C(200000000)
#define PS_MAX_TENSORS (UINT64_C(1) << 22)

/* A name from a file, cut so that the cause after it is not lost. */
#define PS_NAME "'%.200s'"

#define PS_FETCH_AGAIN "; if it was downloaded, the download is not complete"

/* The two arguments that stand for a magic string, which may hold NUL. */
#define PS_MAGIC(text) text, sizeof(text) - 1

struct ps_reader {
	struct pinstage_file *file; /* borrowed */
	uint64_t base; /* where an embedded file starts. Parsers count their offsets from there */
	uint64_t file_bytes;
	char *start; /* the start of the file, which moves in memory as it grows */
	uint64_t start_bytes;
	struct ps_held_range *held;
};

/* Words what is wrong with the file, after its name. */
#define ps_reader_fail(reader, errnum, format, ...) \
	ps_fail(errnum, "%s: " format, (reader)->file->name, ##__VA_ARGS__)

/* Puts the file's name before the last error, if there is one. */
static inline int ps_reader_blame(const struct ps_reader *reader, int err)
{
	return err ? ps_reader_fail(reader, -err, "%s", pinstage_last_error()) : 0;
}

/* Reads the first few KiB. -ESPIPE: the file cannot seek. Close the reader also after a failure. */
int ps_reader_open(struct ps_reader *reader, struct pinstage_file *file);

/* The same for a range within the file, which parsers then take for all of it. */
int ps_reader_open_range(struct ps_reader *reader, struct pinstage_file *file, uint64_t base,
			 uint64_t bytes);
void ps_reader_close(struct ps_reader *reader);

/* The next three give -ENODATA for a range that leaves the file. */

/* Extends the start over a range, and reads ahead in proportion to what the start holds. */
int ps_reader_need(struct ps_reader *reader, uint64_t offset, uint64_t length);

/* Gives a range from anywhere in the file. The data stays in place until the reader is closed. */
int ps_reader_hold(struct ps_reader *reader, uint64_t offset, uint64_t length, const char **data);

/* Copies a range from anywhere in the file, and keeps nothing. */
int ps_reader_copy(const struct ps_reader *reader, uint64_t offset, uint64_t length, char *data);

/* Has the start and the held ranges compared again when only the file's ctime moves. */
void ps_reader_guard_header(const struct ps_reader *reader);

/* The next four look only at the start, as far as it has been read. */

bool ps_reader_has(const struct ps_reader *reader, uint64_t at, const char *magic, size_t length);

/* Whether the range is free of control characters. */
bool ps_reader_is_text(const struct ps_reader *reader, uint64_t at, uint64_t length);

/* The offset of the first character, after a byte order mark and spaces. */
uint64_t ps_reader_text_start(const struct ps_reader *reader);

/* Whether the first eight bytes have a NUL. A length or a version has one, and text has none. */
bool ps_reader_starts_binary(const struct ps_reader *reader);

/* Gives the first offset from at on that has no space, tab or line break, or else the end. */
static inline uint64_t ps_skip_space(const char *text, uint64_t at, uint64_t end)
{
	while (at < end &&
	       (text[at] == ' ' || text[at] == '\n' || text[at] == '\r' || text[at] == '\t'))
		at++;
	return at;
}

/* Decodes an unsigned number of up to 8 bytes. */
static inline uint64_t ps_decode(const char *data, unsigned int bytes, bool big_endian)
{
	uint64_t number = 0;

	for (unsigned int i = 0; i < bytes; i++)
		number = number << 8 | (unsigned char)data[big_endian ? i : bytes - 1 - i];
	return number;
}

#endif
