/* SPDX-License-Identifier: MIT */
/* Checks records against their files, which it reads without the library. */
#ifndef COMMON_VERIFY_RECORD_VERIFY_H
#define COMMON_VERIFY_RECORD_VERIFY_H

#include "common/options.h"

/* The place of one file's records. */
struct shard {
	uint64_t first; /* the number of its first record */
	uint64_t offset;
	uint64_t swap_bytes; /* the size of the numbers that arrive reversed, or 1 */
};

struct records {
	const struct pinstage_field *field; /* only its paths, sizes and header_bytes count */
	const struct pinstage_records_info *index; /* or this, in place of the field */
	const char *const *paths;
	const struct common_options *common;
	struct shard *shards;
	char *chunks;  /* a chunk from the device, and a chunk from the files */
	uint64_t file; /* the only file that is open, since there may be many */
	int fd;
};

/* The field must outlive the records, which must be closed even if opening them fails. */
int records_open(struct records *records, const struct pinstage_field *field);

/* Opens the records in the arrays of .npy files. The library says where those arrays are. */
int records_open_arrays(struct records *records, const struct pinstage_field *field,
			const struct common_options *common);

/* Opens the records of an index, which must outlive them. */
int records_open_index(struct records *records, const struct pinstage_records_info *index);

/* Reads a batch's field back, and checks that it holds the records of these numbers, packed. */
int records_verify(struct records *records, const struct pinstage_batch_field_info *field,
		   const uint64_t *numbers, uint64_t count);

/* Zeroed records may be closed too. */
void records_close(struct records *records);

#endif
