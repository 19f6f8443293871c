/* SPDX-License-Identifier: MIT */
/* NumPy's file of one array. */
#ifndef PS_FORMAT_NPY_NPY_H
#define PS_FORMAT_NPY_NPY_H

#include "format/format.h"

#define PS_NPY_MAGIC "\x93NUMPY"

#endif
