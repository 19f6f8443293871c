/* SPDX-License-Identifier: MIT */
/* These are the output operations of local files: their order, their space, and their commit. */
#include "source/local/file.h"
#include "source/local/write/atomic_file.h"
#include "source/output.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

/*
 * A FUSE server does not say whether it takes only sequential writes, and trying another kind can
 * abort the file's upload. One that allocates space ahead of the writes takes them anywhere.
 */
static bool may_need_order(const struct pinstage_file *file)
{
	return ps_local(file)->on_fuse && !ps_file_sequential(file) &&
	       fallocate(ps_local(file)->buffered.fd, FALLOC_FL_KEEP_SIZE, 0, 1) != 0;
}

/* Past the limit, this would raise SIGXFSZ on the caller's thread. Writes report failures. */
static void reserve_space(struct pinstage_file *file, uint64_t offset, uint64_t end)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && end <= limit.rlim_cur)
		fallocate(ps_local(file)->buffered.fd, 0, (off_t)offset, (off_t)(end - offset));
}

static int write_range(struct pinstage_file *file, const char *data, uint64_t offset,
		       uint64_t length)
{
	for (uint64_t done = 0; done < length;) {
		ssize_t written = pwrite(ps_local(file)->buffered.fd, data + done, length - done,
					 (off_t)(offset + done));

		if (written > 0)
			done += (uint64_t)written;
		else if (!written || errno != EINTR)
			return ps_fail_errno(written ? errno : ENOSPC,
					     "cannot write %s at offset %" PRIu64, file->name,
					     offset + done);
	}
	return 0;
}

/* EINVAL comes from a file that has nothing to sync. */
static int sync_contents(const struct ps_local_file *file)
{
	if (ps_local_can_stall(file) || fsync(file->buffered.fd) == 0 || errno == EINVAL)
		return 0;
	return ps_fail_errno(errno, "cannot sync %s", file->base.name);
}

/* A FUSE server may ignore fsync, and store the file, or fail to, when a descriptor is closed. */
static int flush_contents(const struct ps_local_file *file)
{
	int fd = fcntl(file->buffered.fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

	if (fd < 0 || close(fd))
		return ps_fail_errno(errno, "cannot flush %s", file->base.name);
	return 0;
}

static int commit_file(struct pinstage_file *base)
{
	struct ps_local_file *file = ps_local(base);
	int err = sync_contents(file);

	if (!err && file->on_fuse)
		err = flush_contents(file);
	if (!err && file->atomic)
		err = ps_atomic_file_publish(file->atomic, file->buffered.fd, base->name);
	return err;
}

static bool discard_file(struct pinstage_file *base, bool idle)
{
	struct ps_local_file *file = ps_local(base);

	ps_atomic_file_discard(file->atomic, file->buffered.fd, idle);
	return file->atomic->closed;
}

const struct ps_output_ops ps_local_output = {
	.may_need_order = may_need_order,
	.reserve = reserve_space,
	.write = write_range,
	.commit = commit_file,
	.discard = discard_file,
};
