/* SPDX-License-Identifier: MIT */
/* What reports say of an array and of where its box went. */
#ifndef COMMON_ARRAY_ARRAY_REPORT_H
#define COMMON_ARRAY_ARRAY_REPORT_H

#include "common/array/destination.h"

#include <jansson.h>
#include <stdio.h>

/* The layout is all 0 if the box is empty. */
json_t *array_json(const struct array *array, enum into into, const struct layout *layout);

/* Without a newline. */
void print_array(const struct array *array, enum into into, const struct layout *layout,
		 FILE *stream);

#endif
