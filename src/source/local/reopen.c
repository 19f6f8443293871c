/* SPDX-License-Identifier: MIT */
/* A file is opened again for direct I/O, and after its descriptor was closed to make room. */
#include "base/arith.h"
#include "os/limits.h"
#include "os/path.h"
#include "source/local/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* A file that is opened again keeps these flags. */
#define KEPT_MODE (O_ACCMODE | O_SYNC | O_DSYNC)

int ps_local_reopen(const struct ps_local_file *file, int flags)
{
	int mode = fcntl(file->buffered.fd, F_GETFL) & KEPT_MODE;

	return open(PS_FD_PATH(file->buffered.fd), mode | flags | O_CLOEXEC);
}

int ps_local_open_writer(struct pinstage_file *base, struct pinstage_file **writer)
{
	struct ps_local_file *file = ps_local(base);
	int fd, err = ps_local_hold(file, &file->buffered, true);

	if (err)
		return err;
	fd = open(PS_FD_PATH(file->buffered.fd), O_WRONLY | O_CLOEXEC);
	if (fd < 0)
		err = ps_fail_errno(errno, "cannot open %s for writing", base->name);
	ps_descriptor_release(&file->buffered);
	return err ? err : ps_local_adopt(fd, base->name, PINSTAGE_FILE_WRITE, writer);
}

/* The path may lead to a FIFO by now, whose opening would block. */
static int open_by_path(const struct ps_local_file *file, int flags, bool wait)
{
	int fd = ps_fd_budget_open(file->path, O_RDONLY | O_NONBLOCK | flags, wait);

	if (fd >= 0)
		fcntl(fd, F_SETFL, flags);
	return fd;
}

/* While the buffered descriptor is open, the path need not lead to the file any more. */
static int open_direct_twin(struct ps_local_file *file, bool wait)
{
	int fd = -EBUSY;

	if (ps_descriptor_try_hold(&file->buffered)) {
		fd = ps_fd_budget_open(PS_FD_PATH(file->buffered.fd), O_RDONLY | O_DIRECT, false);
		ps_descriptor_release(&file->buffered);
	}
	return fd == -EBUSY || fd == -ENOENT ? open_by_path(file, O_DIRECT, wait) : fd;
}

int ps_local_hold(struct ps_local_file *file, struct ps_descriptor *descriptor, bool wait)
{
	bool direct = descriptor == &file->direct;
	uint64_t inode = 0;
	int err, fd;

	if (ps_descriptor_try_hold(descriptor))
		return 0;
	fd = direct ? open_direct_twin(file, wait) : open_by_path(file, 0, wait);
	if (fd == -ENOENT || fd == -ENOTDIR)
		return ps_local_fail_replaced(file);
	if (fd == -EBUSY && !wait)
		return fd;
	if (fd < 0)
		return ps_fail_errno(-fd, "cannot open %s again", file->base.name);
	err = ps_file_identity_check_reopened(file, fd, direct, &inode);
	if (err) {
		close(fd);
		ps_fd_budget_give_back();
		return err;
	}
	if (file->random && !direct)
		posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
	ps_descriptor_install(descriptor, fd, inode);
	return 0;
}

void ps_local_expect_random(struct pinstage_file *base)
{
	struct ps_local_file *file = ps_local(base);

	file->random = true;
	if (!ps_descriptor_try_hold(&file->buffered))
		return;
	posix_fadvise(file->buffered.fd, 0, 0, POSIX_FADV_RANDOM);
	ps_descriptor_release(&file->buffered);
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

/* Only a filesystem's refusal is final. Any other cause may have passed by the next time. */
static void try_direct(struct ps_local_file *file)
{
	int err;

	if (file->direct.cached) {
		err = ps_local_hold(file, &file->direct, true);
	} else {
		file->direct.fd = ps_local_reopen(file, O_DIRECT);
		err = file->direct.fd < 0 ? -errno : 0;
	}
	if (!err) {
		file->base.alignment = direct_alignment(file->direct.fd);
		ps_descriptor_release(&file->direct);
	}
	file->direct_tried = !err || err == -EINVAL;
}

unsigned int ps_local_open_direct(struct pinstage_file *base)
{
	struct ps_local_file *file = ps_local(base);

	if (file->in_memory)
		return 0;
	pthread_mutex_lock(&file->direct_lock);
	if (!file->direct_tried)
		try_direct(file);
	pthread_mutex_unlock(&file->direct_lock);
	return file->base.alignment;
}
