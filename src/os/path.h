/* SPDX-License-Identifier: MIT */
/*
 * These functions handle paths, and the links in /proc that stand for open files. Each result must
 * have room for PATH_MAX bytes.
 */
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

/* Copies the last name of a path as a disk would have it, without an HTTP URL's encoding. */
const char *ps_path_decode_last(char name[PATH_MAX], const char *path);

/* Joins the name to the path's directory. Returns false, with errno set, if that is too long. */
bool ps_path_beside(char *result, const char *path, const char *name);

bool ps_path_ends(const char *path, const char *suffix);
bool ps_path_is_directory(const char *path);
bool ps_path_in_proc(const char *path);

/*
 * Follows links in the path's last part, except in /proc. Unlike realpath(), it follows a link to a
 * file that does not exist. Returns false, with errno set, on failure.
 */
bool ps_path_follow(char *result, const char *path);

#endif
