/* SPDX-License-Identifier: MIT */
/* The directory of a file set is locked for one writer, and a new one appears when it is whole. */
#ifndef PS_SOURCE_LOCAL_WRITE_SET_DIRECTORY_H
#define PS_SOURCE_LOCAL_WRITE_SET_DIRECTORY_H

#include "source/local/write/set_lock.h"

struct ps_set_directory {
	struct ps_set_lock lock; /* This is the root's lock, or that of a hidden directory. */
	enum {
		PS_PLACE_EXISTING,
		PS_PLACE_HIDDEN,
		PS_PLACE_MADE, /* The directory is new, and has had its own name from the start. */
	} place;
	bool may_be_in_place; /* Readers may find the new root, so its members must stay. */
	char root[NAME_MAX + 1];
	char target[PATH_MAX];
	char path[PATH_MAX]; /* The members lie here until the commit. */
};

/* Names a zeroed directory, and touches no file. The target may be a URL, which is never begun. */
int ps_set_directory_init(struct ps_set_directory *directory, const char *target, const char *root);

/* Takes the lock, and makes the directory if it is missing. */
int ps_set_directory_begin(struct ps_set_directory *directory);

int ps_set_directory_join(const struct ps_set_directory *directory, const char *name,
			  char path[PATH_MAX]);

/* Puts a new directory durably in its place. */
int ps_set_directory_publish(struct ps_set_directory *directory);

/* Releases the lock, and removes a new directory that no reader may have found. */
void ps_set_directory_close(struct ps_set_directory *directory);

#endif
