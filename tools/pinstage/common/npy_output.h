/* SPDX-License-Identifier: MIT */
/* The header that makes an output whose name ends in .npy a file that NumPy reads. */
#ifndef COMMON_NPY_OUTPUT_H
#define COMMON_NPY_OUTPUT_H

#include "common/output.h"

struct npy_array {
	const char *dtype; /* as in struct pinstage_tensor_info */
	bool fortran_order;
	unsigned int rank;
	uint64_t shape[PINSTAGE_TENSOR_MAX_RANK + 1]; /* with room for an axis of records */
};

bool is_npy_name(const char *path);

/* Refuses an array that NumPy could not read from the path. */
int npy_check(const char *path, const struct npy_array *array);

/* Starts an empty output with the header of a checked array, and sets its header_bytes. */
int npy_write_header(struct output *output, struct pinstage_queue *queue,
		     const struct npy_array *array);

#endif
