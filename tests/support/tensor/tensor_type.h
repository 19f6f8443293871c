/* SPDX-License-Identifier: MIT */
/* The types of elements, as the formats' own readers define them. */
#ifndef TESTS_SUPPORT_TENSOR_TENSOR_TYPE_H
#define TESTS_SUPPORT_TENSOR_TENSOR_TYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NOT_IN_GGUF (-1)

struct tensor_type {
	const char *name;
	uint64_t block_elements, block_bytes;
	bool in_safetensors;
	int gguf;	 /* its number there */
	const char *npy; /* its descr without the byte order, or NULL */
};

extern const struct tensor_type tensor_types[];
extern const size_t tensor_type_count;

const struct tensor_type *type_named(const char *name);

/* The size of what is reversed in big-endian data: an element, or half a complex one. */
uint64_t swapped_bytes(const struct tensor_type *type);

#endif
