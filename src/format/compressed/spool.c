/* SPDX-License-Identifier: MIT */
#include "format/compressed/spool.h"

#include "base/arith.h"
#include "base/error.h"
#include "os/limits.h"
#include "os/scratch_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Up to this size the bytes are not worth a descriptor. */
#define MOST_IN_MEMORY (256 * PS_KIB)

/* A spool leaves others as much room as it has taken, up to this. */
#define MARGIN (256 * PS_MIB)

static int fail_spool(int errnum)
{
	return ps_fail(errnum == ENODATA ? EIO : errnum,
		       "cannot keep its contents in a temporary file (%s); set TMPDIR to a "
		       "directory with room, or decompress the file first",
		       strerror(errnum));
}

static int open_file(struct ps_spool *spool)
{
	struct ps_spool moved = { .has_file = true };
	struct ps_scratch_file scratch;
	int err;

	moved.file_in_memory = !ps_scratch_file_open(&scratch, 0);
	moved.fd = moved.file_in_memory ? memfd_create("pinstage", MFD_CLOEXEC) : scratch.fd;
	if (moved.fd < 0)
		return fail_spool(errno);
	err = ps_spool_write(&moved, spool->memory, 0, spool->room);
	ps_spool_close(err ? &moved : spool);
	if (!err)
		*spool = moved;
	return err;
}

int ps_spool_reserve(struct ps_spool *spool, uint64_t bytes)
{
	struct rlimit limit;
	int err = 0;

	if (bytes <= spool->room)
		return 0;
	if (bytes <= MOST_IN_MEMORY) {
		char *memory = realloc(spool->memory, bytes);

		if (!memory)
			return ps_fail_memory();
		spool->memory = memory;
	} else if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
		/* A write past the limit would raise SIGXFSZ. */
		err = fail_spool(EFBIG);
	} else if (!spool->has_file) {
		err = open_file(spool);
	}
	if (!err)
		spool->room = bytes;
	return err;
}

/* Some filesystems report no size at all. */
static uint64_t free_bytes(const struct ps_spool *spool)
{
	struct statvfs filesystem;

	if (spool->file_in_memory)
		return ps_memory_available("");
	if (fstatvfs(spool->fd, &filesystem) || !filesystem.f_blocks)
		return UINT64_MAX;
	return (uint64_t)filesystem.f_bavail * filesystem.f_frsize;
}

int ps_spool_write(const struct ps_spool *spool, const char *data, uint64_t offset, uint64_t length)
{
	if (!spool->has_file) {
		memcpy(spool->memory + offset, data, length);
		return 0;
	}
	if (free_bytes(spool) < length + ps_min(offset + length, MARGIN))
		return fail_spool(ENOSPC);
	for (uint64_t done = 0; done < length;) {
		ssize_t written =
			pwrite(spool->fd, data + done, length - done, (off_t)(offset + done));

		if (written > 0)
			done += (uint64_t)written;
		else if (!written || errno != EINTR)
			return fail_spool(written ? errno : ENOSPC);
	}
	/* The disk then works beside the decoder, and dirty pages do not pile up. */
	sync_file_range(spool->fd, (off_t)offset, (off_t)length, SYNC_FILE_RANGE_WRITE);
	return 0;
}

/* A write that failed in the background would later read as zeros. */
int ps_spool_sync(const struct ps_spool *spool)
{
	return spool->has_file && fdatasync(spool->fd) && errno != EINVAL ? fail_spool(errno) : 0;
}

int ps_spool_read(const struct ps_spool *spool, char *data, uint64_t offset, uint64_t length)
{
	if (!spool->has_file) {
		memcpy(data, spool->memory + offset, length);
		return 0;
	}
	for (uint64_t done = 0; done < length;) {
		ssize_t got = pread(spool->fd, data + done, length - done, (off_t)(offset + done));

		if (got > 0)
			done += (uint64_t)got;
		else if (!got || errno != EINTR)
			return fail_spool(got ? errno : EIO);
	}
	return 0;
}

void ps_spool_close(struct ps_spool *spool)
{
	free(spool->memory);
	if (spool->has_file)
		close(spool->fd);
	*spool = (struct ps_spool){ 0 };
}
