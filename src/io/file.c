/* SPDX-License-Identifier: MIT */
#include "io/file.h"

#include "base/arith.h"
#include "base/sized.h"
#include "base/thread.h"
#include "host/limits.h"
#include "io/output.h"
#include "io/path.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#ifndef FUSE_SUPER_MAGIC /* before Linux 5.17 */
#define FUSE_SUPER_MAGIC 0x65735546
#endif

#define KNOWN_FLAGS \
	(PINSTAGE_FILE_WRITE | PINSTAGE_FILE_IMMUTABLE | PINSTAGE_FILE_SEQUENTIAL | \
	 PINSTAGE_FILE_GROWING | PINSTAGE_FILE_FOLLOW_SYMLINKS)

/* What a file that is opened again keeps. */
#define KEPT_MODE (O_ACCMODE | O_SYNC | O_DSYNC)

static struct ps_descriptor describe(int fd)
{
	static _Atomic uint64_t last_id;

	return (struct ps_descriptor){ .fd = fd, .id = ++last_id };
}

/* The same file with flags of its own, even if it has been renamed or removed since. */
static int reopen(int fd, int flags)
{
	return open(PS_FD_PATH(fd), flags | O_CLOEXEC);
}

/* Files that the kernel makes up as they are read have sizes that mean nothing. */
static bool synthetic(const struct statfs *filesystem)
{
	switch (filesystem->f_type) {
	case PROC_SUPER_MAGIC:
	case SYSFS_MAGIC:
	case CGROUP_SUPER_MAGIC:
	case CGROUP2_SUPER_MAGIC:
	case DEBUGFS_MAGIC:
	case TRACEFS_MAGIC:
		return true;
	default:
		return false;
	}
}

/* A read that is shorter than a message discards the rest of it. */
static bool carries_messages(int socket)
{
	int type = SOCK_STREAM;
	socklen_t size = sizeof(type);

	getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &size);
	return type != SOCK_STREAM;
}

static int classify(struct pinstage_file *file)
{
	struct statfs filesystem = { 0 };
	struct stat status;
	uint64_t bytes;

	if (fstat(file->buffered.fd, &status))
		return ps_fail_errno(errno, "cannot examine %s", file->name);
	if (S_ISDIR(status.st_mode))
		return ps_fail_errno(EISDIR, "cannot use %s", file->name);
	if (S_ISSOCK(status.st_mode) && carries_messages(file->buffered.fd))
		return ps_fail(EINVAL,
			       "%s carries messages, not a stream of bytes; use SOCK_STREAM",
			       file->name);
	file->regular = S_ISREG(status.st_mode);
	file->block_device = S_ISBLK(status.st_mode);
	if (file->regular)
		fstatfs(file->buffered.fd, &filesystem);
	file->on_fuse = filesystem.f_type == FUSE_SUPER_MAGIC;
	file->stamp.inode = file->on_fuse ? 0 : status.st_ino;
	file->stamp.modified_ns =
		ps_nanoseconds(status.st_mtim.tv_sec, (uint64_t)status.st_mtim.tv_nsec);
	file->in_memory = filesystem.f_type == TMPFS_MAGIC || filesystem.f_type == RAMFS_MAGIC;
	file->lacks_nowait = file->in_memory || filesystem.f_type == OVERLAYFS_SUPER_MAGIC;
	if (!(file->regular || file->block_device) || synthetic(&filesystem))
		file->flags |= PINSTAGE_FILE_SEQUENTIAL;
	return ps_file_sequential(file) ? 0 : ps_file_refresh_size(file, &bytes);
}

/* A duplicate shares its flags with the caller's descriptor, so unhelpful ones need a new open. */
static int check_mode(struct pinstage_file *file)
{
	bool writing = file->flags & PINSTAGE_FILE_WRITE;
	int mode = fcntl(file->buffered.fd, F_GETFL);
	int fd;

	file->readable = (mode & O_ACCMODE) != O_WRONLY;
	if ((mode & O_PATH) || (writing ? (mode & O_ACCMODE) == O_RDONLY : !file->readable))
		return ps_fail(EBADF, "%s is not open for %s", file->name,
			       writing ? "writing" : "reading");
	if (ps_file_sequential(file))
		return 0;
	if (writing && (mode & O_APPEND))
		return ps_fail(EINVAL,
			       "%s is in append mode, which ignores offsets; use "
			       "PINSTAGE_FILE_SEQUENTIAL or open it without O_APPEND",
			       file->name);
	if (!(mode & (O_DIRECT | O_NONBLOCK)))
		return 0;
	fd = reopen(file->buffered.fd, mode & KEPT_MODE);
	if (fd < 0)
		return ps_fail_errno(errno, "cannot reopen %s without O_DIRECT and O_NONBLOCK",
				     file->name);
	close(file->buffered.fd);
	file->buffered.fd = fd;
	return 0;
}

struct pinstage_file *ps_file_new(int fd, const char *name, uint64_t flags)
{
	struct pinstage_file *file = calloc(1, sizeof(*file) + strlen(name) + 1);

	if (!file)
		return NULL;
	ps_object_init(&file->object);
	pthread_mutex_init(&file->lock, NULL);
	memcpy(file->name, name, strlen(name) + 1);
	file->buffered = describe(fd);
	file->direct.fd = -1;
	file->flags = flags;
	return file;
}

