/* SPDX-License-Identifier: MIT */
/* A file of gzip or zstd is one stream, whose contents may have any format. */
#ifndef PS_FORMAT_COMPRESSED_WHOLE_FILE_H
#define PS_FORMAT_COMPRESSED_WHOLE_FILE_H

#include "format/reader.h"

/* Returns whether the file starts as one of gzip or zstd does. */
bool ps_reader_is_compressed(const struct ps_reader *reader);

/* Copies the start of such a file's contents, unverified. The length is first that of the room. */
int ps_reader_peek_contents(const struct ps_reader *reader, char *data, uint64_t *length);

/*
 * Decodes such a file, and has the reader read its contents from then on. The reader's owner owns
 * the reader's file, which is replaced on success.
 */
int ps_reader_decompress(struct ps_reader *reader);

#endif
