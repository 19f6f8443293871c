/* SPDX-License-Identifier: MIT */
/* Types of elements, under the names that safetensors gives them. */
#ifndef COMMON_ARRAY_DTYPE_H
#define COMMON_ARRAY_DTYPE_H

#include <pinstage.h>

struct dtype {
	const char *name;
	unsigned int bits;
	unsigned int components; /* numbers in an element: 2 if it is complex */
	/* The pixel that holds an element. Unsigned integers replace channels that images lack. */
	struct pinstage_format format;
};

/* The table ends with a type that has no name. */
extern const struct dtype dtypes[];

/* Finds a type by its name, in either case. Returns NULL if there is none. */
const struct dtype *dtype_named(const char *name);

/* Returns the enum pinstage_conversion that changes the type's byte order. */
uint32_t dtype_swap(const struct dtype *dtype);

#endif
