/* SPDX-License-Identifier: MIT */
/* --shape, --dtype, --slice and --swap, which follow NumPy, and --cast. */
#ifndef COMMON_ARRAY_ARRAY_OPTIONS_H
#define COMMON_ARRAY_ARRAY_OPTIONS_H

#include "common/array/array.h"

struct array_options {
	const char *shape, *dtype, *slice, *cast;
	bool swap;
};

/* Leaves the array unchanged if none of the options was given. */
int array_from_options(struct array *array, const struct array_options *options);

/* Reads the value of --dtype, which is a type of whole bytes by any of its names. */
int parse_dtype(const char *name, const struct dtype **dtype);

#endif
