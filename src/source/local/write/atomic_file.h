/* SPDX-License-Identifier: MIT */
/*
 * An atomic file is a new file that is to replace another in one step. Where the filesystem allows,
 * it has no name until then, so a kill while it is written leaves nothing behind. Where the
 * filesystem cannot rename, it has the target's name from the start.
 */
#ifndef PS_SOURCE_LOCAL_WRITE_ATOMIC_FILE_H
#define PS_SOURCE_LOCAL_WRITE_ATOMIC_FILE_H

#include "source/local/write/copy_attributes.h"
#include "source/local/write/mount.h"

#include <limits.h>

struct ps_atomic_file {
	char *target;  /* its name to be, in the directory. NULL if there is no atomic file */
	int directory; /* O_PATH */
	struct ps_mount mount;
	bool replaces;		 /* something had that name when it was begun */
	bool at_target;		 /* it was created under that name */
	bool published;		 /* it is in place, or may be, so its bytes must stay */
	bool closed;		 /* it was discarded, and its descriptor leads to it no longer */
	void *lock_mapping;	 /* what holds its lock, if the descriptor does not */
	char name[NAME_MAX + 1]; /* its temporary one; empty if it has none */
};

/*
 * Old is what has the path's name now, or NULL. Gives the atomic file's descriptor, which is the
 * caller's. Errors use the name. Close it also after a failure, with a descriptor of -1.
 */
int ps_atomic_file_open(struct ps_atomic_file *atomic, const char *path,
			const struct ps_replaced *old, const char *name, int *fd);

/* Puts an atomic file that has been synced in place, durably. */
int ps_atomic_file_publish(struct ps_atomic_file *atomic, int fd, const char *name);

/*
 * Gives back the disk space of an atomic file that is not in place, and removes its name. On FUSE
 * that can take closing it, which is left to a later call unless nothing is writing to it. The
 * descriptor's number stays in use.
 */
void ps_atomic_file_discard(struct ps_atomic_file *atomic, int fd, bool idle);

/* Discards an atomic file that is not in place, and frees it. */
void ps_atomic_file_close(struct ps_atomic_file *atomic, int fd);

#endif
