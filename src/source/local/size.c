/* SPDX-License-Identifier: MIT */
/* A file's size. */
#include "source/local/file.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

int ps_file_refresh_size(struct pinstage_file *file, uint64_t *bytes)
{
	struct stat status = { 0 };
	int err = ps_file_hold(file, &file->buffered, true);

	if (err)
		return err;
	if (file->block_device ? ioctl(file->buffered.fd, BLKGETSIZE64, &status.st_size)
			       : fstat(file->buffered.fd, &status))
		err = ps_fail_errno(errno, "cannot get the size of %s", file->name);
	ps_descriptor_release(&file->buffered);
	*bytes = (uint64_t)status.st_size;
	if (!err)
		file->bytes = *bytes;
	return err;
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

int ps_file_fail_shrank(const struct pinstage_file *file, uint64_t size, uint64_t end)
{
	return ps_fail(ENODATA,
		       "%s shrank to %" PRIu64
		       " bytes or fewer while it was being read up to %" PRIu64
		       "; load it again when nothing is writing to it",
		       file->name, size, end);
}
