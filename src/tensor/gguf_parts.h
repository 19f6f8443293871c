/* SPDX-License-Identifier: MIT */
/* A GGUF file in parts. Each says which it is, and only its name says where the others are. */
#ifndef PS_TENSOR_GGUF_PARTS_H
#define PS_TENSOR_GGUF_PARTS_H

#include "tensor/catalogue.h"

/*
 * If the latest file is a part of a split one, and its name says where the others are, adds all of
 * them in order. The counts are as they were before that file.
 */
int ps_gguf_parts_follow(struct pinstage_tensors *tensors, uint64_t count, uint64_t metadata_count);

/* Checks that none was left out of the parts that had to be named one by one. */
int ps_gguf_parts_check(const struct pinstage_tensors *tensors);

#endif
