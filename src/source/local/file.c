/* SPDX-License-Identifier: MIT */
#include "source/local/file.h"

#include "base/arith.h"
#include "base/sized.h"
#include "source/local/file_mapping.h"
#include "source/local/write/output.h"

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

#define KNOWN_FLAGS                                                                 \
	(PINSTAGE_FILE_WRITE | PINSTAGE_FILE_IMMUTABLE | PINSTAGE_FILE_SEQUENTIAL | \
	 PINSTAGE_FILE_GROWING | PINSTAGE_FILE_FOLLOW_SYMLINKS | PINSTAGE_FILE_SAME_VERSION)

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
	file->in_memory = filesystem.f_type == TMPFS_MAGIC || filesystem.f_type == RAMFS_MAGIC;
	file->lacks_nowait = file->in_memory || filesystem.f_type == OVERLAYFS_SUPER_MAGIC;
	if (!(file->regular || file->block_device) || synthetic(&filesystem))
		file->flags |= PINSTAGE_FILE_SEQUENTIAL;
	if (ps_file_sequential(file))
		return 0;
	file->bytes = (uint64_t)status.st_size;
	return file->block_device ? ps_file_refresh_size(file, &bytes) : 0;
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
	fd = ps_file_reopen(file, 0);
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
	pthread_mutex_init(&file->direct_lock, NULL);
	memcpy(file->name, name, strlen(name) + 1);
	ps_descriptor_init(&file->buffered, fd, false);
	ps_descriptor_init(&file->direct, -1, false);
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
	if (!err && file->regular && !ps_file_sequential(file) && ps_file_has_one_version(file))
		err = ps_file_identity_fix(file);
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
	if ((ours->flags & PINSTAGE_FILE_WRITE) && (ours->flags & PINSTAGE_FILE_SAME_VERSION))
		return ps_fail(EINVAL, "%s cannot be written and keep its version; drop one flag",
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

/* NULL if the path may not find the file again, as a descriptor's link does not. */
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
static void cache_descriptor(struct pinstage_file *file, const char *path)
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

int pinstage_file_open(const char *path, const struct pinstage_file_options *options,
		       struct pinstage_file **file)
{
	struct pinstage_file_options ours;
	bool budgeted;
	int err, fd, flags;

	if (!path || !file)
		return ps_fail_null("the path and the out-pointer");
	err = ps_file_import_options(&ours, options, path, 0);
	if (err)
		return err;
	flags = open_flags(path, ours.flags);
	budgeted = ours.flags & PINSTAGE_FILE_SAME_VERSION;
	fd = budgeted ? ps_fd_budget_open(path, flags, true)
		      : open(path, flags | O_CLOEXEC | O_NOCTTY, 0666);
	if (fd < 0)
		return ps_fail_errno(budgeted ? -fd : errno, "cannot open %s", ours.name);
	err = ps_file_adopt(fd, ours.name, ours.flags, file);
	if (!err && ps_file_can_stall(*file))
		(*file)->nonblocking = fcntl(fd, F_SETFL, O_NONBLOCK) == 0;
	if (budgeted && err)
		ps_fd_budget_give_back();
	else if (budgeted)
		cache_descriptor(*file, path);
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

/* A thread of the parent may have held the locks, and the mapping is withheld from children. */
void ps_file_inherit(struct pinstage_file *file)
{
	pthread_mutex_init(&file->lock, NULL);
	pthread_mutex_init(&file->direct_lock, NULL);
	file->mapping = NULL;
	file->mapped_pages = (struct ps_pages){ 0 };
	file->short_reads = 0;
	ps_object_inherit(&file->object);
}

void pinstage_file_release(struct pinstage_file *file)
{
	if (!file || !ps_object_drop(&file->object))
		return;
	ps_output_close(file);
	ps_file_mapping_close(file);
	ps_descriptor_close(&file->direct);
	ps_descriptor_close(&file->buffered);
	pthread_mutex_destroy(&file->direct_lock);
	pthread_mutex_destroy(&file->lock);
	free(file->path);
	free(file);
}
