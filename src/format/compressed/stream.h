/* SPDX-License-Identifier: MIT */
/* A stream is a compressed range of a file, of any size, which is decoded from its start. */
#ifndef PS_FORMAT_COMPRESSED_STREAM_H
#define PS_FORMAT_COMPRESSED_STREAM_H

#include "source/source.h"

enum ps_stream_method {
	PS_STREAM_STORED,  /* This is a member of a zip archive that is not compressed. */
	PS_STREAM_DEFLATE, /* This is one that is. */
	PS_STREAM_GZIP,	   /* There may be several members. */
	PS_STREAM_ZSTD,	   /* There may be several frames. */
};

struct ps_compressed {
	enum ps_stream_method method;
	uint64_t offset;
	uint64_t length;
	uint32_t crc; /* A zip archive has this checksum of a member's contents. */
};

/* A sink takes the contents in order. */
struct ps_stream_sink {
	int (*take)(void *context, const char *data, uint64_t offset, uint64_t length);
	void *context;
	/* Unless this is 0, decoding stops after so many bytes, and no checksum is verified. */
	uint64_t enough;
};

/*
 * Decodes a stream that is not stored, in bounded memory, and gives the size of what the sink got.
 * Gives -EBADMSG for damage and -ENODATA for a stream that is cut short, without the file's name.
 */
int ps_stream_decode(struct pinstage_file *file, const struct ps_compressed *stream,
		     const struct ps_stream_sink *sink, uint64_t *bytes);

/* Copies the start of the contents, unverified. The length is first that of the room, and not 0. */
int ps_stream_peek(struct pinstage_file *file, const struct ps_compressed *stream, char *data,
		   uint64_t *length);

#endif
