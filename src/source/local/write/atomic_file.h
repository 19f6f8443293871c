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
	/* This is the final name within the directory, or NULL if there is no atomic file. */
	char *target;
	int directory; /* O_PATH */
	struct ps_mount mount;
	bool replaces;	    /* Something had the target's name when the file was begun. */
	bool at_target;	    /* The file was created under the target's name. */
	bool published;	    /* The file is in place, or may be, so its bytes must stay. */
	bool closed;	    /* The file was discarded, and its descriptor leads to it no longer. */
	void *lock_mapping; /* This mapping holds the file's lock, if the descriptor does not. */
	char name[NAME_MAX + 1]; /* This is the temporary name, or empty. */
};

/*
 * Old describes what has the path's name now, or is NULL. The caller owns the new descriptor.
 * Errors use the name. After a failure, the caller closes the atomic file with a descriptor of -1.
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
