/* SPDX-License-Identifier: MIT */
#include "source/local/write/atomic_file.h"

#include "os/path.h"
#include "source/local/write/atomic_fuse.h"
#include "source/local/write/atomic_name.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef STATX_ATTR_MOUNT_ROOT /* before Linux 5.8 */
#define STATX_ATTR_MOUNT_ROOT 0x2000
#endif

/* A file without a name can be given one only through /proc. */
static int create_unnamed(const struct ps_atomic_file *atomic, mode_t mode)
{
	int fd = openat(atomic->directory, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);

	if (fd < 0 || access(PS_FD_PATH(fd), F_OK) == 0)
		return fd;
	close(fd);
	return -1;
}

static int fail_to_create(const char *name)
{
	return ps_fail_errno(errno, "cannot create a file in the directory of %s", name);
}

static int create_file(struct ps_atomic_file *atomic, mode_t mode, const char *name, int *fd)
{
	bool renames = true;

	*fd = create_unnamed(atomic, mode);
	if (*fd >= 0)
		return 0;
	if (atomic->mount.fuse && !ps_atomic_file_probe_rename(atomic, &renames))
		return fail_to_create(name);
	if (!renames && atomic->replaces)
		return ps_fail(ENOTSUP,
			       "cannot replace %s safely, as its filesystem cannot rename a file; "
			       "save under a new name, or remove the old file first",
			       name);
	*fd = renames ? ps_atomic_file_create_named(atomic, mode)
		      : openat(atomic->directory, atomic->target,
			       O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (*fd < 0)
		return fail_to_create(name);
	atomic->at_target = !renames;
	return 0;
}

/*
 * A container's volume of one file is a mount point. The rename would say so only after all had
 * been saved.
 */
static bool is_mount_point(const char *path)
{
	struct statx status;

	return statx(AT_FDCWD, path, 0, 0, &status) == 0 &&
	       (status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

static int check_replaceable(const char *path, const char *name)
{
	if (faccessat(AT_FDCWD, path, W_OK, AT_EACCESS))
		return ps_fail_errno(errno, "cannot replace %s", name);
	if (is_mount_point(path))
		return ps_fail(EBUSY,
			       "%s is a mount point, and cannot be replaced; mount its directory "
			       "instead, or write it in place",
			       name);
	return 0;
}

int ps_atomic_file_open(struct ps_atomic_file *atomic, const char *path,
			const struct ps_replaced *old, const char *name, int *fd)
{
	bool inherits = old && old->kind != PS_REPLACED_DANGLING_LINK;
	char directory[PATH_MAX];
	int err;

	if (!*ps_path_last(path))
		return ps_fail_errno(*path ? EISDIR : ENOENT, "cannot create %s", name);
	err = old && old->kind == PS_REPLACED_FILE ? check_replaceable(path, name) : 0;
	if (err)
		return err;
	atomic->replaces = old;
	atomic->target = strdup(ps_path_last(path));
	if (!atomic->target)
		return ps_fail_memory();
	atomic->directory = ps_path_beside(directory, path, ".")
				    ? open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC)
				    : -1;
	if (atomic->directory < 0 || !ps_mount_examine(&atomic->mount, atomic->directory))
		return fail_to_create(name);
	ps_atomic_file_remove_dead(atomic);
	err = create_file(atomic, inherits ? 0600 : 0666, name, fd);
	if (err || !inherits)
		return err;
	err = ps_copy_attributes(*fd, path, old);
	if (err)
		close(*fd);
	return err;
}

/* A directory that may not be read is synced with its whole filesystem. Gives an errno. */
static int sync_directory(const struct ps_atomic_file *atomic, int fd)
{
	int directory = openat(atomic->directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int errnum = (directory < 0 ? syncfs(fd) : fsync(directory)) ? errno : 0;

	if (directory >= 0)
		close(directory);
	return errnum;
}

/*
 * A link cannot replace a file, so that takes a rename. Nothing slow comes between the two, where a
 * kill would leave the temporary name behind.
 */
static int put_in_place(struct ps_atomic_file *atomic, int fd, const char *name)
{
	bool unnamed = !atomic->name[0];

	if (atomic->at_target)
		return 0;
	if (unnamed && !atomic->replaces &&
	    linkat(AT_FDCWD, PS_FD_PATH(fd), atomic->directory, atomic->target,
		   AT_SYMLINK_FOLLOW) == 0)
		return 0;
	if (unnamed && ps_atomic_file_link_named(atomic, fd))
		return ps_fail_errno(errno, "cannot link the new %s into its directory", name);
	/* A name that somebody has removed may by now be that of another, unfinished atomic file.
	 */
	if (!unnamed && !ps_atomic_file_owns_name(atomic, fd))
		return ps_fail(ENOENT,
			       "the new %s was removed while it was written as %s; save it again",
			       name, atomic->name);
	if (renameat(atomic->directory, atomic->name, atomic->directory, atomic->target))
		return ps_fail_errno(errno, "cannot put the new %s in place", name);
	return 0;
}

int ps_atomic_file_publish(struct ps_atomic_file *atomic, int fd, const char *name)
{
	bool unnamed = !atomic->name[0] && !atomic->at_target;
	int errnum, err = put_in_place(atomic, fd, name);

	if (err)
		return err;
	atomic->published = true;
	ps_atomic_file_forget_name(atomic, fd);
	/* The link changed the file too, which not every filesystem syncs with the directory. */
	errnum = unnamed && fsync(fd) && errno != EINVAL ? errno : sync_directory(atomic, fd);
	if (errnum && errnum != EINVAL)
		return ps_fail_errno(
			errnum, "%s is in place, but its directory entry cannot be synced", name);
	return 0;
}

/* A file server can report the failure of a rename that it has made. */
static bool may_be_in_place(const struct ps_atomic_file *atomic, int fd)
{
	struct stat target, ours;

	return !atomic->at_target &&
	       fstatat(atomic->directory, atomic->target, &target, AT_SYMLINK_NOFOLLOW) == 0 &&
	       fstatat(fd, "", &ours, AT_EMPTY_PATH) == 0 && target.st_ino == ours.st_ino;
}

void ps_atomic_file_discard(struct ps_atomic_file *atomic, int fd, bool idle)
{
	if (!atomic->target || atomic->published || atomic->closed)
		return;
	/* Removing the name frees nothing while a ring or a forked child has the file open. */
	if (!may_be_in_place(atomic, fd))
		(void)!ftruncate(fd, 0);
	if (atomic->mount.fuse && (atomic->name[0] || atomic->at_target)) {
		if (idle)
			ps_atomic_file_remove_from_fuse(atomic, fd);
		return;
	}
	if (ps_atomic_file_owns_name(atomic, fd))
		unlinkat(atomic->directory, atomic->name, 0);
	ps_atomic_file_forget_name(atomic, fd);
}

void ps_atomic_file_close(struct ps_atomic_file *atomic, int fd)
{
	if (fd >= 0) {
		ps_atomic_file_discard(atomic, fd, true);
	} else if (atomic->at_target || atomic->name[0]) {
		unlinkat(atomic->directory, atomic->at_target ? atomic->target : atomic->name, 0);
		ps_atomic_file_forget_name(atomic, fd);
	}
	if (atomic->target && atomic->directory >= 0)
		close(atomic->directory);
	free(atomic->target);
	atomic->target = NULL;
}
