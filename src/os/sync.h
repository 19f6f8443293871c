/* SPDX-License-Identifier: MIT */
#ifndef PS_OS_SYNC_H
#define PS_OS_SYNC_H

/* Makes a file durable, or the entries of a directory. */
int ps_sync_path(const char *path);

/* Removes a file durably, if there is one. */
int ps_remove_durably(const char *path);

#endif
