/* SPDX-License-Identifier: MIT */
/* A gather turns a target with ids into a plain box of a file of rows. */
#ifndef PS_TENSOR_GATHER_H
#define PS_TENSOR_GATHER_H

#include "tensor/target.h"

/*
 * The target is not empty. This replaces the pattern's file with a new one, which the caller
 * releases, and changes the target's side in the file to match. Errors do not name the tensor.
 */
int ps_gather_redirect(struct ps_target *target, struct pinstage_extent *pattern);

#endif
