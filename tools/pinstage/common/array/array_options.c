/* SPDX-License-Identifier: MIT */
#include "common/array/array_options.h"

#include "common/array/list_scanner.h"
#include "common/command.h"

#include <stdio.h>
#include <string.h>

int parse_dtype(const char *name, const struct dtype **dtype)
{
	char list[256] = "";

	*dtype = dtype_named(name);
	if (*dtype && (*dtype)->bits % 8)
		return fail_usage("--dtype cannot be '%s', whose elements are not whole bytes; "
				  "use U8, and give a row's length in bytes",
				  name);
	if (*dtype)
		return STATUS_OK;
	for (const struct dtype *known = dtype_list(); known->name; known++)
		if (known->bits % 8 == 0)
			snprintf(list + strlen(list), sizeof(list) - strlen(list), "%s%s",
				 *list ? ", " : "", known->name);
	return fail_usage("--dtype cannot be '%s'; use one of %s", name, list);
}

static int parse_shape(const char *shape, const struct dtype *dtype, struct array *array)
{
	uint64_t sizes[MAX_RANK], room = (INT64_MAX - 1) / (dtype->bits / 8);
	const char *text = shape;
	unsigned int rank = 0;

	do {
		int64_t size;

		if (!take_integer(&text, &size) || size < 0 || !take_separator(&text))
			return fail_usage("--shape cannot be '%s'; give whole numbers, slowest "
					  "dimension first, as in 100,480,640",
					  shape);
		if (rank == MAX_RANK)
			return fail_usage("--shape %s has more than %d dimensions; multiply "
					  "neighbours into one",
					  shape, MAX_RANK);
		if ((uint64_t)size > room)
			return fail_usage("--shape %s overflows: an array of %s must have less "
					  "than 8 EiB",
					  shape, dtype->name);
		room /= size ? (uint64_t)size : 1;
		sizes[rank++] = (uint64_t)size;
	} while (!at_end(text));
	*array = array_whole(dtype, sizes, rank);
	return STATUS_OK;
}

static int parse_slice(const char *text, struct array *array)
{
	struct axis *axes = array->axes + MAX_RANK - array->rank;
	struct slice slice;
	int status = slice_parse(&slice, text);

	return status ? status : slice_cut(&slice, axes, array->rank, NULL);
}

static int parse_cast(const char *name, struct array *array)
{
	const struct dtype *to;
	int status = cast_parse_target(name, &to);

	if (status)
		return status;
	if (array_box_bytes(array) / array_element_bytes(array) > INT64_MAX / MAX_CAST_RATIO)
		return fail_usage("--shape is too large to cast; check it, or use --slice");
	return cast_choose(&array->cast, array->dtype, to, NULL);
}

int array_from_options(struct array *array, const struct array_options *options)
{
	const struct dtype *dtype;
	int status;

	if (!options->shape && (options->slice || options->swap))
		return fail_usage("--%s needs an array; give --shape and --dtype",
				  options->slice ? "slice" : "swap");
	if (!options->shape)
		return options->dtype ? fail_usage("--dtype needs --shape") : STATUS_OK;
	if (!options->dtype)
		return fail_usage("--shape needs --dtype, such as U8 or F32");
	status = parse_dtype(options->dtype, &dtype);
	if (!status)
		status = parse_shape(options->shape, dtype, array);
	if (!status && options->slice)
		status = parse_slice(options->slice, array);
	if (!status && options->cast)
		status = parse_cast(options->cast, array);
	array->swap = options->swap;
	return status;
}
