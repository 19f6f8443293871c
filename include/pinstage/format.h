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

/*
 * Makes a file of what a file of gzip or zstd decompresses to, in all its members or frames. The
 * call decodes the whole file and verifies its checksums. Contents of more than 256 KiB are kept in
 * a file without a name, under $TMPDIR. The new file can seek, and is owned by the caller.
 *
 * -EBADMSG: the file is not compressed so, or is damaged. -ENODATA: it is cut short. -ENOSPC: the
 * contents find no room. -ESPIPE: the file is sequential. -EBADF: it is for writing. -ELIBACC: the
 * codec's library is not installed.
 */
PINSTAGE_API int pinstage_file_decompress(struct pinstage_file *file,
					  struct pinstage_file **contents);

PINSTAGE_END_DECLS

#endif
