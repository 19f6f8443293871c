/* SPDX-License-Identifier: MIT */
#include "support/engine/reference_io.h"

#include <string.h>

static const struct conversion {
	uint8_t in_file, in_buffer;
	bool is_signed;
} conversions[] = {
	[PINSTAGE_CONVERT_NONE] = { 1, 1, false },
	[PINSTAGE_CONVERT_SWAP16] = { 2, 2, false },
	[PINSTAGE_CONVERT_SWAP32] = { 4, 4, false },
	[PINSTAGE_CONVERT_SWAP64] = { 8, 8, false },
	[PINSTAGE_CONVERT_U8_TO_16] = { 1, 2, false },
	[PINSTAGE_CONVERT_U8_TO_32] = { 1, 4, false },
	[PINSTAGE_CONVERT_U8_TO_64] = { 1, 8, false },
	[PINSTAGE_CONVERT_U16_TO_32] = { 2, 4, false },
	[PINSTAGE_CONVERT_U16_TO_64] = { 2, 8, false },
	[PINSTAGE_CONVERT_U32_TO_64] = { 4, 8, false },
	[PINSTAGE_CONVERT_I8_TO_16] = { 1, 2, true },
	[PINSTAGE_CONVERT_I8_TO_32] = { 1, 4, true },
	[PINSTAGE_CONVERT_I8_TO_64] = { 1, 8, true },
	[PINSTAGE_CONVERT_I16_TO_32] = { 2, 4, true },
	[PINSTAGE_CONVERT_I16_TO_64] = { 2, 8, true },
	[PINSTAGE_CONVERT_I32_TO_64] = { 4, 8, true },
};

uint64_t file_element(uint32_t conversion)
{
	return conversions[conversion].in_file;
}

uint64_t buffer_element(uint32_t conversion)
{
	return conversions[conversion].in_buffer;
}

uint64_t buffer_row(const struct pinstage_extent *extent)
{
	return extent->length / file_element(extent->conversion) *
	       buffer_element(extent->conversion);
}

static uint64_t or_else(uint64_t value, uint64_t fallback)
{
	return value ? value : fallback;
}

static uint64_t rows_in_all(const struct pinstage_extent *extent)
{
	return or_else(extent->rows, 1) * or_else(extent->planes, 1);
}

/* Rows are counted through the planes. */
static uint64_t row_start(const struct pinstage_extent *extent, struct side side, uint64_t length,
			  uint64_t row)
{
	uint64_t rows = or_else(extent->rows, 1), row_stride = or_else(side.row_stride, length);

	return side.offset + row / rows * or_else(side.plane_stride, rows * row_stride) +
	       row % rows * row_stride;
}

uint64_t side_end(const struct pinstage_extent *extent, struct side side, uint64_t length)
{
	return row_start(extent, side, length, rows_in_all(extent) - 1) + length;
}

struct side file_side(const struct pinstage_extent *extent)
{
	return (struct side){ extent->file_offset, extent->file_row_stride,
			      extent->file_plane_stride };
}

struct side buffer_side(const struct pinstage_extent *extent)
{
	return (struct side){ extent->buffer_offset, extent->buffer_row_stride,
			      extent->buffer_plane_stride };
}

void set_sides(struct pinstage_extent *extent, struct side in_file, struct side in_buffer)
{
	extent->file_offset = in_file.offset;
	extent->file_row_stride = in_file.row_stride;
	extent->file_plane_stride = in_file.plane_stride;
	extent->buffer_offset = in_buffer.offset;
	extent->buffer_row_stride = in_buffer.row_stride;
	extent->buffer_plane_stride = in_buffer.plane_stride;
}

/* Integers are little-endian. */
static void convert_row(const struct pinstage_extent *extent, uint8_t *to, const uint8_t *from)
{
	const struct conversion *how = &conversions[extent->conversion];
	const uint8_t *end = from + extent->length;
	unsigned mirror = how->in_file == how->in_buffer ? how->in_file - 1U : 0;

	for (; from < end; from += how->in_file, to += how->in_buffer) {
		uint8_t above = how->is_signed && from[how->in_file - 1] >= 0x80 ? 0xff : 0;

		for (unsigned i = 0; i < how->in_buffer; i++)
			to[i] = i < how->in_file ? from[i ^ mirror] : above;
	}
}

uint64_t reference_io(const struct pinstage_extent *extent, bool saving, uint8_t *file,
		      uint8_t *buffer)
{
	struct side in_file = file_side(extent), in_buffer = buffer_side(extent);

	for (uint64_t row = 0; row < rows_in_all(extent); row++) {
		uint8_t *filed = file + row_start(extent, in_file, extent->length, row);
		uint8_t *held = buffer + row_start(extent, in_buffer, buffer_row(extent), row);

		if (extent->conversion)
			convert_row(extent, saving ? filed : held, saving ? held : filed);
		else
			memcpy(saving ? filed : held, saving ? held : filed, extent->length);
	}
	return rows_in_all(extent) * extent->length;
}