int ps_file_adopt(int fd, const char *name, uint64_t flags, struct pinstage_file **out)
{
	struct pinstage_file *file = ps_file_new(fd, name, flags);
	int err;

	if (!file) {
		close(fd);
		return ps_fail_memory();
	}
	err = classify(file);
	if (!err)
		err = check_mode(file);
	if (!err && (flags & PINSTAGE_FILE_WRITE))
		err = ps_output_open(file);
	if (err)
		pinstage_file_release(file);
	else
		*out = file;
	return err;
}

int ps_file_import_options(struct pinstage_file_options *ours,
			   const struct pinstage_file_options *theirs, const char *default_name,
			   uint64_t implied_flags)
{
	const uint64_t contradiction = PINSTAGE_FILE_WRITE | PINSTAGE_FILE_IMMUTABLE;
	int err = ps_sized_import(ours, theirs, PS_SIZED(file_options));

	if (err)
		return err;
	ours->struct_size = sizeof(*ours);
	ours->flags |= implied_flags;
	if (!ours->name)
		ours->name = default_name;
	if ((ours->flags & contradiction) == contradiction)
		return ps_fail(EINVAL, "%s cannot be both written and immutable; drop one flag",
			       ours->name);
	return ps_check_flags(ours->flags, KNOWN_FLAGS, "file");
}

static int open_flags(const char *path, uint64_t flags)
{
	struct stat status;

	if (flags & PINSTAGE_FILE_WRITE)
		return O_WRONLY | O_CREAT;
	/* The wait for a FIFO's writer then falls to the transfer, which can be cancelled. */
	if (stat(path, &status) == 0 && S_ISFIFO(status.st_mode))
		return O_RDONLY | O_NONBLOCK;
	return O_RDONLY;
}

int pinstage_file_open(const char *path, const struct pinstage_file_options *options,
		       struct pinstage_file **file)
{
	struct pinstage_file_options ours;
	int err, fd;

	if (!path || !file)
		return ps_fail_null("the path and the out-pointer");
	err = ps_file_import_options(&ours, options, path, 0);
	if (err)
		return err;
	fd = open(path, open_flags(path, ours.flags) | O_CLOEXEC | O_NOCTTY, 0666);
	if (fd < 0)
		return ps_fail_errno(errno, "cannot open %s", ours.name);
	err = ps_file_adopt(fd, ours.name, ours.flags, file);
	if (!err && ps_file_can_stall(*file))
		(*file)->nonblocking = fcntl(fd, F_SETFL, O_NONBLOCK) == 0;
	return err;
}

int pinstage_file_wrap(int fd, const struct pinstage_file_options *options,
		       struct pinstage_file **file)
{
	struct pinstage_file_options ours;
	char name[32];
	int err;

	if (!file)
		return ps_fail_null("the out-pointer");
	snprintf(name, sizeof(name), "descriptor %d", fd);
	err = ps_file_import_options(&ours, options, name, 0);
	if (err)
		return err;
	fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (fd < 0)
		return ps_fail_errno(errno, "cannot use %s", ours.name);
	return ps_file_adopt(fd, ours.name, ours.flags, file);
}

int pinstage_file_query(const struct pinstage_file *file, struct pinstage_file_info *info)
{
	struct pinstage_file_info ours = { 0 };
	int err = ps_check(file);

	if (err)
		return err;
	ours.flags = file->flags;
	if (ps_file_sequential(file))
		ours.bytes = file->position;
	else
		err = ps_file_refresh_size(ps_mutable(file), &ours.bytes);
	return err ? err : ps_sized_export(info, &ours, PS_SIZED(file_info));
}

void pinstage_file_release(struct pinstage_file *file)
{
	if (!file || !ps_object_drop(&file->object))
		return;
	ps_output_close(file);
	ps_pages_unmap(&file->view_pages);
	if (file->direct.fd >= 0)
		close(file->direct.fd);
	if (file->buffered.fd >= 0)
		close(file->buffered.fd);
	pthread_mutex_destroy(&file->lock);
	free(file);
}

/* Whole pages suit nearly every disk and cost next to nothing, so the result is never less. */
static unsigned int direct_alignment(int fd)
{
	uint64_t page = ps_page_size();
#ifdef STATX_DIOALIGN
	struct statx status;

	if (statx(fd, "", AT_EMPTY_PATH, STATX_DIOALIGN, &status) == 0 &&
	    (status.stx_mask & STATX_DIOALIGN)) {
		if (!status.stx_dio_offset_align || status.stx_dio_mem_align > page)
			return 0;
		return (unsigned int)ps_max(status.stx_dio_offset_align, page);
	}
#else
	(void)fd;
#endif
	return (unsigned int)page;
}

unsigned int ps_file_open_direct(struct pinstage_file *file)
{
	if (file->alignment || file->in_memory)
		return file->alignment;
	pthread_mutex_lock(&file->lock);
	if (!file->direct_tried) {
		int mode = file->output ? fcntl(file->buffered.fd, F_GETFL) & KEPT_MODE : O_RDONLY;

		file->direct = describe(reopen(file->buffered.fd, mode | O_DIRECT));
		file->direct_tried = file->direct.fd >= 0 || errno == EINVAL;
		if (file->direct.fd >= 0)
			file->alignment = direct_alignment(file->direct.fd);
	}
	pthread_mutex_unlock(&file->lock);
	return file->alignment;
}
