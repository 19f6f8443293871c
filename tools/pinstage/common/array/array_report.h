/* SPDX-License-Identifier: MIT */
/* The part of a report that describes an array and the device memory that holds its box. */
#ifndef COMMON_ARRAY_ARRAY_REPORT_H
#define COMMON_ARRAY_ARRAY_REPORT_H

#include "common/array/destination.h"

#include <jansson.h>
#include <stdio.h>

/* The layout is all 0 if the box is empty. */
json_t *array_json(const struct array *array, enum into into, const struct layout *layout);

/* Prints the description without a newline. */
void print_array(const struct array *array, enum into into, const struct layout *layout,
		 FILE *stream);

#endif
