/* SPDX-License-Identifier: MIT */
/*
 * A draft is a new file that is to replace another in one step. Where the filesystem allows, it has
 * no name until then, so a kill while it is written leaves nothing behind.
 */
#ifndef PS_IO_DRAFT_H
#define PS_IO_DRAFT_H

#include <stdbool.h>
#include <sys/stat.h>

struct ps_draft {
	char *target;	    /* its name to be, in the directory. NULL if there is no draft */
	int directory;	    /* O_PATH */
	bool replaces;	    /* a file had that name when it was begun */
	char temporary[32]; /* its name now; empty if it has none */
};

/*
 * The last part of the path is no symbolic link, and old is what is there now, or NULL. Gives the
 * draft's descriptor, which is the caller's. Errors use the name. Close it also after a failure.
 */
int ps_draft_open(struct ps_draft *draft, const char *path, const struct stat *old,
		  const char *name, int *fd);

/* Puts a draft that has been synced in place, durably. */
int ps_draft_publish(struct ps_draft *draft, int fd, const char *name);

/* Removes its temporary name, if it has one. */
void ps_draft_unname(struct ps_draft *draft);

void ps_draft_close(struct ps_draft *draft);

#endif
