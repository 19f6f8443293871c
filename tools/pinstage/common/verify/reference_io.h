/* SPDX-License-Identifier: MIT */
/* File I/O and threads that do not use the library, for code that checks or benchmarks it. */
#ifndef COMMON_VERIFY_REFERENCE_IO_H
#define COMMON_VERIFY_REFERENCE_IO_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/* Returns the bytes read, which fall short only at the end of the file; or -1 and errno. */
int64_t read_at(int fd, void *data, uint64_t length, uint64_t offset);

bool write_all(int fd, const void *data, uint64_t length);

/* Opens an empty file without a name, under $TMPDIR or /var/tmp. */
int open_temporary(int *fd);

/*
 * Opens such a file in a directory, unless that is NULL. The path gets the file's former name,
 * which is free again.
 */
int open_temporary_in(const char *directory, char path[PATH_MAX], int *fd);

/* A path that opens a descriptor's file again, even one without a name. */
struct fd_path {
	char text[32];
};
struct fd_path fd_path(int fd);

/* Runs a function on this thread and on up to count - 1 others, and waits for them all. */
void run_in_parallel(unsigned int count, void *(*work)(void *), void *argument);

#endif
