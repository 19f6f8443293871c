/* SPDX-License-Identifier: MIT */
/* Types of elements, under the names that safetensors gives them. */
#ifndef COMMON_ARRAY_DTYPE_H
#define COMMON_ARRAY_DTYPE_H

#include <pinstage.h>

struct dtype {
	const char *name;
	unsigned int bits;
	unsigned int components; /* numbers in an element: 2 if it is complex */
	/* The pixel that holds one. Unsigned integers stand in for channels that images lack. */
	struct pinstage_format format;
};

/* Ends with one that has no name. */
extern const struct dtype dtypes[];

/* In either case. NULL if there is none. */
const struct dtype *dtype_named(const char *name);

/* What changes its byte order: an enum pinstage_conversion. */
uint32_t dtype_swap(const struct dtype *dtype);

#endif
