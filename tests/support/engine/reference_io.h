/* SPDX-License-Identifier: MIT */
/* What an extent of bytes does, as a reference loop. */
#ifndef TESTS_SUPPORT_ENGINE_REFERENCE_IO_H
#define TESTS_SUPPORT_ENGINE_REFERENCE_IO_H

#include <pinstage.h>
#include <stdbool.h>

#define FIRST_WIDENING PINSTAGE_CONVERT_U8_TO_16
#define LAST_WIDENING PINSTAGE_CONVERT_I32_TO_64

/* Where a box lies on one side, with the strides as the caller gives them. */
struct side {
	uint64_t offset, row_stride, plane_stride;
};

/* The size of a conversion's element on each side. */
uint64_t file_element(uint32_t conversion);
uint64_t buffer_element(uint32_t conversion);

/* The length of an extent's row in its buffer. */
uint64_t buffer_row(const struct pinstage_extent *extent);

/* Just past the last byte of an extent's box, if that lay there with rows of that length. */
uint64_t side_end(const struct pinstage_extent *extent, struct side side, uint64_t length);

struct side file_side(const struct pinstage_extent *extent);
struct side buffer_side(const struct pinstage_extent *extent);
void set_sides(struct pinstage_extent *extent, struct side in_file, struct side in_buffer);

/* Gives the number of the file's bytes that it moved. */
uint64_t reference_io(const struct pinstage_extent *extent, bool saving, uint8_t *file,
		      uint8_t *buffer);

#endif
