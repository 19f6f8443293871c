/* SPDX-License-Identifier: MIT */
/*
 * A decompressed file is a source that has the contents of another file's streams, end to end. A
 * stream cannot be entered in the middle, and has its checksum at the end. So each is decoded once,
 * whole, into a spool, before any of its bytes is given out.
 */
#ifndef PS_FORMAT_COMPRESSED_DECOMPRESSED_H
#define PS_FORMAT_COMPRESSED_DECOMPRESSED_H

#include "format/compressed/stream.h"

/* Makes a file of one stream, which is decoded at once. */
int ps_decompressed_of_stream(struct pinstage_file *stored, const struct ps_compressed *stream,
			      struct pinstage_file **out);

/* Makes an empty file for members of an archive, which are decoded when they are first read. */
int ps_decompressed_new(struct pinstage_file *archive, struct pinstage_file **out);

/* Appends a member whose contents have so many bytes. Errors call it by the name, which is cut. */
int ps_decompressed_add(struct pinstage_file *base, const struct ps_compressed *stream,
			uint64_t bytes, const char *name, size_t name_bytes);

/* Copies the start of the last member, without decoding the rest or verifying its checksum. */
int ps_decompressed_peek(struct pinstage_file *base, char *data, uint64_t length);

bool ps_file_is_decompressed(const struct pinstage_file *file);

#endif
