/* SPDX-License-Identifier: MIT */
#include "os/path.h"

#include "base/url.h"

#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define MAX_LINKS 40

/* The descriptors under /proc/self are the first thread's, and go when that thread ends. */
struct ps_fd_path ps_fd_path(int fd)
{
	struct ps_fd_path path;

	snprintf(path.text, sizeof(path.text), "/proc/thread-self/fd/%d", fd);
	return path;
}

const char *ps_path_last(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

const char *ps_path_decode_last(char name[PATH_MAX], const char *path)
{
	snprintf(name, PATH_MAX, "%s", ps_path_last(path));
	if (ps_url_scheme(path) == PS_SCHEME_HTTP)
		ps_url_decode(name);
	return name;
}

bool ps_path_beside(char *result, const char *path, const char *name)
{
	size_t kept = name[0] == '/' ? 0 : (size_t)(ps_path_last(path) - path);

	if (kept + strlen(name) >= PATH_MAX) {
		errno = ENAMETOOLONG;
		return false;
	}
	memmove(result, path, kept);
	memcpy(result + kept, name, strlen(name) + 1);
	return true;
}

bool ps_path_ends(const char *path, const char *suffix)
{
	return strlen(path) >= strlen(suffix) &&
	       strcmp(path + strlen(path) - strlen(suffix), suffix) == 0;
}

bool ps_path_is_directory(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool ps_path_in_proc(const char *path)
{
	struct statfs filesystem;
	char directory[PATH_MAX];

	return ps_path_beside(directory, path, ".") && statfs(directory, &filesystem) == 0 &&
	       filesystem.f_type == PROC_SUPER_MAGIC;
}

bool ps_path_follow(char *result, const char *path)
{
	if (!ps_path_beside(result, "", path))
		return false;
	for (int links = 0; links <= MAX_LINKS; links++) {
		char link[PATH_MAX] = "";

		if (ps_path_in_proc(result))
			return true;
		/*
		 * Any other error leaves open whether the path is a link, which must not be
		 * replaced.
		 */
		if (readlink(result, link, sizeof(link) - 1) < 0)
			return errno == EINVAL || errno == ENOENT;
		if (!ps_path_beside(result, result, link))
			return false;
	}
	errno = ELOOP;
	return false;
}
