/* SPDX-License-Identifier: MIT */
#include "doctor/path.h"

#include "common/units.h"
#include "doctor/sysfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* A sample is larger than what a filesystem keeps in an inode, where direct reads do not reach. */
#define SAMPLE_BYTES 65536

/* At most this many entries of a directory are searched for a file to read. */
#define MAX_ENTRIES 1000

/* Without O_NONBLOCK, a FIFO that has just taken a file's place would wait for a writer. */
#define READING (O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

static void set_direct_io(struct path_facts *path, enum direct_io direct, const char *reason)
{
	path->direct = direct;
	snprintf(path->reason, sizeof(path->reason), "%s", reason);
}

static void set_path_error(struct path_facts *path, int errnum)
{
	path->errnum = errnum;
	set_direct_io(path, DIRECT_UNTESTED, strerror(errnum));
}

static void set_sequential(struct path_facts *path)
{
	path->kind = PATH_SEQUENTIAL;
	set_direct_io(path, DIRECT_REFUSED, "it can only be read in order");
}

static int load_directly(struct pinstage_queue *queue, struct pinstage_file *file, uint64_t length)
{
	const struct pinstage_transfer_options options = { .struct_size = sizeof(options),
							   .route = PINSTAGE_ROUTE_DIRECT };
	struct pinstage_extent extent = { sizeof(extent), .file = file, .length = length };
	struct pinstage_transfer *transfer = NULL;
	char sample[SAMPLE_BYTES];
	int err = pinstage_buffer_wrap_host(NULL, sample, sizeof(sample), &extent.buffer);

	if (!err)
		err = pinstage_transfer_load(queue, &extent, 1, &options, &transfer);
	if (!err)
		err = pinstage_transfer_wait(transfer, PINSTAGE_FOREVER);
	pinstage_transfer_release(transfer);
	pinstage_buffer_release(extent.buffer);
	return err;
}

static void try_file(struct path_facts *path, struct pinstage_queue *queue,
		     struct pinstage_file *file, uint64_t bytes)
{
	int err;

	if (!bytes || !queue) {
		set_direct_io(path, DIRECT_UNTESTED,
			      bytes ? "no queue can be made" : "it is empty");
		return;
	}
	err = load_directly(queue, file, smaller(bytes, SAMPLE_BYTES));
	if (err == -ENOTSUP)
		set_direct_io(path, DIRECT_REFUSED,
			      path->in_memory ? "the filesystem is in memory"
					      : "O_DIRECT is refused");
	else if (err)
		set_path_error(path, -err);
	else
		set_direct_io(path, DIRECT_WORKS, "");
}

/* Closes the descriptor. */
static void try_descriptor(struct path_facts *path, struct pinstage_queue *queue, int fd)
{
	struct pinstage_file_info info = { .struct_size = sizeof(info) };
	struct pinstage_file *file = NULL;
	int err = pinstage_file_wrap(fd, NULL, &file);

	close(fd);
	if (!err)
		err = pinstage_file_query(file, &info);
	if (err)
		set_path_error(path, -err);
	else if (!(info.flags & PINSTAGE_FILE_SEQUENTIAL))
		try_file(path, queue, file, info.bytes);
	else if (path->kind == PATH_DIRECTORY)
		set_direct_io(path, DIRECT_REFUSED, "its files can only be read in order");
	else
		set_sequential(path);
	pinstage_file_release(file);
}

/* The sample file never has a name, so nothing stays behind even if the process is killed. */
static int make_sample(const char *directory)
{
	char sample[SAMPLE_BYTES];
	int fd = open(directory, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);

	if (fd < 0)
		return -1;
	memset(sample, 'x', sizeof(sample));
	if (write(fd, sample, sizeof(sample)) == (ssize_t)sizeof(sample))
		return fd;
	close(fd);
	return -1;
}

/* Links are not followed, as they may lead to another filesystem. */
static int find_sample(const char *directory)
{
	DIR *entries = opendir(directory);
	const struct dirent *entry;
	struct stat status;
	int fd = -1;

	if (!entries)
		return -1;
	for (int i = 0; fd < 0 && i < MAX_ENTRIES && (entry = readdir(entries)); i++)
		if (fstatat(dirfd(entries), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
		    S_ISREG(status.st_mode) && status.st_size > 0)
			fd = openat(dirfd(entries), entry->d_name, READING | O_NOFOLLOW);
	closedir(entries);
	return fd;
}

static void try_directory(struct path_facts *path, struct pinstage_queue *queue)
{
	int fd = make_sample(path->name);

	if (fd < 0)
		fd = find_sample(path->name);
	if (fd >= 0)
		try_descriptor(path, queue, fd);
	else if (faccessat(AT_FDCWD, path->name, X_OK, AT_EACCESS))
		set_path_error(path, errno);
	else
		set_direct_io(path, DIRECT_UNTESTED,
			      "no file in it can be read, and none can be made");
}

static void identify_filesystem(struct path_facts *path, int fd)
{
	struct statfs filesystem;
	struct stat status;

	if (fstat(fd, &status)) {
		set_path_error(path, errno);
	} else if (S_ISBLK(status.st_mode)) {
		path->kind = PATH_BLOCK_DEVICE;
	} else if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) {
		path->kind = S_ISDIR(status.st_mode) ? PATH_DIRECTORY : PATH_FILE;
		read_filesystem("", fd, path->filesystem, sizeof(path->filesystem));
		path->in_memory =
			fstatfs(fd, &filesystem) == 0 &&
			(filesystem.f_type == TMPFS_MAGIC || filesystem.f_type == RAMFS_MAGIC);
	} else {
		set_sequential(path);
	}
}

struct path_facts examine_path(const char *name, struct pinstage_queue *queue)
{
	struct path_facts path = { .name = name };
	int fd = open(name, O_PATH | O_CLOEXEC);

	if (fd < 0) {
		set_path_error(&path, errno);
		return path;
	}
	identify_filesystem(&path, fd);
	close(fd);

	if (path.kind == PATH_DIRECTORY) {
		try_directory(&path, queue);
	} else if (path.kind == PATH_FILE || path.kind == PATH_BLOCK_DEVICE) {
		fd = open(name, READING);
		if (fd < 0)
			set_path_error(&path, errno);
		else
			try_descriptor(&path, queue, fd);
	}
	return path;
}
