/* SPDX-License-Identifier: MIT */
/* This file makes a local file or a pipe of a path or a descriptor. */
#include "source/local/file.h"
#include "source/output.h"

#include <fcntl.h>
#include <limits.h>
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

/* Such a gap holds no whole page, so reading through it asks no more of a disk. */
#define CHEAP_GAP (4 * PS_KIB - 1)

/* Less is cheap where short ranges are copied out of a mapping, and cost no system call. */
#define CHEAP_GAP_IN_A_MAPPING 256

#define BEST_REQUEST (32 * PS_KIB)

/* Files that the kernel makes up as they are read have sizes that mean nothing. */
static bool is_synthetic(const struct statfs *filesystem)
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

void ps_local_take_filesystem(struct ps_local_file *file, int64_t type)
{
	file->filesystem = type;
	file->on_fuse = type == FUSE_SUPER_MAGIC;
	file->in_memory = type == TMPFS_MAGIC || type == RAMFS_MAGIC;
	file->lacks_nowait = file->in_memory || type == OVERLAYFS_SUPER_MAGIC;
	file->base.cheap_gap =
		file->base.flags & PINSTAGE_FILE_IMMUTABLE ? CHEAP_GAP_IN_A_MAPPING : CHEAP_GAP;
}

static int classify_file(struct ps_local_file *file)
{
	struct statfs filesystem = { 0 };
	struct stat status;
	uint64_t bytes;

	if (fstat(file->buffered.fd, &status))
		return ps_fail_errno(errno, "cannot examine %s", file->base.name);
	if (S_ISDIR(status.st_mode))
		return ps_fail_errno(EISDIR, "cannot use %s", file->base.name);
	if (S_ISSOCK(status.st_mode) && carries_messages(file->buffered.fd))
		return ps_fail(EINVAL,
			       "%s carries messages, not a stream of bytes; use SOCK_STREAM",
			       file->base.name);
	file->base.regular = S_ISREG(status.st_mode);
	file->base.block_device = S_ISBLK(status.st_mode);
	file->read_end = S_ISFIFO(status.st_mode) &&
			 (fcntl(file->buffered.fd, F_GETFL) & O_ACCMODE) == O_RDONLY;
	if (file->base.regular)
		fstatfs(file->buffered.fd, &filesystem);
	ps_local_take_filesystem(file, filesystem.f_type);
	if (!(file->base.regular || file->base.block_device) || is_synthetic(&filesystem))
		file->base.flags |= PINSTAGE_FILE_SEQUENTIAL;
	if (ps_file_sequential(&file->base)) {
		file->base.source = &ps_pipe_source;
		file->base.cheap_gap = 0;
		return 0;
	}
	file->base.bytes = (uint64_t)status.st_size;
	return file->base.block_device ? ps_file_refresh_size(&file->base, &bytes) : 0;
}

/* A duplicate shares its flags with the caller's descriptor, so unhelpful ones need a new open. */
static int check_mode(struct ps_local_file *file)
{
	bool writing = file->base.flags & PINSTAGE_FILE_WRITE;
	int mode = fcntl(file->buffered.fd, F_GETFL);
	int fd;

	file->base.readable = (mode & O_ACCMODE) != O_WRONLY;
	if ((mode & O_PATH) || (writing ? (mode & O_ACCMODE) == O_RDONLY : !file->base.readable))
		return ps_fail(EBADF, "%s is not open for %s", file->base.name,
			       writing ? "writing" : "reading");
	if (ps_file_sequential(&file->base))
		return 0;
	if (writing && (mode & O_APPEND))
		return ps_fail(EINVAL,
			       "%s is in append mode, which ignores offsets; use "
			       "PINSTAGE_FILE_SEQUENTIAL or open it without O_APPEND",
			       file->base.name);
	if (!(mode & (O_DIRECT | O_NONBLOCK)))
		return 0;
	fd = ps_local_reopen(file, 0);
	if (fd < 0)
		return ps_fail_errno(errno, "cannot reopen %s without O_DIRECT and O_NONBLOCK",
				     file->base.name);
	close(file->buffered.fd);
	file->buffered.fd = fd;
	return 0;
}

