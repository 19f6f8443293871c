/* SPDX-License-Identifier: MIT */
/* Compares loaded tensors with their files, by reads and arithmetic that avoid the library. */
#ifndef LOAD_TENSOR_VERIFY_H
#define LOAD_TENSOR_VERIFY_H

#include "load/tensor_selection.h"

int verify_tensors(const struct selection *selection, bool quiet);

#endif
