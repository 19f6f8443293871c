/* SPDX-License-Identifier: MIT */
/*
 * A set lock keeps a second writer from a name in a directory. It is a locked file called
 * .NAME.pinstage-lock, which only its holder removes. Like an atomic file's temporary name, that
 * name includes the scope of the filesystem's locks where they do not reach every writer.
 */
#ifndef PS_SOURCE_LOCAL_WRITE_SET_LOCK_H
#define PS_SOURCE_LOCAL_WRITE_SET_LOCK_H

#include "source/local/write/atomic_file.h"

#define PS_SET_LOCK_SUFFIX "lock"

/* A zeroed lock is closed. */
struct ps_set_lock {
	struct ps_atomic_file file; /* Its target is the name that is guarded. */
	int fd;			    /* This is open while the file has a name. */
};

/* Prepares the lock of a path's last part. Gives an errno. It is closed also after a failure. */
int ps_set_lock_open(struct ps_set_lock *lock, const char *path);

/* Gives an errno: EAGAIN if another holds the lock, or ENOLCK if the filesystem has no locks. */
int ps_set_lock_try(struct ps_set_lock *lock);

/* Takes the lock, or goes without where there are none. Gives an errno, as above. */
int ps_set_lock_take(struct ps_set_lock *lock);

void ps_set_lock_close(struct ps_set_lock *lock);

#endif
