/* SPDX-License-Identifier: MIT */
/* Paths, and the links in /proc that stand for open files. Results have room for PATH_MAX. */
#ifndef PS_OS_PATH_H
#define PS_OS_PATH_H

#include "base/error.h"

#include <limits.h>
#include <stdbool.h>

struct ps_fd_path {
	char text[40];
};
struct ps_fd_path ps_fd_path(int fd);
#define PS_FD_PATH(fd) (ps_fd_path(fd).text)

const char *ps_path_last(const char *path);

/* The name, in the directory of the path. False, with errno set, if that is too long. */
bool ps_path_beside(char *result, const char *path, const char *name);

bool ps_path_ends(const char *path, const char *suffix);
bool ps_path_is_directory(const char *path);
bool ps_path_in_proc(const char *path);

/*
 * Follows links in the last part: also one to a file that does not exist, unlike realpath(), but
 * none in /proc. False, with errno set, on failure.
 */
bool ps_path_follow(char *result, const char *path);

#endif
