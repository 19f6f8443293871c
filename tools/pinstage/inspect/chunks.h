/* SPDX-License-Identifier: MIT */
/* What inspect says of a tensor that is stored in chunks. */
#ifndef INSPECT_CHUNKS_H
#define INSPECT_CHUNKS_H

#include "common/catalogue.h"

struct chunk_notes {
	char text[400];
};

/* Gives words such as "level 0, chunks of 64 x 64, zstd" for the table. */
struct chunk_notes describe_chunks(const struct catalogue *catalogue, uint64_t index);

/* Prints further members of the tensor's JSON object, each after a comma. */
void print_chunks_json(const struct catalogue *catalogue, uint64_t index);

#endif
