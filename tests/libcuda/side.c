/* SPDX-License-Identifier: MIT */
/* Finds the bytes of a box, and what they belong to. */
#include "libcuda/standin.h"

/* From the first byte to the last: what would follow the last row need not exist. */
static size_t span(const struct side *side, struct box box)
{
	size_t planes, rows, sum;

	if (__builtin_mul_overflow(box.depth - 1, side->plane_pitch, &planes) ||
	    __builtin_mul_overflow(box.height - 1, side->row_pitch, &rows) ||
	    __builtin_add_overflow(planes, rows, &sum) ||
	    __builtin_add_overflow(sum, box.width, &sum))
		die("the size of the box overflows");
	return sum;
}

uint8_t *side_row(const struct side *side, struct box box, size_t row)
{
	return side->bytes + row / box.height * side->plane_pitch +
	       row % box.height * side->row_pitch;
}

struct side side_on_host(const void *host, size_t row_pitch, size_t plane_pitch, struct box box,
			 bool writing)
{
	struct side side = { (uint8_t *)host, row_pitch, plane_pitch, NULL, NULL };
	size_t size = span(&side, box);
	struct registration *found = registration_find((uintptr_t)host, size);

	if (memory_find((uintptr_t)host) && memory_find((uintptr_t)host)->kind != MEMORY_MANAGED)
		die("%p is not host memory", host);
	if (!found)
		return side;
	if ((uintptr_t)host < found->address ||
	    (uintptr_t)host + size > found->address + found->size)
		die("%zu bytes at %p are not inside one registration", size, host);
	registration_require(found, writing);
	side.registration = found;
	return side;
}

struct side side_on_device(CUdeviceptr address, size_t row_pitch, size_t plane_pitch,
			   struct box box, bool writing)
{
	struct side side = { .row_pitch = row_pitch, .plane_pitch = plane_pitch };
	uint8_t *mapped = registration_resolve(address, span(&side, box));

	if (mapped)
		return side_on_host(mapped, row_pitch, plane_pitch, box, writing);
	side.allocation = memory_require(address, span(&side, box));
	side.bytes = memory_bytes(side.allocation, address, box.width);
	/* Row by row, so that wide gaps cost no host memory. */
	for (size_t z = 0; z < box.depth; z++)
		for (size_t y = 0; y < box.height; y++)
			memory_bytes(side.allocation, address + z * plane_pitch + y * row_pitch,
				     box.width);
	return side;
}

/* The rows of each side ascend. The boxes differ at most in their widths. */
bool sides_overlap(const struct side *one, struct box box, const struct side *other,
		   struct box other_box)
{
	size_t rows = box.height * box.depth;

	if (one->allocation != other->allocation)
		return false;
	for (size_t i = 0, j = 0; i < rows && j < rows;) {
		uintptr_t a = (uintptr_t)side_row(one, box, i);
		uintptr_t b = (uintptr_t)side_row(other, other_box, j);

		if (a + box.width <= b)
			i++;
		else if (b + other_box.width <= a)
			j++;
		else
			return true;
	}
	return false;
}

void side_count_copies(const struct side *side, int change)
{
	if (side->allocation)
		side->allocation->copies += (unsigned)change;
	if (side->registration)
		side->registration->copies += (unsigned)change;
}

void side_count_textures(const struct side *side, int change)
{
	if (side->allocation)
		side->allocation->textures += (unsigned)change;
	if (side->registration)
		side->registration->textures += (unsigned)change;
}
