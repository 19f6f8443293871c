/* SPDX-License-Identifier: MIT */
/*
 * These functions serve atomic files on FUSE, whose server may stand for an object store. Such a
 * server uploads a file as it is written, completes the upload when a descriptor is closed, and may
 * be unable to rename or delete.
 */
#ifndef PS_SOURCE_LOCAL_WRITE_ATOMIC_FUSE_H
#define PS_SOURCE_LOCAL_WRITE_ATOMIC_FUSE_H

#include "source/local/write/atomic_file.h"

/*
 * Finds out with a file of its own whether files can be renamed. Returns false, with errno set, on
 * failure.
 */
bool ps_atomic_file_probe_rename(const struct ps_atomic_file *atomic, bool *renames);

/* Removes a named atomic file, and closes it. The descriptor's number stays in use. */
void ps_atomic_file_remove_from_fuse(struct ps_atomic_file *atomic, int fd);

#endif
