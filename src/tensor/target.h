/* SPDX-License-Identifier: MIT */
/* A target is a caller's box and memory, checked against its tensor. */
#ifndef PS_TENSOR_TARGET_H
#define PS_TENSOR_TARGET_H

#include "tensor/catalogue.h"
#include "tensor/slice.h"

struct ps_target {
	struct pinstage_tensor_target given;
	const struct ps_tensor *tensor;
	const struct ps_dtype *cast; /* This is NULL unless the memory gets other values. */
	uint64_t first;		     /* The box starts at this element of the file's tensor. */
	uint64_t bytes;		     /* The box has this size when it is packed. */
	uint64_t rows;		     /* Any ids choose from so many rows. */
	uint64_t starts[PINSTAGE_TENSOR_MAX_RANK];
	uint64_t steps[PINSTAGE_TENSOR_MAX_RANK];
	uint64_t counts[PINSTAGE_TENSOR_MAX_RANK];
	uint64_t file_strides[PINSTAGE_TENSOR_MAX_RANK];
	uint64_t packed_strides[PINSTAGE_TENSOR_MAX_RANK];
};

/* Takes one of a caller's array of targets. Every id has been checked afterwards. */
int ps_target_import(const struct pinstage_tensors *tensors,
		     const struct pinstage_tensor_target *targets, uint64_t position,
		     struct ps_target *target);

/* The selection borrows from the target. It treats any ids as if they counted up from 0. */
struct ps_tensor_slice ps_target_selection(const struct ps_target *target);

/* Gives the row that the id at this position names. */
static inline uint64_t ps_target_row(const struct ps_target *target, uint64_t position)
{
	int64_t id = target->given.ids[position];

	return (uint64_t)id + (id < 0 ? target->rows : 0);
}

/* Gives the pattern of the target's extents, for ps_tensor_slice_list(), without any cast. */
int ps_target_pattern(const struct ps_target *target, struct pinstage_file *file,
		      struct pinstage_extent *pattern);

/* Gives -ESTALE if the file has changed, so that its header may no longer say where the tensors
 * are. */
int ps_tensor_file_check_fresh(const struct ps_tensor_file *tensor_file);

/* Does what pinstage_tensors_load() does, as the latest transfer of a FIFO group or of none. */
int ps_tensors_load_in_turn(struct pinstage_queue *queue, const void *fifo_group,
			    const struct pinstage_tensors *tensors,
			    const struct pinstage_tensor_target *targets, uint64_t count,
			    const struct pinstage_transfer_options *options,
			    struct pinstage_transfer **transfer);

#endif
