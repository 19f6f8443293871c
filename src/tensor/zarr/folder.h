/* SPDX-License-Identifier: MIT */
/*
 * This is the local folder of an array that is being written. A new array has no metadata until its
 * commit, and a locked marker instead, by which the next writer knows what a dead one has left.
 */
#ifndef PS_TENSOR_ZARR_FOLDER_H
#define PS_TENSOR_ZARR_FOLDER_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/* A folder starts as zeros. */
struct ps_zarr_folder {
	char path[PATH_MAX]; /* This is absolute. */
	bool is_made;	     /* The directory did not exist before. */
	bool is_unfinished;  /* This writer has the marker, so the chunks are its own. */
	int marker;
};

/* Takes a folder that has an array. */
int ps_zarr_folder_reuse(struct ps_zarr_folder *folder, const char *path);

/* Takes a folder for a new array. Gives -EEXIST if that has anything but a dead writer's files. */
int ps_zarr_folder_begin(struct ps_zarr_folder *folder, const char *path);

/* Both are atomic and durable, and many threads may call them at once. */
int ps_zarr_folder_write(const struct ps_zarr_folder *folder, const char *key, const char *data,
			 uint64_t length);
int ps_zarr_folder_remove(const struct ps_zarr_folder *folder, const char *key);

/* Removes what has been written of a new array unless it has its metadata, and the marker. */
void ps_zarr_folder_close(struct ps_zarr_folder *folder);

#endif
