/* SPDX-License-Identifier: MIT */
/* Loaded tensors against their files, by plain reads and arithmetic of its own. */
#ifndef TENSOR_VERIFY_H
#define TENSOR_VERIFY_H

#include "selection.h"

int verify_tensors(const struct selection *selection, bool quiet);

#endif
