/* SPDX-License-Identifier: MIT */
/* The automatic route, told how much memory there is, on a file that is half cached. */
#include "engine/prepare/route.h"

#include "engine/prepare/workload.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define HALF (32 * PS_MIB)

static struct pinstage_device device = { .backend = &ps_opencl_backend };
static struct ps_link link_to_device = { .device = &device };
static struct ps_queue_traits queue = { .link = &link_to_device, .sizing = { 4, 4 * PS_MIB } };
static struct pinstage_file *file;

static bool cached_at(int fd, uint64_t offset)
{
	void *page = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, (off_t)offset);
	unsigned char resident = 0;

	cr_assert_eq(mincore(page, 1, &resident), 0);
	munmap(page, 1);
	return resident & 1;
}

static void make_half_cached_file(void)
{
	static char block[PS_MIB] = { 1 };
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/pinstage-route-XXXXXX",
		 getenv("TMPDIR") ? getenv("TMPDIR") : "/var/tmp");
	fd = mkstemp(path);
	cr_assert_geq(fd, 0);
	unlink(path);
	for (uint64_t at = 0; at < 2 * HALF; at += sizeof(block))
		cr_assert_eq(write(fd, block, sizeof(block)), sizeof(block));
	cr_assert_eq(fdatasync(fd), 0);
	posix_fadvise(fd, HALF, HALF, POSIX_FADV_DONTNEED);
	cr_assert_eq(pinstage_file_wrap(fd, NULL, &file), 0);
	if (!ps_file_open_direct(file) || !cached_at(fd, HALF / 2) ||
	    cached_at(fd, HALF + HALF / 2))
		cr_skip_test("TMPDIR has no direct I/O, or its page cache cannot be steered");
	close(fd);
}

static void release_file(void)
{
	pinstage_file_release(file);
}

TestSuite(route, .fini = release_file);

/* The routes of the file's four segments, as letters. */
static const char *routes_with(uint64_t available)
{
	static char letters[5];
	struct ps_item item = { .box = { .length = 2 * HALF, .rows = 1, .planes = 1 },
				.file = file,
				.unit = 1 };
	struct ps_job job = { .queue = queue, .items = &item, .item_count = 1, .bytes = 2 * HALF };
	struct ps_workload workload = { 0 };

	cr_assert_eq(ps_route_job(&job, available), 0);
	cr_assert_eq(ps_workload_cut(&workload, &job), 0);
	cr_assert_eq(workload.segment_count, 4);
	for (int i = 0; i < 4; i++)
		letters[i] = "abdm"[workload.segments[i].route];
	free(workload.segments);
	return letters;
}

Test(route, a_load_that_fits_easily_is_buffered_so_that_the_next_is_fast)
{
	make_half_cached_file();
	cr_assert_str_eq(routes_with(PS_GIB), "bbbb");
}

Test(route, a_load_too_large_to_cache_reads_only_its_cold_ranges_directly)
{
	make_half_cached_file();
	cr_assert_str_eq(routes_with(2 * HALF), "bbdd");
}

Test(route, processes_that_share_a_file_leave_it_to_the_page_cache)
{
	make_half_cached_file();
	queue.shared = true;
	cr_assert_str_eq(routes_with(2 * HALF), "bbbb");
}
