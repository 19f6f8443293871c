/* SPDX-License-Identifier: MIT */
#include "io/residency.h"

#include "base/arith.h"
#include "host/limits.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>

/* The kernel cuts advice short at the disk's read-ahead, which is at least this by default. */
#define ADVICE_BYTES (128 * PS_KIB)

/* True also if there is no telling. The page is never touched, so it may lie past the end. */
static bool mincore_claims(int fd, uint64_t offset)
{
	uint64_t size = ps_page_size();
	void *page =
		mmap(NULL, size, PROT_READ, MAP_SHARED, fd, (off_t)ps_round_down(offset, size));
	unsigned char resident = 1;

	if (page == MAP_FAILED)
		return true;
	if (mincore(page, size, &resident))
		resident = 1;
	munmap(page, size);
	return resident & 1;
}

bool ps_file_hides_residency(const struct pinstage_file *file)
{
	return mincore_claims(file->buffered.fd, file->bytes + PS_GIB);
}

bool ps_file_read_would_wait(const struct pinstage_file *file, uint64_t offset)
{
	char byte;
	struct iovec one = { .iov_base = &byte, .iov_len = 1 };

	return preadv2(file->buffered.fd, &one, 1, (off_t)offset, RWF_NOWAIT) < 0 &&
	       errno == EAGAIN;
}

bool ps_file_cold_at(const struct pinstage_file *file, uint64_t offset)
{
	if (file->in_memory)
		return false;
	return !mincore_claims(file->buffered.fd, offset) ||
	       (ps_file_hides_residency(file) && ps_file_read_would_wait(file, offset));
}

void ps_file_prefetch(const struct pinstage_file *file, uint64_t offset, uint64_t end)
{
	offset = ps_round_down(offset, ps_page_size());
	for (; !file->in_memory && offset < end; offset += ADVICE_BYTES)
		posix_fadvise(file->buffered.fd, (off_t)offset,
			      (off_t)ps_min(ADVICE_BYTES, end - offset), POSIX_FADV_WILLNEED);
}
