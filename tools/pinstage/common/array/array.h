/* SPDX-License-Identifier: MIT */
/* A raw array in a file, and the box of it that is wanted. Axes are listed slowest first. */
#ifndef COMMON_ARRAY_ARRAY_H
#define COMMON_ARRAY_ARRAY_H

#include "common/array/cast.h"
#include "common/array/slice.h"

#include <stdbool.h>

#define MAX_RANK 3

struct array {
	const struct dtype *dtype; /* a type of whole bytes, or NULL if there is no array */
	bool swap;
	struct cast cast;
	unsigned int rank;
	struct axis axes[MAX_RANK]; /* with a lower rank, the first are dropped axes of size 1 */
};

struct dimensions {
	unsigned int rank;
	uint64_t sizes[MAX_RANK]; /* the box's sizes come last, after as many 1s as needed */
};

/* Returns an array whose box is the whole array. */
struct array array_whole(const struct dtype *dtype, const uint64_t *sizes, unsigned int rank);

/* Returns the array as device memory holds it, after any swap and cast. */
struct array array_delivered(const struct array *array);

/* These three count the file's bytes. */
uint64_t array_element_bytes(const struct array *array);
uint64_t array_bytes(const struct array *array);
uint64_t array_box_bytes(const struct array *array);

struct dimensions array_dimensions(const struct array *array);
struct dimensions array_box_dimensions(const struct array *array);

/*
 * Returns the offset in the array of a byte of the packed box. *run gets the number of bytes that
 * are contiguous from there.
 */
uint64_t array_locate(const struct array *array, uint64_t at, uint64_t *run);

#endif
