/* SPDX-License-Identifier: MIT */
/* With --into, the box of one tensor goes into pitched memory or an image. */
#ifndef LOAD_TENSOR_DESTINATION_H
#define LOAD_TENSOR_DESTINATION_H

#include "load/tensor_selection.h"

/* Gives the selection its array, or refuses a choice that is not one box of up to three axes. */
int selection_describe_array(struct selection *selection);

/* Allocates the memory for that array, which is not empty, and aims the target at it. */
int selection_allocate_array(struct selection *selection, struct pinstage_device *device);

#endif
