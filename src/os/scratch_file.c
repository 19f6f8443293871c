/* SPDX-License-Identifier: MIT */
#include "os/scratch_file.h"

#include "base/arith.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Dirty pages cannot be reclaimed, so they are kept well within the memory guard's margin. */
#define MAX_UNSYNCED (4 * PS_MIB)

/* Many filesystems lack O_TMPFILE, so the file has a name for a moment. */
static int create_on_disk(const char *directory)
{
	struct statfs filesystem;
	char path[PATH_MAX];
	int fd;

	if (!directory || statfs(directory, &filesystem) || filesystem.f_type == TMPFS_MAGIC ||
	    filesystem.f_type == RAMFS_MAGIC ||
	    snprintf(path, sizeof(path), "%s/.pinstage-XXXXXX", directory) >= (int)sizeof(path))
		return -1;
	fd = mkostemp(path, O_CLOEXEC);
	if (fd >= 0)
		unlink(path);
	return fd;
}

bool ps_scratch_file_open(struct ps_scratch_file *file, uint64_t bytes)
{
	const char *const directories[] = { secure_getenv("TMPDIR"), "/var/tmp", "/tmp" };
	struct rlimit limit;

	/* A file that passed this limit would raise SIGXFSZ. */
	if (getrlimit(RLIMIT_FSIZE, &limit) || bytes > limit.rlim_cur)
		return false;
	*file = (struct ps_scratch_file){ .fd = -1, .bytes = bytes };
	for (size_t i = 0; file->fd < 0 && i < PS_COUNT(directories); i++)
		file->fd = create_on_disk(directories[i]);
	if (file->fd < 0)
		return false;
	if (ftruncate(file->fd, (off_t)bytes) == 0)
		return true;
	close(file->fd);
	return false;
}

bool ps_scratch_file_write(struct ps_scratch_file *file, const char *data, uint64_t offset,
			   uint64_t length)
{
	for (uint64_t done = 0; done < length;) {
		ssize_t written = pwrite(file->fd, data + done,
					 ps_min(length - done, MAX_UNSYNCED - file->unsynced_bytes),
					 (off_t)(offset + done));

		if (written < 0 && errno == EINTR)
			continue;
		if (written <= 0)
			return false;
		done += (uint64_t)written;
		file->unsynced_bytes = (file->unsynced_bytes + (uint64_t)written) % MAX_UNSYNCED;
		if (!file->unsynced_bytes && fdatasync(file->fd))
			return false;
	}
	return true;
}

/* A write that failed in the background would later read as zeros, so the sync comes first. */
bool ps_scratch_file_map(const struct ps_scratch_file *file, struct ps_pages *pages)
{
	char *data = fdatasync(file->fd) ? MAP_FAILED
					 : mmap(NULL, file->bytes, PROT_READ | PROT_WRITE,
						MAP_PRIVATE | MAP_NORESERVE, file->fd, 0);

	if (data != MAP_FAILED)
		*pages = (struct ps_pages){ data, file->bytes };
	return data != MAP_FAILED;
}

void ps_scratch_file_close(const struct ps_scratch_file *file)
{
	close(file->fd);
}
