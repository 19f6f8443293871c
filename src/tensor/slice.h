/* SPDX-License-Identifier: MIT */
/* From a box of elements, of any rank, to extents. Errors do not name the tensor. */
#ifndef PS_TENSOR_SLICE_H
#define PS_TENSOR_SLICE_H

#include "format/strides.h"

#include <pinstage/tensors.h>

/* In elements. Its side in the file lies within a tensor that has been checked. */
struct ps_tensor_slice {
	const struct ps_dtype *dtype;
	const struct ps_dtype *cast; /* its type in memory, if that is another; else NULL */
	uint32_t rank;
	const uint64_t *counts;
	const uint64_t *file_strides;
	const uint64_t *memory_strides;
	uint64_t first; /* in the file, from the tensor's start */
	bool saved;
	bool packed; /* in memory, since the caller gave no strides */
};

struct ps_extents {
	struct pinstage_extent *all; /* the caller frees it */
	uint64_t count;
};

int ps_extents_add(struct ps_extents *extents, const struct pinstage_extent *extent);

/* Gives -EOVERFLOW if no transfer would take so many more extents. */
int ps_extents_check_room(const struct ps_extents *extents, uint64_t count);

/* Gives the errors that listing it would, whatever the buffer. */
int ps_tensor_slice_check(const struct ps_tensor_slice *selection);

/*
 * Adds at least one extent. The pattern has all but the geometry, with its offsets at the tensor's
 * start in the file and at the box's in the buffer.
 */
int ps_tensor_slice_list(const struct ps_tensor_slice *selection,
			 const struct pinstage_extent *pattern, struct ps_extents *extents);

/*
 * These are the two halves of that, for a slice that is not empty. The second looks at neither the
 * pattern's file nor its buffer.
 */
int ps_tensor_slice_check_memory(const struct ps_tensor_slice *selection,
				 const struct pinstage_extent *pattern);
int ps_tensor_slice_add(const struct ps_tensor_slice *selection,
			const struct pinstage_extent *pattern, struct ps_extents *extents);

#endif
