/* SPDX-License-Identifier: MIT */
/* NumPy's description of a type: a string such as '<f4', or a list of named fields. */
#ifndef PS_FORMAT_NPY_NPY_DTYPE_H
#define PS_FORMAT_NPY_NPY_DTYPE_H

#include "format/contents.h"
#include "format/npy/python_literal.h"

/* Gives the tensor its dtype, and adds to its flags. Errors do not name the file. */
int ps_npy_dtype_read(struct ps_literal *text, struct ps_arena *arena, struct ps_tensor *tensor);

#endif
