/* SPDX-License-Identifier: MIT */
/* These functions serve fields whose files are NumPy's arrays. */
#ifndef PS_LOADER_DATASET_NPY_FIELD_H
#define PS_LOADER_DATASET_NPY_FIELD_H

#include "loader/dataset/shard.h"

#include <pinstage/loader.h>
#include <pinstage/tensors.h>

/* The form is what all files of such a field have in common. */
struct ps_npy_field {
	const char *path; /* This is the first file's path. */
	uint64_t element_bytes;
	uint64_t most_rows;  /* No file has more rows than this. */
	uint32_t reordering; /* enum pinstage_conversion */
	uint32_t rank;	     /* The rank leaves out the first axis. */
	uint64_t shape[PINSTAGE_TENSOR_MAX_RANK];
	char dtype[];
};

/*
 * Narrows a shard, which is an open .npy file, to its array. The first shard sets the form, which
 * the caller frees, and the others must fit that form.
 */
int ps_npy_field_add(struct ps_npy_field **form, struct ps_shard *shard);

/* Completes and checks the field's sizes and conversion, and makes the form that of a record. */
int ps_npy_field_complete(struct ps_npy_field *form, struct pinstage_field *field);

#endif
