/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_FILE_SET_H
#define PINSTAGE_FILE_SET_H

#include <pinstage/common.h>

PINSTAGE_BEGIN_DECLS

/*
 * A file set is several files in one directory that commit as one. Readers start at the set's root,
 * a file such as an index that names the other files, which are its members. New members are
 * written beside the old ones under other names, and replacing the root is the commit. A set serves
 * one thread at a time.
 */
struct pinstage_file_set;

/*
 * Begins a set that is to take the place of the one with that root. The globs, up to a NULL, match
 * the names of the members of every such set, old and new; no other file is ever removed. A
 * directory that does not exist is built under a hidden name, and appears at the commit. The set is
 * owned by the caller. The directory may be a prefix of S3, where a second writer gets its -EBUSY
 * at the commit, and a sweep does nothing; see pinstage-urls(7).
 *
 * -EBUSY: a set with that root is being written. -EINVAL: the root is not a plain name. -ENOENT:
 * the directory's parent is missing. -ENOTSUP: there is an old root, and the filesystem cannot
 * rename. Other errors are those of mkdir(2) and open(2).
 */
PINSTAGE_API int pinstage_file_set_create(const char *directory, const char *root,
					  const char *const *globs, struct pinstage_file_set **set);

/* Gives the absolute path of the directory in which the members lie until the commit, borrowed. */
PINSTAGE_API int pinstage_file_set_get_directory(const struct pinstage_file_set *set,
						 const char **directory);

/*
 * Adds a member, and gives the path at which it must be complete by the commit, borrowed from the
 * set. Any process may write it, by any means. -EEXIST: the name is taken, as by a member of the
 * old set. -EINVAL: the name is not plain, is the root's, or matches no glob.
 */
PINSTAGE_API int pinstage_file_set_add(struct pinstage_file_set *set, const char *name,
				       const char **path);

/* Makes a member of a file that is in the directory already. Abandoning the set leaves the file. */
PINSTAGE_API int pinstage_file_set_keep(struct pinstage_file_set *set, const char *name);

/*
 * Removes now the files that match a glob and are neither members nor in the list, which ends with
 * a NULL. Given the names in the old root, this frees the space that a dead save has taken.
 */
PINSTAGE_API int pinstage_file_set_sweep(struct pinstage_file_set *set, const char *const *live);

/*
 * Syncs the members, durably replaces the root with these bytes, and removes every other file that
 * matches a glob. With NULL for the bytes, the new set has no root, and the old root is removed.
 * After a failure the old set stands, unless only the new root's name was not synced.
 *
 * -ENOENT: a member has not been written. -EBADF: a commit has been tried already.
 */
PINSTAGE_API int pinstage_file_set_commit(struct pinstage_file_set *set, const void *root,
					  uint64_t bytes);

/* Abandons a set that has not been committed, and removes the members that were added. */
PINSTAGE_API void pinstage_file_set_release(struct pinstage_file_set *set);

PINSTAGE_END_DECLS

#endif