struct ps_local_file *ps_local_new(int fd, const char *name, uint64_t flags)
{
	struct ps_local_file *file = calloc(1, sizeof(*file) + strlen(name) + 1);

	if (!file)
		return NULL;
	ps_file_init(&file->base, &ps_local_source, file->name, flags);
	file->base.best_request = BEST_REQUEST;
	pthread_mutex_init(&file->lock, NULL);
	pthread_mutex_init(&file->settle_lock, NULL);
	pthread_mutex_init(&file->direct_lock, NULL);
	memcpy(file->name, name, strlen(name) + 1);
	ps_descriptor_init(&file->buffered, fd, false);
	ps_descriptor_init(&file->direct, -1, false);
	return file;
}

int ps_local_adopt(int fd, const char *name, uint64_t flags, struct pinstage_file **out)
{
	struct ps_local_file *file = ps_local_new(fd, name, flags);
	int err;

	if (!file) {
		close(fd);
		return ps_fail_memory();
	}
	err = classify_file(file);
	if (!err)
		err = check_mode(file);
	if (!err && (flags & PINSTAGE_FILE_WRITE))
		err = ps_output_open(&file->base);
	if (!err && file->base.regular && !ps_file_sequential(&file->base) &&
	    (flags & PINSTAGE_FILE_SAME_VERSION))
		err = ps_file_identity_fix(file);
	if (err)
		pinstage_file_release(&file->base);
	else
		*out = &file->base;
	return err;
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

/* Returns NULL if the path may not find the file again, as a descriptor's link does not. */
static char *lasting_path(const char *path)
{
	static const char *const fleeting[] = { "/proc/", "/dev/fd/", "/dev/std" };
	char directory[PATH_MAX], *joined;

	for (size_t i = 0; i < PS_COUNT(fleeting); i++)
		if (strncmp(path, fleeting[i], strlen(fleeting[i])) == 0)
			return NULL;
	if (path[0] == '/')
		return strdup(path);
	if (!getcwd(directory, sizeof(directory)) ||
	    strlen(directory) + strlen(path) + 1 >= PATH_MAX)
		return NULL;
	return asprintf(&joined, "%s/%s", directory, path) < 0 ? NULL : joined;
}

/* Gives the file's descriptor, which has a place in the budget, to the cache if it can go there. */
static void cache_descriptor(struct ps_local_file *file, const char *path)
{
	int fd = file->buffered.fd;

	file->path = file->identity.taken ? lasting_path(path) : NULL;
	if (!file->path) {
		ps_fd_budget_give_back();
		return;
	}
	ps_descriptor_init(&file->buffered, -1, true);
	ps_descriptor_init(&file->direct, -1, true);
	ps_descriptor_install(&file->buffered, fd, file->identity.status.inode);
	ps_descriptor_release(&file->buffered);
}

int ps_local_open(const char *path, const struct pinstage_file_options *options,
		  struct pinstage_file **out)
{
	bool budgeted = options->flags & PINSTAGE_FILE_SAME_VERSION;
	int err, flags = open_flags(path, options->flags);
	int fd = budgeted ? ps_fd_budget_open(path, flags, true)
			  : open(path, flags | O_CLOEXEC | O_NOCTTY, 0666);

	if (fd < 0)
		return ps_fail_errno(budgeted ? -fd : errno, "cannot open %s", options->name);
	err = ps_local_adopt(fd, options->name, options->flags, out);
	if (!err && ps_local_can_stall(ps_local(*out)))
		ps_local(*out)->nonblocking = fcntl(fd, F_SETFL, O_NONBLOCK) == 0;
	if (budgeted && err)
		ps_fd_budget_give_back();
	else if (budgeted)
		cache_descriptor(ps_local(*out), path);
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
	return ps_local_adopt(fd, ours.name, ours.flags, file);
}
