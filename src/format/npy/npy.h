/* SPDX-License-Identifier: MIT */
/* NumPy's file of one array. */
#ifndef PS_FORMAT_NPY_NPY_H
#define PS_FORMAT_NPY_NPY_H

#include "format/format.h"
#include "format/zip/zip.h"

#define PS_NPY_MAGIC "\x93NUMPY"
#define PS_NPY_SUFFIX ".npy"

/*
 * Adds the array in a member of an archive, which has been located and has the suffix. If the
 * contents have a decompressed file, the member must be its last.
 */
int ps_npy_add_member(struct ps_contents *contents, const struct ps_zip_member *member);

#endif
