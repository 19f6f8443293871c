/* SPDX-License-Identifier: MIT */
#ifndef PS_TENSOR_CHUNKS_TABLE_H
#define PS_TENSOR_CHUNKS_TABLE_H

#include "tensor/catalogue.h"

/* Fills an empty catalogue from a caller's table of chunks, and seals it. There is a path. */
int ps_chunk_table_add(struct pinstage_tensors *tensors, const char *const *paths, uint64_t count,
		       const struct pinstage_chunked_array *theirs);

#endif
