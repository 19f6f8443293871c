/* SPDX-License-Identifier: MIT */
/*
 * A stamp pins down one version of a file without keeping it open. It takes a fraction of the
 * memory and time of an open file, for data sets of millions of files.
 */
#ifndef PS_SOURCE_STAMP_H
#define PS_SOURCE_STAMP_H

#include "source/source.h"

struct ps_file_stamp {
	uint64_t bytes;
	uint64_t inode, born_ns, modified_ns, changed_ns;
	int64_t filesystem; /* This is the type that statfs(2) gives. */
};

/*
 * When this returns, any new write would move a file's times. One that is under way, and stores
 * through a mapping, are dealt with when the file is opened. -EINVAL: a file is not a regular one.
 */
int ps_file_stamp_all(const char *const *paths, uint64_t count, struct ps_file_stamp *stamps);

/* Returns whether the path still leads to the stamped version. It words no error. */
bool ps_file_stamp_holds(const char *path, const struct ps_file_stamp *stamp);

/*
 * Makes a file for the stamped version at an absolute path, with no system call. Whoever reads the
 * file opens it, and gets -ESTALE if anything in the stamp has changed.
 */
int ps_file_open_stamped(const char *path, const struct ps_file_stamp *stamp, uint64_t flags,
			 struct pinstage_file **file);

#endif
