/* SPDX-License-Identifier: MIT */
#include "os/sync.h"

#include "os/path.h"

#include <fcntl.h>
#include <unistd.h>

/* EINVAL comes from a file that has nothing to sync. */
int ps_sync_path(const char *path)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	int errnum = fd < 0 || (fsync(fd) && errno != EINVAL) ? errno : 0;

	if (fd >= 0)
		close(fd);
	return errnum ? ps_fail_errno(errnum, "cannot sync %s", path) : 0;
}

int ps_remove_durably(const char *path)
{
	char directory[PATH_MAX];

	if (!ps_path_beside(directory, path, ".") || unlink(path))
		return errno == ENOENT ? 0 : ps_fail_errno(errno, "cannot remove %s", path);
	return ps_sync_path(directory);
}
