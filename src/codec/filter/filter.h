/* SPDX-License-Identifier: MIT */
/*
 * A filter turns a whole chunk's bytes into others on a CPU: it compresses them, reorders them or
 * adds a checksum. The public API and the formats call it a codec; within the library that word is
 * taken by what works on units of a piece. Errors name neither the chunk nor its file.
 */
#ifndef PS_CODEC_FILTER_FILTER_H
#define PS_CODEC_FILTER_FILTER_H

#include "base/arith.h"
#include "base/error.h"

struct ps_bytes {
	char *data;
	uint64_t length;
};

/* These numbers are Blosc's. */
enum ps_blosc_shuffle {
	PS_NO_SHUFFLE,
	PS_BYTE_SHUFFLE,
	PS_BIT_SHUFFLE,
};

struct ps_filter {
	const struct ps_filter_type *type;
	uint32_t element_bytes; /* This and the next two are as in struct pinstage_codec. */
	uint32_t distance;
	uint64_t row_elements;
	uint64_t block_bytes; /* Blosc and the bit shuffle work in blocks. 0 is their default. */
	bool big_endian;      /* The numbers are stored so. */

	/* Only encoding uses the rest. */
	int level;	     /* This has the meaning that the filter's library gives it. */
	bool checksum;	     /* A zstd frame gets one. */
	char compressor[12]; /* Blosc uses this one, and "lz4" if the name is empty. */
	enum ps_blosc_shuffle shuffle;
};

/* A workspace keeps the libraries' contexts and scratch memory for one thread. It starts as 0. */
struct ps_workspace {
	void *zstd_decoder, *zstd_encoder;
	void *deflate_decoder, *deflate_encoder;
	int deflate_level;
	struct ps_bytes scratch[2];
};

/*
 * Reads from and writes to, which do not overlap. The length of to is the room at first, and what
 * was written afterwards. Decoding gives -EBADMSG for bad input, and for too little room.
 */
typedef int ps_filter_function(const struct ps_filter *filter, struct ps_workspace *workspace,
			       struct ps_bytes from, struct ps_bytes *to);

struct ps_filter_type {
	const char *name;
	/* Opens the library that the filter needs, if this is not NULL. */
	int (*load)(void);
	/* Returns the most that any writer makes of so many bytes. NULL means as many. */
	uint64_t (*bound)(uint64_t bytes);
	ps_filter_function *decode;
	/* A checksum has this in place of decode. It narrows the bytes to those that it covers. */
	int (*verify)(const struct ps_filter *filter, struct ps_bytes *bytes);
	ps_filter_function *encode; /* This is NULL if the library only reads the filter. */
	const void *variant;	    /* Filters that share their functions differ in this. */
};

/* Gives -ENOTSUP, with the name, for a filter that is not in the table, and loads any other. */
int ps_filter_find(const char *name, const struct ps_filter_type **type);

/* This bound leaves room for the worst of the compressors, and for their headers. */
uint64_t ps_compressed_bound(uint64_t bytes);

/* Both word bad input, and give -EBADMSG. */
int ps_filter_fail(const struct ps_filter *filter, const char *why);
int ps_filter_fail_room(const struct ps_filter *filter, uint64_t room);

#endif
