/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_FORMAT_H
#define PINSTAGE_FORMAT_H

#include <pinstage/file.h>

PINSTAGE_BEGIN_DECLS

/*
 * Tells what a file says it is, by its content, so that a header is not taken for data. The format
 * is a static name such as "npy", "safetensors", "GGUF", "zip" or "HDF5", also for a file that is
 * damaged or cut further on. The format is NULL for a file with no known header, and for a
 * sequential file, of which nothing is read.
 *
 * -EBADF: the file is for writing. Any other error is that of reading it.
 */
PINSTAGE_API int pinstage_file_probe(struct pinstage_file *file, const char **format);

PINSTAGE_END_DECLS

#endif
