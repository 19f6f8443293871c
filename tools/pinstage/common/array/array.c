/* SPDX-License-Identifier: MIT */
#include "common/array/array.h"

struct array array_whole(const struct dtype *dtype, const uint64_t *sizes, unsigned int rank)
{
	struct array array = { .dtype = dtype, .rank = rank };
	unsigned int missing = MAX_RANK - rank;

	for (unsigned int i = 0; i < MAX_RANK; i++) {
		uint64_t size = i < missing ? 1 : sizes[i - missing];

		array.axes[i] =
			(struct axis){ .size = size, .count = size, .dropped = i < missing };
	}
	return array;
}

struct array array_delivered(const struct array *array)
{
	struct array delivered = *array;

	if (array->cast.to)
		delivered.dtype = array->cast.to;
	delivered.swap = false;
	delivered.cast = (struct cast){ 0 };
	return delivered;
}

uint64_t array_element_bytes(const struct array *array)
{
	return array->dtype->bits / 8;
}

static uint64_t bytes_of(const struct array *array, struct dimensions dimensions)
{
	uint64_t bytes = array_element_bytes(array);

	for (int i = 0; i < MAX_RANK; i++)
		bytes *= dimensions.sizes[i];
	return bytes;
}

uint64_t array_bytes(const struct array *array)
{
	return bytes_of(array, array_dimensions(array));
}

uint64_t array_box_bytes(const struct array *array)
{
	return bytes_of(array, array_box_dimensions(array));
}

struct dimensions array_dimensions(const struct array *array)
{
	const struct axis *axes = array->axes;

	return (struct dimensions){ array->rank, { axes[0].size, axes[1].size, axes[2].size } };
}

struct dimensions array_box_dimensions(const struct array *array)
{
	struct dimensions box = { .sizes = { 1, 1, 1 } };

	for (int i = MAX_RANK - 1; i >= 0; i--)
		if (!array->axes[i].dropped)
			box.sizes[MAX_RANK - ++box.rank] = array->axes[i].count;
	return box;
}

uint64_t array_locate(const struct array *array, uint64_t at, uint64_t *run)
{
	uint64_t stride = array_element_bytes(array), contiguous = stride;
	uint64_t offset = at % stride, index = at / stride;

	for (int i = MAX_RANK - 1; i >= 0; i--) {
		const struct axis *axis = &array->axes[i];

		offset += (axis->start + index % axis->count) * stride;
		index /= axis->count;
		/* Steps along this axis are neighbours if nothing was cut off the faster ones. */
		if (contiguous == stride)
			contiguous *= axis->count;
		stride *= axis->size;
	}
	*run = contiguous - at % contiguous;
	return offset;
}
