/* SPDX-License-Identifier: MIT */
/* What a new file takes over from the one that it replaces. */
#ifndef PS_IO_HERITAGE_H
#define PS_IO_HERITAGE_H

#include <sys/stat.h>

/*
 * Gives a new file, so far its owner's alone, the old one's owner, permissions and attributes.
 * Where some of that is refused, others get less access than they had. Fails only for memory.
 */
int ps_inherit(int fd, const char *old_path, const struct stat *old);

#endif
