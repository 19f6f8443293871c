/* SPDX-License-Identifier: MIT */
/* Types of elements, under the names that safetensors gives them. */
#ifndef COMMON_ARRAY_DTYPE_H
#define COMMON_ARRAY_DTYPE_H

#include <pinstage.h>

struct dtype {
	const char *name;
	uint32_t kind; /* enum pinstage_dtype_kind */
	unsigned int bits;
	unsigned int components; /* numbers in an element: 2 if it is complex */
	/* The pixel that holds an element. Unsigned integers replace channels that images lack. */
	struct pinstage_format format;
};

/* The library's types that safetensors has. The list ends with one that has no name. */
const struct dtype *dtype_list(void);

/* Takes any name that pinstage_dtype_query() does. Gives NULL if the list has no such type. */
const struct dtype *dtype_named(const char *name);

/* Returns the enum pinstage_conversion that changes the type's byte order. */
uint32_t dtype_swap(const struct dtype *dtype);

#endif
