/* SPDX-License-Identifier: MIT */
#include "os/pages.h"

#include "base/arith.h"
#include "base/error.h"
#include "os/limits.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

uint64_t ps_pages_unit(enum pinstage_pages kind)
{
	if (!ps_pages_are_hugetlb(kind))
		return ps_page_size();
	return kind == PINSTAGE_PAGES_HUGETLB_1G ? PS_GIB : PS_HUGE_PAGE;
}

struct ps_pages ps_pages_around(const void *data, uint64_t bytes)
{
	uint64_t lead = (uintptr_t)data % ps_page_size();

	return (struct ps_pages){ (char *)data - lead, ps_round_up(lead + bytes, ps_page_size()) };
}

static int reserve_hugetlb(struct ps_pages *pages, uint64_t bytes, uint64_t unit)
{
	int size_flag = __builtin_ctzll(unit) << MAP_HUGE_SHIFT;
	char *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | size_flag, -1, 0);

	if (data == MAP_FAILED)
		return ps_fail(ENOMEM,
			       "%" PRIu64 " hugetlb pages of %s are not free; raise "
			       "/sys/kernel/mm/hugepages/hugepages-%" PRIu64 "kB/nr_hugepages",
			       bytes / unit, PS_SIZE(unit), unit / PS_KIB);
	*pages = (struct ps_pages){ data, bytes };
	return 0;
}

int ps_pages_reserve(struct ps_pages *pages, uint64_t bytes, enum pinstage_pages kind)
{
	uint64_t slack = bytes >= PS_HUGE_PAGE && kind != PINSTAGE_PAGES_BASE ? PS_HUGE_PAGE : 0;
	uint64_t head;
	char *start;

	if (bytes > INT64_MAX)
		return ps_fail(ENOMEM, "%s is more than any machine has; check the size",
			       PS_SIZE(bytes));
	bytes = ps_round_up(bytes, ps_pages_unit(kind));
	if (ps_pages_are_hugetlb(kind))
		return reserve_hugetlb(pages, bytes, ps_pages_unit(kind));
	start = mmap(NULL, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		     0);
	if (start == MAP_FAILED)
		return ps_fail_errno(errno, "cannot map %s of host memory", PS_SIZE(bytes));

	head = slack ? -(uintptr_t)start % PS_HUGE_PAGE : 0;
	*pages = (struct ps_pages){ start + head, bytes };
	if (head)
		munmap(start, head);
	if (slack)
		munmap(pages->data + bytes, slack - head);
	if (slack || kind == PINSTAGE_PAGES_BASE)
		madvise(pages->data, bytes, slack ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
	return 0;
}

void ps_pages_prefer_huge(void *data, uint64_t bytes)
{
	uintptr_t start = ps_round_up((uintptr_t)data, PS_HUGE_PAGE);
	uintptr_t end = ps_round_down((uintptr_t)data + bytes, PS_HUGE_PAGE);

	if (start < end)
		madvise((void *)start, end - start, MADV_HUGEPAGE);
}

int ps_pages_withhold(const struct ps_pages *pages)
{
	if (madvise(pages->data, pages->bytes, MADV_DONTFORK))
		return ps_fail_errno(errno, "cannot keep pinned memory from child processes");
	return 0;
}

void ps_pages_bar(const struct ps_pages *pages)
{
	if (pages->bytes)
		(void)mmap(pages->data, pages->bytes, PROT_NONE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1,
			   0);
}

bool ps_pages_move(struct ps_pages *pages, void *address)
{
	bool moved = !pages->bytes || mremap(pages->data, pages->bytes, pages->bytes,
					     MREMAP_MAYMOVE | MREMAP_FIXED, address) != MAP_FAILED;

	*pages = (struct ps_pages){ 0 };
	return moved;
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

void ps_pages_unmap(struct ps_pages *pages)
{
	if (pages->bytes)
		munmap(pages->data, pages->bytes);
	*pages = (struct ps_pages){ 0 };
}
