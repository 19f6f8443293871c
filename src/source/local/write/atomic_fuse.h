/* SPDX-License-Identifier: MIT */
/*
 * Drafts on FUSE, whose server may stand for an object store. Such a server uploads a file as it is
 * written, completes the upload when a descriptor is closed, and may be unable to rename or delete.
 */
#ifndef PS_SOURCE_LOCAL_WRITE_ATOMIC_FUSE_H
#define PS_SOURCE_LOCAL_WRITE_ATOMIC_FUSE_H

#include "source/local/write/atomic_file.h"

/* Finds out with a file of its own whether files can be renamed. False, with errno, on failure. */
bool ps_draft_probe_rename(const struct ps_draft *draft, bool *renames);

/* Removes a named draft, and closes it. The descriptor's number stays in use. */
void ps_draft_remove_from_fuse(struct ps_draft *draft, int fd);

#endif
