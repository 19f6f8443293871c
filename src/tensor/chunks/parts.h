/* SPDX-License-Identifier: MIT */
/* A box of a chunked array is cut into a part for each chunk. Errors do not name the tensor. */
#ifndef PS_TENSOR_CHUNKS_PARTS_H
#define PS_TENSOR_CHUNKS_PARTS_H

#include "base/sort.h"
#include "tensor/target.h"

/* The box is not empty, and has been checked against the array and its memory. */
struct ps_chunk_box {
	struct ps_chunked_array *array;
	const struct ps_dtype *cast; /* This is NULL unless the memory gets another type. */
	const uint64_t *starts;	     /* These four lists count elements. */
	const uint64_t *steps;
	const uint64_t *counts;
	const uint64_t *memory_strides;
	/* Any picks are the rows of one axis, sorted, each with its position in memory. */
	const struct ps_keyed *picks;
	uint32_t pick_axis;
};

/* Adds the extents, chunk by chunk. The pattern is as for ps_tensor_slice_list(), without a file.
 */
int ps_chunk_box_list(const struct ps_chunk_box *box, const struct pinstage_extent *pattern,
		      struct ps_extents *extents);

/* Returns the most extents of a box without picks, wherever it starts, if its memory is packed. */
uint64_t ps_chunk_box_most_extents(const struct ps_chunk_box *box);

/* Checks and lists a chunked tensor's target that is not empty. */
int ps_chunk_target_list(const struct ps_target *target, const struct pinstage_extent *pattern,
			 struct ps_extents *extents);

#endif
