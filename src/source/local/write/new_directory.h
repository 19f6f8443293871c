/* SPDX-License-Identifier: MIT */
/*
 * A new directory is built as .NAME.pinstage-next, and renamed when it is whole. Its builder holds
 * the set lock of NAME, so one whose lock is free is dead. Every path here is absolute.
 */
#ifndef PS_SOURCE_LOCAL_WRITE_NEW_DIRECTORY_H
#define PS_SOURCE_LOCAL_WRITE_NEW_DIRECTORY_H

#include "source/local/write/set_lock.h"

/*
 * Makes the empty hidden directory for a path whose lock is held, and removes the dead ones beside
 * it. Gives an errno. The result has room for PATH_MAX bytes.
 */
int ps_new_directory_make(const struct ps_set_lock *lock, const char *path, char *hidden);

/*
 * Moves a hidden directory's entries durably into a path that somebody has made meanwhile, the root
 * last. Nothing is replaced, and a root that is there already is refused.
 */
int ps_new_directory_merge(const char *hidden, const char *path, const char *root);

/* Removes what a dead builder of this path has left. */
void ps_new_directory_remove_dead(const char *path);

/* Removes a hidden directory with all that it holds. */
void ps_new_directory_discard(const char *hidden);

#endif
