/* SPDX-License-Identifier: MIT */
/* This file has the local source's table, and its smaller operations. */
#include "source/local/file.h"

#include "base/thread.h"
#include "source/local/channel.h"
#include "source/local/file_mapping.h"
#include "source/local/residency.h"
#include "source/local/write/atomic_file.h"

#include <linux/fs.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/uio.h>

int ps_local_size(struct pinstage_file *base, uint64_t *bytes)
{
	struct ps_local_file *file = ps_local(base);
	struct stat status = { 0 };
	int err = ps_local_hold(file, &file->buffered, true);

	if (err)
		return err;
	if (base->block_device ? ioctl(file->buffered.fd, BLKGETSIZE64, &status.st_size)
			       : fstat(file->buffered.fd, &status))
		err = ps_fail_errno(errno, "cannot get the size of %s", base->name);
	ps_descriptor_release(&file->buffered);
	*bytes = (uint64_t)status.st_size;
	return err;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the call writes through the vector */
static bool read_if_cached(struct pinstage_file *base, char *data, uint64_t offset, uint64_t length)
{
	struct ps_local_file *file = ps_local(base);
	struct iovec range = { data, length };
	ssize_t done;

	if (!ps_descriptor_try_hold(&file->buffered))
		return false;
	done = preadv2(file->buffered.fd, &range, 1, (off_t)offset,
		       file->in_memory ? 0 : RWF_NOWAIT);
	ps_descriptor_release(&file->buffered);
	ps_fd_budget_trim();
	return done == (ssize_t)length;
}

static int map_range(struct pinstage_file *base, uint64_t offset, uint64_t bytes,
		     struct ps_pages *pages)
{
	struct ps_local_file *file = ps_local(base);
	int err = ps_local_hold(file, &file->buffered, true);

	if (err)
		return err;
	ps_file_identity_settle(file);
	err = ps_pages_map_file(pages, file->buffered.fd, offset, bytes);
	ps_descriptor_release(&file->buffered);
	return err ? ps_fail(-err, "%s: %s", base->name, pinstage_last_error()) : 0;
}

static int explain_failure(const struct ps_request *request)
{
	struct pinstage_file *file = request->file;

	if (!request->write && (request->errnum == ENODATA || request->errnum == ESTALE)) {
		/* The file may have been cut only to be written anew. */
		int err = ps_local_check_version(file, PS_NEVER, UINT64_MAX, 0);

		return err || request->errnum == ENODATA ? err
							 : ps_local_fail_replaced(ps_local(file));
	}
	if (request->errnum == ENOSPC && file->block_device &&
	    request->offset + request->done >= file->bytes)
		return ps_fail(ENOSPC,
			       "%s has %" PRIu64 " bytes, so a save up to %" PRIu64
			       " passes its end; lower the offset or the length",
			       file->name, (uint64_t)file->bytes,
			       request->offset + request->needed);
	return 0;
}

/* A thread of the parent may have held the locks, and the mapping is withheld from children. */
static void inherit_file(struct pinstage_file *base)
{
	struct ps_local_file *file = ps_local(base);

	pthread_mutex_init(&file->lock, NULL);
	pthread_mutex_init(&file->settle_lock, NULL);
	pthread_mutex_init(&file->direct_lock, NULL);
	file->mapping = NULL;
	file->mapped_pages = (struct ps_pages){ 0 };
	file->short_reads = 0;
	file->identity.own_writers = 0;
}

void ps_local_close(struct pinstage_file *base)
{
	struct ps_local_file *file = ps_local(base);

	if (file->atomic)
		ps_atomic_file_close(file->atomic, file->buffered.fd);
	ps_file_mapping_close(file);
	ps_descriptor_close(&file->direct);
	ps_descriptor_close(&file->buffered);
	pthread_mutex_destroy(&file->direct_lock);
	pthread_mutex_destroy(&file->settle_lock);
	pthread_mutex_destroy(&file->lock);
	free(file->atomic);
	free(file->path);
	free(file);
}

const struct ps_source ps_local_source = {
	.channel_bytes = sizeof(struct ps_local_channel),
	.open_channel = ps_local_open_channel,
	.close_channel = ps_local_close_channel,
	.queue = ps_local_queue,
	.commit = ps_local_commit,
	.watch = ps_local_watch,
	.forget_files = ps_local_forget_files,
	.explain = explain_failure,
	.read = ps_local_read,
	.try_read = read_if_cached,
	.gather = ps_local_gather,
	.size = ps_local_size,
	.watch_version = ps_local_watch_version,
	.check_version = ps_local_check_version,
	.add_header = ps_local_add_header,
	.map = map_range,
	.cold_at = ps_local_cold_at,
	.open_direct = ps_local_open_direct,
	.expect_random = ps_local_expect_random,
	.open_writer = ps_local_open_writer,
	.begin_own_write = ps_local_begin_own_write,
	.end_own_write = ps_local_end_own_write,
	.inherit = inherit_file,
	.close = ps_local_close,
	.output = &ps_local_output,
};
