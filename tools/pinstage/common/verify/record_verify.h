/* SPDX-License-Identifier: MIT */
/* Records of one size in files, found and read without the library, so as to check it. */
#ifndef COMMON_VERIFY_RECORD_VERIFY_H
#define COMMON_VERIFY_RECORD_VERIFY_H

#include "common/options.h"

/* Where a file's records are. */
struct shard {
	uint64_t first; /* the number of its first record */
	uint64_t offset;
	uint64_t swap_bytes; /* of the numbers that arrive reversed; 1 if none do */
};

struct records {
	const struct pinstage_field *field; /* only its paths, sizes and header_bytes count */
	const struct common_options *common;
	struct shard *shards;
	char *chunks;  /* one from the device, and one from the files */
	uint64_t file; /* the only one that is open, since there may be many */
	int fd;
};

/* The field must outlive them. They must be closed even if this fails. */
int records_open(struct records *records, const struct pinstage_field *field);

/* The same for .npy files, whose records are in their arrays. The library says where those are. */
int records_open_arrays(struct records *records, const struct pinstage_field *field,
			const struct common_options *common);

/* Reads a buffer back and checks that it starts with the records of these numbers, packed. */
int records_verify(struct records *records, struct pinstage_buffer *buffer, const uint64_t *numbers,
		   uint64_t count);

/* Safe on zeroed ones. */
void records_close(struct records *records);

#endif
