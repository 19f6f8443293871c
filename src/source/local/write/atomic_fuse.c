/* SPDX-License-Identifier: MIT */
#include "source/local/write/atomic_fuse.h"

#include "source/local/write/atomic_name.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

/* A server learns of a file's last close in the background, and may not remove it before. */
#define UNLINK_ATTEMPTS 40
#define UNLINK_PAUSE_US 5000

static bool is_empty(int fd)
{
	struct stat status;

	return fstatat(fd, "", &status, AT_EMPTY_PATH) == 0 && !status.st_size;
}

/* Past the limit on a file's size, the write would raise SIGXFSZ. */
static void write_byte(int fd, unsigned int offset)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset < limit.rlim_cur)
		(void)!pwrite(fd, "", 1, offset);
}

/*
 * An upload that completes after the file's removal brings the file back. Closing a duplicate
 * completes it now, though on rclone only once something has been written.
 */
static void complete_upload(int fd)
{
	int duplicate;

	if (is_empty(fd))
		write_byte(fd, 0);
	duplicate = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (duplicate >= 0)
		close(duplicate);
}

static void close_keeping_number(struct ps_atomic_file *atomic, int fd)
{
	ps_atomic_file_forget_name(atomic, fd);
	dup3(atomic->directory, fd, O_CLOEXEC);
	atomic->closed = true;
}

/*
 * Mountpoint for S3 deletes no file that is being written, and by default none at all. Closing the
 * file would store what it has so far, but a write that is out of order aborts the upload.
 */
static void remove_without_rename(struct ps_atomic_file *atomic, int fd, const char *name)
{
	bool removed = unlinkat(atomic->directory, name, 0) == 0 || errno == ENOENT;

	if (!removed && errno == EPERM)
		write_byte(fd, is_empty(fd) ? 1 : 0);
	close_keeping_number(atomic, fd);
	for (int attempt = 0; !removed && attempt < UNLINK_ATTEMPTS; attempt++) {
		if (attempt)
			usleep(UNLINK_PAUSE_US);
		removed = unlinkat(atomic->directory, name, 0) == 0 || errno == ENOENT;
	}
}

void ps_atomic_file_remove_from_fuse(struct ps_atomic_file *atomic, int fd)
{
	if (atomic->at_target) {
		remove_without_rename(atomic, fd, atomic->target);
		return;
	}
	if (ps_atomic_file_owns_name(atomic, fd)) {
		complete_upload(fd);
		unlinkat(atomic->directory, atomic->name, 0);
	}
	close_keeping_number(atomic, fd);
}

static bool means_no_rename(int errnum)
{
	return errnum == ENOSYS || errnum == ENOTSUP || errnum == EPERM || errnum == EACCES ||
	       errnum == EXDEV || errnum == EINVAL;
}

/* The probe is renamed while it is open, since only then can its upload still be aborted. */
bool ps_atomic_file_probe_rename(const struct ps_atomic_file *atomic, bool *renames)
{
	struct ps_atomic_file probe = *atomic;
	char first[NAME_MAX + 1], second[NAME_MAX + 1];
	int errnum, fd = ps_atomic_file_create_named(&probe, 0600);

	if (fd < 0)
		return false;
	snprintf(first, sizeof(first), "%s", probe.name);
	ps_atomic_file_format_name(&probe, "probe", second);
	errnum = renameat(probe.directory, first, probe.directory, second) ? errno : 0;
	*renames = !means_no_rename(errnum);
	if (!errnum) {
		complete_upload(fd);
		ps_atomic_file_forget_name(&probe, fd);
	} else if (*renames) {
		ps_atomic_file_remove_from_fuse(&probe, fd);
	} else {
		remove_without_rename(&probe, fd, first);
	}
	close(fd);
	if (*renames)
		unlinkat(probe.directory, second, 0);
	return true;
}
