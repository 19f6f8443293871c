/* SPDX-License-Identifier: MIT */
/* A file's size, and whether it has kept it. */
#include "base/thread.h"
#include "io/file.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

static int measure(struct pinstage_file *file, int sync, uint64_t *bytes)
{
	struct statx status;
	int fd = file->buffered.fd;
	int failed;

	status.stx_size = 0;
	if (file->block_device)
		failed = ioctl(fd, BLKGETSIZE64, &status.stx_size);
	else
		failed = statx(fd, "", AT_EMPTY_PATH | sync, STATX_SIZE, &status);
	*bytes = status.stx_size;
	return failed ? ps_fail_errno(errno, "cannot get the size of %s", file->name) : 0;
}

int ps_file_refresh_size(struct pinstage_file *file, uint64_t *bytes)
{
	int err = measure(file, AT_STATX_SYNC_AS_STAT, bytes);

	if (!err)
		file->bytes = *bytes;
	return err;
}

int ps_file_watch(struct pinstage_file *file, uint64_t submitted_at)
{
	uint64_t bytes;

	(void)submitted_at;
	return file->regular && !ps_file_sequential(file) ? ps_file_refresh_size(file, &bytes) : 0;
}

int ps_file_check_range(struct pinstage_file *file, uint64_t offset, uint64_t end)
{
	uint64_t size = file->bytes;
	int err = end > size ? ps_file_refresh_size(file, &size) : 0;

	if (!err && end > size)
		return ps_fail(ERANGE,
			       "%s has %" PRIu64 " bytes, so the range from %" PRIu64 " to %" PRIu64
			       " passes its end; lower the offset or the length",
			       file->name, size, offset, end);
	return err;
}

int ps_file_check_intact(struct pinstage_file *file, uint64_t end)
{
	uint64_t size;
	int err;

	if (!file->regular || (file->flags & (PINSTAGE_FILE_IMMUTABLE | PINSTAGE_FILE_SEQUENTIAL)))
		return 0;
	/* Only this kernel clears its pages, so a file server need not be asked. */
	err = measure(file, AT_STATX_DONT_SYNC, &size);
	if (!err && size < end)
		return ps_file_fail_shrank(file, size, end);
	return err;
}

int ps_file_check_unchanged(struct pinstage_file *file, uint64_t end)
{
	struct statx now;

	if (!file->regular || (file->flags & PINSTAGE_FILE_IMMUTABLE))
		return 0;
	if (statx(file->buffered.fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
		  STATX_SIZE | STATX_MTIME, &now))
		return ps_fail_errno(errno, "cannot examine %s", file->name);
	if (now.stx_size < end)
		return ps_file_fail_shrank(file, now.stx_size, end);
	if (ps_nanoseconds(now.stx_mtime.tv_sec, now.stx_mtime.tv_nsec) != file->stamp.modified_ns)
		return ps_fail(ESTALE,
			       "%s was changed while it was pinned; pin it again when nothing is "
			       "writing to it",
			       file->name);
	return 0;
}

int ps_file_fail_shrank(const struct pinstage_file *file, uint64_t size, uint64_t end)
{
	return ps_fail(ENODATA,
		       "%s shrank to %" PRIu64
		       " bytes or fewer while it was being read up to %" PRIu64
		       "; load it again when nothing is writing to it",
		       file->name, size, end);
}
