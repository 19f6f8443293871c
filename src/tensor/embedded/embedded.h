/* SPDX-License-Identifier: MIT */
/* Tensor files that lie within larger files. */
#ifndef PS_TENSOR_EMBEDDED_EMBEDDED_H
#define PS_TENSOR_EMBEDDED_EMBEDDED_H

#include "tensor/catalogue.h"

/* Fills an empty catalogue from a caller's array, and seals it. */
int ps_embedded_files_add(struct pinstage_tensors *tensors,
			  const struct pinstage_embedded_file *files, uint64_t count);

#endif
