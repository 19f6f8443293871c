/* SPDX-License-Identifier: MIT */
/*
 * usage: faulty_fuse DIRECTORY MOUNT_POINT
 *
 * Shows a directory through FUSE until it is unmounted. Like the filesystems over object stores, it
 * has no O_TMPFILE, links, truncation, fsync, owners, modes or extended attributes, and by default
 * no fallocate.
 */
#define FUSE_USE_VERSION 31

#include "guest/fuse/settings.h"

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse3/fuse.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static struct fuse_settings *settings;
static int root;
static atomic_bool flushed[1024]; /* by descriptor */

static const char *inside(const char *path)
{
	return path[1] ? path + 1 : ".";
}

static int answer(ssize_t result)
{
	return result < 0 ? -errno : (int)result;
}

static size_t shortened(size_t size)
{
	return settings->most_bytes && settings->most_bytes < size ? settings->most_bytes : size;
}

/* By default a file that is removed while open stays, hidden, until some time after its close. */
static void *start(struct fuse_conn_info *connection, struct fuse_config *config)
{
	(void)connection;
	config->hard_remove = 1;
	return NULL;
}

static int get_status(const char *path, struct stat *status, struct fuse_file_info *file)
{
	return answer(file ? fstat((int)file->fh, status) : fstatat(root, inside(path), status, 0));
}

static int list(const char *path, void *listing, fuse_fill_dir_t add, off_t offset,
		struct fuse_file_info *file, enum fuse_readdir_flags flags)
{
	DIR *directory = fdopendir(openat(root, inside(path), O_RDONLY));

	(void)offset, (void)file, (void)flags;
	if (!directory)
		return -errno;
	for (const struct dirent *entry; (entry = readdir(directory));)
		add(listing, entry->d_name, NULL, 0, 0);
	return answer(closedir(directory));
}

static int make_directory(const char *path, mode_t mode)
{
	return answer(mkdirat(root, inside(path), mode));
}

static int create(const char *path, mode_t mode, struct fuse_file_info *file)
{
	int fd = openat(root, inside(path), file->flags & ~O_DIRECT, mode);

	if (fd >= 0)
		flushed[fd] = false;
	file->fh = (uint64_t)fd;
	file->direct_io = settings->uncached;
	return fd < 0 ? -errno : 0;
}

static int open_file(const char *path, struct fuse_file_info *file)
{
	if (settings->sequential && (file->flags & O_ACCMODE) != O_RDONLY)
		return -EPERM;
	return create(path, 0, file);
}

/* No signal ends a process that waits for a read, so an endless hold would hang the whole guest. */
#define LONGEST_HOLD_MILLISECONDS 30000

static int read_file(const char *path, char *data, size_t size, off_t offset,
		     struct fuse_file_info *file)
{
	(void)path;
	settings->reads++;
	for (int waited = 0; settings->holding; waited++) {
		if (waited == LONGEST_HOLD_MILLISECONDS)
			return -EIO;
		usleep(1000);
	}
	if (settings->read_error && settings->bad_offset - (uint64_t)offset < size)
		return -settings->read_error;
	return answer(pread((int)file->fh, data, shortened(size), offset));
}

static off_t size_of(const struct fuse_file_info *file)
{
	return lseek((int)file->fh, 0, SEEK_END);
}

static int write_file(const char *path, const char *data, size_t size, off_t offset,
		      struct fuse_file_info *file)
{
	if (settings->sequential && flushed[file->fh])
		return -EBADF;
	if (settings->sequential && offset != size_of(file)) {
		if (settings->bucket && path)
			unlinkat(root, inside(path), 0);
		return -ESPIPE;
	}
	if (settings->room && (uint64_t)offset + size > settings->room)
		return -ENOSPC;
	settings->bytes_written += size;
	return answer(pwrite((int)file->fh, data, size, offset));
}

static int allocate(const char *path, int mode, off_t offset, off_t length,
		    struct fuse_file_info *file)
{
	(void)path;
	return settings->allocates ? answer(fallocate((int)file->fh, mode, offset, length))
				   : -EOPNOTSUPP;
}

static int flush(const char *path, struct fuse_file_info *file)
{
	(void)path;
	flushed[file->fh] = size_of(file) > 0;
	return fcntl((int)file->fh, F_GETFL) & O_ACCMODE ? -settings->flush_error : 0;
}

static int release(const char *path, struct fuse_file_info *file)
{
	(void)path;
	return answer(close((int)file->fh));
}

static int rename_file(const char *from, const char *to, unsigned int flags)
{
	if (settings->bucket)
		return -ENOSYS;
	return answer(renameat2(root, inside(from), root, inside(to), flags));
}

static int unlink_file(const char *path)
{
	if (settings->bucket)
		return faccessat(root, inside(path), F_OK, 0) ? -errno : -EPERM;
	return answer(unlinkat(root, inside(path), 0));
}

int main(int argc, char **argv)
{
	static const struct fuse_operations operations = {
		.init = start,
		.getattr = get_status,
		.readdir = list,
		.mkdir = make_directory,
		.create = create,
		.open = open_file,
		.read = read_file,
		.write = write_file,
		.fallocate = allocate,
		.flush = flush,
		.release = release,
		.rename = rename_file,
		.unlink = unlink_file,
	};

	if (argc != 3)
		errx(2, "usage: faulty_fuse DIRECTORY MOUNT_POINT");
	settings = mmap(NULL, sizeof(*settings), PROT_READ | PROT_WRITE, MAP_SHARED,
			open(FUSE_SETTINGS_PATH, O_RDWR), 0);
	root = open(argv[1], O_PATH);
	if (settings == MAP_FAILED || root < 0)
		err(1, "cannot open %s or %s", FUSE_SETTINGS_PATH, argv[1]);
	return fuse_main(argc - 1, argv + 1, &operations, NULL);
}
