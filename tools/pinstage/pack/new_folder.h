/* SPDX-License-Identifier: MIT */
/* A folder that is built under a hidden name, and appears whole or not at all. */
#ifndef PACK_NEW_FOLDER_H
#define PACK_NEW_FOLDER_H

#include <limits.h>
#include <stdbool.h>

struct new_folder {
	char path[PATH_MAX];
	char hidden[PATH_MAX]; /* This is empty unless the folder is being built. */
	bool existed;	       /* The hidden folder is then inside the path, and not beside it. */
};

/* Nothing may be at the path but an empty folder. */
int new_folder_begin(struct new_folder *folder, const char *path);

/* Gives the path at which a file of this relative name is to be written, and makes its parents. */
int new_folder_add(const struct new_folder *folder, const char *name, char path[PATH_MAX]);

/* Makes an empty file with the mode of another, which the output that replaces it then keeps. */
int inherit_mode(const char *from, const char *to);

/* Copies a file to a path from new_folder_add(), durably. */
int copy_file(const char *from, const char *to);

/* The files have been synced. */
int new_folder_commit(struct new_folder *folder);

/* Removes a folder that has not been committed. */
void new_folder_close(struct new_folder *folder);

#endif
