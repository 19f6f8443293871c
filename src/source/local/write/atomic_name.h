/* SPDX-License-Identifier: MIT */
/*
 * An atomic file's temporary name is .TARGET.pinstage-N, with the lowest N that is free. So the
 * names can be found without listing the directory, unless many have been live at once. A live
 * atomic file is locked, and only the holder of that lock removes its name. Where locks do not
 * reach every writer, the name includes their scope, and atomic files of other scopes are left
 * alone.
 */
#ifndef PS_SOURCE_LOCAL_WRITE_ATOMIC_NAME_H
#define PS_SOURCE_LOCAL_WRITE_ATOMIC_NAME_H

#include "source/local/write/atomic_file.h"

/* Writes the name that ends in the suffix. The result has room for NAME_MAX + 1. */
void ps_atomic_file_format_name(const struct ps_atomic_file *atomic, const char *suffix,
				char *name);

/* Removes the atomic files of the same target whose writers have died. */
void ps_atomic_file_remove_dead(const struct ps_atomic_file *atomic);

/* Creates a locked file under a temporary name, and gives its descriptor, or -1 and errno. */
int ps_atomic_file_create_named(struct ps_atomic_file *atomic, mode_t mode);

/* Locks a file that has no name, and links it under a temporary one. Gives 0, or -1 and errno. */
int ps_atomic_file_link_named(struct ps_atomic_file *atomic, int fd);

/*
 * Locks a file that has been opened under the atomic file's present name. Gives an errno, which is
 * EAGAIN if another holds the lock or the name leads to the file no longer.
 */
int ps_atomic_file_lock_named(struct ps_atomic_file *atomic, int fd);

/* Returns whether the atomic file's present name still leads to the descriptor's file. */
bool ps_atomic_file_owns_name(const struct ps_atomic_file *atomic, int fd);

/* Forgets the temporary name and releases the lock. */
void ps_atomic_file_forget_name(struct ps_atomic_file *atomic, int fd);

#endif
