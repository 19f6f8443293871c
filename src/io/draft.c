/* SPDX-License-Identifier: MIT */
#include "io/draft.h"

#include "base/thread.h"
#include "io/heritage.h"
#include "io/path.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#ifndef STATX_ATTR_MOUNT_ROOT /* before Linux 5.8 */
#define STATX_ATTR_MOUNT_ROOT 0x2000
#endif

#define ATTEMPTS 100

static int link_as(const struct ps_draft *draft, int fd, const char *name)
{
	return linkat(AT_FDCWD, PS_FD_PATH(fd), draft->directory, name, AT_SYMLINK_FOLLOW);
}

/* Links the descriptor under a fresh name; or, given none, creates a file there and returns its. */
static int take_name(struct ps_draft *draft, int fd, mode_t mode)
{
	int result = -1;

	errno = EEXIST;
	for (int i = 0; result < 0 && errno == EEXIST && i < ATTEMPTS; i++) {
		uint64_t number;

		if (getrandom(&number, sizeof(number), GRND_NONBLOCK) != sizeof(number))
			number = ps_now();
		snprintf(draft->temporary, sizeof(draft->temporary), ".pinstage-%016" PRIx64,
			 number);
		if (fd >= 0)
			result = link_as(draft, fd, draft->temporary);
		else
			result = openat(draft->directory, draft->temporary,
					O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	}
	if (result < 0)
		draft->temporary[0] = '\0';
	return result;
}

/* A file without a name can be given one only through /proc. */
static int create(struct ps_draft *draft, mode_t mode)
{
	int fd = openat(draft->directory, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);

	if (fd >= 0 && access(PS_FD_PATH(fd), F_OK) == 0)
		return fd;
	if (fd >= 0)
		close(fd);
	return take_name(draft, -1, mode);
}

/* As a container's volume of one file is. The rename would say so only after all had been saved. */
static bool is_mount_point(const char *path)
{
	struct statx status;

	return statx(AT_FDCWD, path, 0, 0, &status) == 0 &&
	       (status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

int ps_draft_open(struct ps_draft *draft, const char *path, const struct stat *old,
		  const char *name, int *fd)
{
	char directory[PATH_MAX];
	int err;

	if (!*ps_path_last(path))
		return ps_fail_errno(*path ? EISDIR : ENOENT, "cannot create %s", name);
	if (old && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS))
		return ps_fail_errno(errno, "cannot replace %s", name);
	if (old && is_mount_point(path))
		return ps_fail(EBUSY,
			       "%s is a mount point, and cannot be replaced; mount its directory "
			       "instead, or write it in place",
			       name);
	draft->replaces = old;
	draft->target = strdup(ps_path_last(path));
	if (!draft->target)
		return ps_fail_memory();
	draft->directory = ps_path_beside(directory, path, ".")
				   ? open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC)
				   : -1;
	*fd = draft->directory < 0 ? -1 : create(draft, old ? 0600 : 0666);
	if (*fd < 0)
		return ps_fail_errno(errno, "cannot create a file in the directory of %s", name);
	err = old ? ps_inherit(*fd, path, old) : 0;
	if (err)
		close(*fd);
	return err;
}

/* A directory that may not be read is synced with its whole filesystem. Gives an errno. */
static int sync_directory(const struct ps_draft *draft, int fd)
{
	int directory = openat(draft->directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int errnum = (directory < 0 ? syncfs(fd) : fsync(directory)) ? errno : 0;

	if (directory >= 0)
		close(directory);
	return errnum;
}

/*
 * A link cannot replace a file, so that takes a rename. Nothing slow comes between the two, where a
 * kill would leave the temporary name behind.
 */
static int put_in_place(struct ps_draft *draft, int fd, const char *name)
{
	bool unnamed = !draft->temporary[0];

	if (unnamed && !draft->replaces && link_as(draft, fd, draft->target) == 0)
		return 0;
	if (unnamed && take_name(draft, fd, 0) < 0)
		return ps_fail_errno(errno, "cannot link the new %s into its directory", name);
	if (renameat(draft->directory, draft->temporary, draft->directory, draft->target))
		return ps_fail_errno(errno, "cannot put the new %s in place", name);
	draft->temporary[0] = '\0';
	return 0;
}

int ps_draft_publish(struct ps_draft *draft, int fd, const char *name)
{
	bool unnamed = !draft->temporary[0];
	int errnum, err = put_in_place(draft, fd, name);

	if (err)
		return err;
	/* The link changed the file too, which not every filesystem syncs with the directory. */
	errnum = unnamed && fsync(fd) && errno != EINVAL ? errno : sync_directory(draft, fd);
	if (errnum && errnum != EINVAL)
		return ps_fail_errno(
			errnum, "%s is in place, but its directory entry cannot be synced", name);
	return 0;
}

void ps_draft_unname(struct ps_draft *draft)
{
	if (draft->temporary[0])
		unlinkat(draft->directory, draft->temporary, 0);
	draft->temporary[0] = '\0';
}

void ps_draft_close(struct ps_draft *draft)
{
	ps_draft_unname(draft);
	if (draft->target && draft->directory >= 0)
		close(draft->directory);
	free(draft->target);
	draft->target = NULL;
}
