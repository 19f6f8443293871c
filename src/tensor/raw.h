/* SPDX-License-Identifier: MIT */
/* A file of bare elements becomes the one tensor of a catalogue. */
#ifndef PS_TENSOR_RAW_H
#define PS_TENSOR_RAW_H

#include "tensor/catalogue.h"

/* Fills an empty catalogue from a caller's description, and seals it. */
int ps_raw_array_add(struct pinstage_tensors *tensors, const char *path,
		     const struct pinstage_raw_array *theirs);

#endif
