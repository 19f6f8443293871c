/* SPDX-License-Identifier: MIT */
#include "host/pages.h"

#include "base/arith.h"
#include "base/error.h"
#include "host/limits.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#endif

/* Reading the limits takes a dozen files, which costs more than a mapping below this size. */
#define WORTH_A_CHECK (32 * PS_MIB)

/* Touching more than the cgroup holds kills the process, so the check comes first. */
static int check_room(uint64_t bytes)
{
	uint64_t available = bytes < WORTH_A_CHECK ? bytes : ps_memory_available("");

	if (bytes > available)
		return ps_fail(ENOMEM,
			       "%s is more than the %s of host memory available; ask for less",
			       PS_SIZE(bytes), PS_SIZE(available));
	return 0;
}

int ps_pages_reserve(struct ps_pages *pages, uint64_t bytes)
{
	uint64_t slack = bytes >= PS_HUGE_PAGE ? PS_HUGE_PAGE : 0;
	uint64_t head;
	char *start;
	int err;

	err = check_room(bytes);
	if (err)
		return err;
	bytes = ps_round_up(bytes, ps_page_size());
	start = mmap(NULL, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		     0);
	if (start == MAP_FAILED)
		return ps_fail_errno(errno, "cannot map %s of host memory", PS_SIZE(bytes));

	head = slack ? -(uintptr_t)start % PS_HUGE_PAGE : 0;
	pages->data = start + head;
	pages->bytes = bytes;
	if (head)
		munmap(start, head);
	if (slack) {
		munmap(pages->data + bytes, slack - head);
		madvise(pages->data, bytes, MADV_HUGEPAGE);
	}
	return 0;
}

int ps_pages_withhold(const struct ps_pages *pages)
{
	if (madvise(pages->data, pages->bytes, MADV_DONTFORK))
		return ps_fail_errno(errno, "cannot keep pinned memory from child processes");
	return 0;
}

/*
 * A fault locks one mapping. MADV_POPULATE_WRITE would hold the lock of the whole address space
 * while it clears pages, and lanes that start together would then do so one after another.
 */
void ps_pages_populate(char *data, uint64_t bytes)
{
	uint64_t page = ps_page_size();

	for (uint64_t at = 0; at < bytes; at += page)
		((volatile char *)data)[at] = 0;
}

/* The sanitizers replace mlock() by a function that does nothing and reports success. */
int ps_pages_lock(const struct ps_pages *pages)
{
	int errnum = syscall(SYS_mlock, pages->data, pages->bytes) ? errno : 0;

	if (errnum)
		return ps_fail_errno(errnum, "cannot lock %s (raise ulimit -l)",
				     PS_SIZE(pages->bytes));
	return 0;
}

int ps_pages_map_file(struct ps_pages *pages, int fd, uint64_t offset, uint64_t bytes)
{
	char *data = mmap(NULL, bytes, PROT_READ, MAP_SHARED, fd, (off_t)offset);

	if (data == MAP_FAILED)
		return ps_fail_errno(errno, "cannot map the file");
	*pages = (struct ps_pages){ data, ps_round_up(bytes, ps_page_size()) };
	return 0;
}

/* Before Linux 5.14 this is EINVAL, and the pages come in as they are first used. */
int ps_pages_read_in(const struct ps_pages *pages)
{
	if (madvise(pages->data, pages->bytes, MADV_POPULATE_READ) && errno != EINVAL)
		return ps_fail_errno(errno, "cannot read the file into its mapping");
	return 0;
}

void ps_pages_unmap(struct ps_pages *pages)
{
	munmap(pages->data, pages->bytes);
}
