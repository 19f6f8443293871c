/* SPDX-License-Identifier: MIT */
#include "source/local/residency.h"

#include "base/arith.h"
#include "os/limits.h"
#include "os/populate.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>

/* The kernel cuts advice short at the disk's read-ahead, which is at least this by default. */
#define ADVICE_BYTES (128 * PS_KIB)

/* A file that cannot be opened again counts as cached, and the read that follows says why. */
static bool hold_buffered(struct ps_local_file *file)
{
	return !ps_local_hold(file, &file->buffered, true);
}

/*
 * Returns true also if there is no telling. The page is never touched, so it may lie past the end.
 */
static bool mincore_claims(struct ps_local_file *file, uint64_t offset)
{
	uint64_t size = ps_page_size();
	unsigned char resident = 1;
	void *page;

	if (!hold_buffered(file))
		return true;
	page = mmap(NULL, size, PROT_READ, MAP_SHARED, file->buffered.fd,
		    (off_t)ps_round_down(offset, size));
	ps_descriptor_release(&file->buffered);
	if (page == MAP_FAILED)
		return true;
	if (mincore(page, size, &resident))
		resident = 1;
	munmap(page, size);
	return resident & 1;
}

bool ps_local_hides_residency(struct ps_local_file *file)
{
	return mincore_claims(file, file->base.bytes + PS_GIB);
}

bool ps_local_read_would_wait(struct ps_local_file *file, uint64_t offset)
{
	char byte;
	struct iovec one = { .iov_base = &byte, .iov_len = 1 };
	bool would;

	if (!hold_buffered(file))
		return false;
	would = preadv2(file->buffered.fd, &one, 1, (off_t)offset, RWF_NOWAIT) < 0 &&
		errno == EAGAIN;
	ps_descriptor_release(&file->buffered);
	return would;
}

bool ps_local_cold_at(struct pinstage_file *base, uint64_t offset)
{
	struct ps_local_file *file = ps_local(base);

	if (file->in_memory)
		return false;
	return !mincore_claims(file, offset) ||
	       (ps_local_hides_residency(file) && ps_local_read_would_wait(file, offset));
}

void ps_local_prefetch(struct ps_local_file *file, uint64_t offset, uint64_t end)
{
	if (file->in_memory || !hold_buffered(file))
		return;
	for (offset = ps_round_down(offset, ps_page_size()); offset < end; offset += ADVICE_BYTES)
		posix_fadvise(file->buffered.fd, (off_t)offset,
			      (off_t)ps_min(ADVICE_BYTES, end - offset), POSIX_FADV_WILLNEED);
	ps_descriptor_release(&file->buffered);
}

void ps_local_start_run(struct ps_local_file *file, uint64_t offset, uint64_t length)
{
	uint64_t start = ps_round_down(offset, ps_page_size());
	struct ps_pages pages = { .bytes = ps_round_up(offset + length - start, ps_page_size()) };

	/* The start of the range may be cached for a header, or by its neighbour's read-ahead. */
	if (file->on_fuse || file->random || !ps_local_cold_at(&file->base, offset + length - 1) ||
	    !hold_buffered(file))
		return;
	pages.data =
		mmap(NULL, pages.bytes, PROT_READ, MAP_SHARED, file->buffered.fd, (off_t)start);
	ps_descriptor_release(&file->buffered);
	if (pages.data == MAP_FAILED)
		return;
	if (madvise(pages.data, pages.bytes, MADV_HUGEPAGE) == 0)
		ps_touch(pages, PS_TOUCH_READ);
	munmap(pages.data, pages.bytes);
}
