/* SPDX-License-Identifier: MIT */
/* File I/O and threads without the library, for whatever checks it or is compared with it. */
#ifndef COMMON_VERIFY_REFERENCE_IO_H
#define COMMON_VERIFY_REFERENCE_IO_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/* The bytes that were read, which fall short only at the end of the file; or -1 and errno. */
int64_t read_at(int fd, void *data, uint64_t length, uint64_t offset);

bool write_all(int fd, const void *data, uint64_t length);

/* An empty file without a name, under $TMPDIR or /var/tmp. */
int open_temporary(int *fd);

/* The same in a directory, unless that is NULL. Path gets the name that it had, now free again. */
int open_temporary_in(const char *directory, char path[PATH_MAX], int *fd);

/* A path that opens a descriptor's file again, even one without a name. */
struct fd_path {
	char text[32];
};
struct fd_path fd_path(int fd);

/* Runs a function on this thread and on up to count - 1 others, and waits for them all. */
void run_in_parallel(unsigned int count, void *(*work)(void *), void *argument);

#endif
