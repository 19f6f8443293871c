/* SPDX-License-Identifier: MIT */
#ifndef PS_CODEC_CHUNKS_TRANSPOSE_H
#define PS_CODEC_CHUNKS_TRANSPOSE_H

#include "codec/chunks/array.h"

/* Copies a chunk from the order of its array's layout, which must have one, into C order. */
void ps_chunk_transpose(const struct ps_chunked_array *array, char *to, const char *from);

#endif
