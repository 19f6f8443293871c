/* SPDX-License-Identifier: MIT */
#ifndef LOAD_DECODED_VERIFY_H
#define LOAD_DECODED_VERIFY_H

#include "common/progress.h"
#include "load/tensor_selection.h"

/* Compares the boxes that need a host copy with one. */
int verify_decoded_tensors(const struct selection *selection, struct progress *progress);

#endif
