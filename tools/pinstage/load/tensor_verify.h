/* SPDX-License-Identifier: MIT */
/* Loaded tensors against their files, by plain reads and arithmetic of its own. */
#ifndef LOAD_TENSOR_VERIFY_H
#define LOAD_TENSOR_VERIFY_H

#include "load/tensor_selection.h"

int verify_tensors(const struct selection *selection, bool quiet);

#endif
