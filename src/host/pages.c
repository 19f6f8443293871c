/* SPDX-License-Identifier: MIT */
#include "host/pages.h"

#include "base/arith.h"
#include "base/error.h"
#include "host/limits.h"
#include "host/node.h"

#include <pinstage/common.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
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

static int populate(const struct ps_pages *pages)
{
	uint64_t page = ps_page_size();

	if (madvise(pages->data, pages->bytes, MADV_POPULATE_WRITE) == 0)
		return 0;
	if (errno != EINVAL)
		return ps_fail_errno(errno, "cannot populate %s", PS_SIZE(pages->bytes));

	/* Linux before 5.14. */
	for (uint64_t at = 0; at < pages->bytes; at += page)
		((volatile char *)pages->data)[at] = 0;
	return 0;
}

/* The sanitizers replace mlock() by a function that does nothing and reports success. */
static int lock(const struct ps_pages *pages)
{
	int errnum = syscall(SYS_mlock, pages->data, pages->bytes) ? errno : 0;

	if (errnum)
		return ps_fail_errno(errnum, "cannot lock %s (raise ulimit -l)",
				     PS_SIZE(pages->bytes));
	return 0;
}

static int tolerate(int err, bool strict, enum pinstage_fallback fallback, uint64_t *fallbacks)
{
	if (!err || strict)
		return err;
	*fallbacks |= fallback;
	return 0;
}

int ps_pages_pin(struct ps_pages *pages, uint64_t bytes, int node, bool strict, uint64_t *fallbacks)
{
	int err = ps_pages_reserve(pages, bytes);

	if (err)
		return err;
	/* Copy-on-write after a fork would part the process from the pages that DMA fills. */
	if (madvise(pages->data, pages->bytes, MADV_DONTFORK))
		err = ps_fail_errno(errno, "cannot keep pinned memory from child processes");
	if (!err && node != PS_NO_NODE)
		err = tolerate(ps_node_prefer(node, pages->data, pages->bytes), strict,
			       PINSTAGE_FALLBACK_PLACEMENT, fallbacks);
	if (!err)
		err = populate(pages);
	if (!err)
		err = tolerate(lock(pages), strict, PINSTAGE_FALLBACK_LOCK, fallbacks);
	if (err)
		ps_pages_unmap(pages);
	return err;
}

int ps_pages_map_file(struct ps_pages *pages, int fd, uint64_t offset, uint64_t bytes)
{
	int err;

	pages->bytes = ps_round_up(bytes, ps_page_size());
	pages->data = mmap(NULL, pages->bytes, PROT_READ, MAP_SHARED, fd, (off_t)offset);
	if (pages->data == MAP_FAILED)
		return ps_fail_errno(errno, "cannot map the file");

	madvise(pages->data, pages->bytes, MADV_DONTFORK);
	/* Before Linux 5.14 this is EINVAL, and the pages come in as they are first used. */
	if (madvise(pages->data, pages->bytes, MADV_POPULATE_READ) == 0 || errno == EINVAL)
		return 0;
	err = ps_fail_errno(errno, "cannot read the file into its mapping");
	ps_pages_unmap(pages);
	return err;
}

void ps_pages_unmap(struct ps_pages *pages)
{
	munmap(pages->data, pages->bytes);
}
