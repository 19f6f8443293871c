/* SPDX-License-Identifier: MIT */
/* A new file takes over attributes from the one that it replaces. */
#ifndef PS_SOURCE_LOCAL_WRITE_COPY_ATTRIBUTES_H
#define PS_SOURCE_LOCAL_WRITE_COPY_ATTRIBUTES_H

#include <sys/stat.h>

struct ps_replaced {
	enum {
		PS_REPLACED_FILE,
		PS_REPLACED_LINK,	 /* The name is a symbolic link to a file. */
		PS_REPLACED_HIDDEN_LINK, /* The process may not examine the link's target. */
		PS_REPLACED_DANGLING_LINK,
	} kind;
	struct stat status; /* Only the first two kinds have the file's status. */
};

/*
 * Gives a new file, so far its owner's alone, the old one's owner, permissions and attributes; or,
 * in place of a link, just the group and permissions of its target, and its owner may write it.
 * Where some of that is refused, others get less access than they had. Fails only for memory.
 */
int ps_copy_attributes(int fd, const char *old_path, const struct ps_replaced *old);

#endif
