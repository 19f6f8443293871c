/* SPDX-License-Identifier: MIT */
/* A save needs to know these facts of the filesystem that it writes to. */
#ifndef PS_SOURCE_LOCAL_WRITE_MOUNT_H
#define PS_SOURCE_LOCAL_WRITE_MOUNT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ps_mount {
	bool fuse;
	size_t name_max;
	/*
	 * The scope is 0 if all who reach the files see each other's locks. Otherwise it is a
	 * number that is the same for just those who do: the users of this mount, until the machine
	 * restarts.
	 */
	uint64_t lock_scope;
};

/* Returns false, with errno set, on failure. */
bool ps_mount_examine(struct ps_mount *mount, int directory);

#endif
