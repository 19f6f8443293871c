/* SPDX-License-Identifier: MIT */
/* A filesystem in another process, whose reads are short, slow or fail. */
#include "guest/storage.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct fuse_settings *settings;
static struct workload *workload;

static void work_on_fuse(void)
{
	const char *behind = make_directory(), *front = make_directory();

	settings = make_fuse_settings();
	CHECK_EQ(setenv("TMPDIR", behind, 1), 0);
	workload = make_workload();
	workload->path = formatted("%s%s", front, workload->path + strlen(behind));
	workload->seen = workload->target;
	workload->target = formatted("%s%s", front, workload->target + strlen(behind));
	work_through_fuse(behind, front);
}

STORAGE_TEST(fuse, all_works_through_the_page_cache_without_o_tmpfile_or_links)
{
	work_on_fuse();
	settings->allocates = true;
	check_workload(ONE_LANE, workload, DIRECT_OPEN | MAPPED_OPEN);
}

/* The kernel hands those on only without its cache, and then maps nothing. */
STORAGE_TEST(fuse, short_reads_give_exact_bytes)
{
	work_on_fuse();
	settings->allocates = true;
	settings->uncached = true;
	settings->most_bytes = 50021;
	check_workload(ONE_LANE, workload, DIRECT_OPEN);
}

static void fail_to_read(const struct setup *setup)
{
	static unsigned turn;
	struct outcome outcome;

	FAILS(try_work(turn++ % WORK_SAVE, setup, workload, &outcome), EIO);
	MENTIONS(workload->path);
}

STORAGE_TEST(fuse, a_read_that_fails_is_an_error_on_every_route_and_never_a_hang)
{
	work_on_fuse();
	settings->bad_offset = 400 * KIB;
	settings->read_error = EIO;
	for_each_engine_and_route(ONE_LANE, fail_to_read);
}

STORAGE_TEST(fuse, a_private_mapping_with_a_page_that_cannot_be_read_is_not_adopted)
{
	const size_t size = 512 * KIB;
	struct pinstage_region *region;
	void *data;

	work_on_fuse();
	settings->bad_offset = 400 * KIB;
	settings->read_error = EIO;
	data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE,
		    own_descriptor(open(workload->path, O_RDONLY | O_CLOEXEC)), 0);
	CHECK(data != MAP_FAILED);
	FAILS(pinstage_region_adopt(data, size, NULL, &region), EFAULT);
	CHECK_EQ(munmap(data, size), 0);
}

static void cancel_a_slow_read(const struct setup *setup)
{
	const uint64_t size = workload->image->size;
	struct pinstage_file *file = open_file(workload->path, setup->file_flags);
	struct pinstage_extent extent = range(file, 0, make_guarded_buffer(size), 0, size);
	const struct pinstage_extent extents[] = { extent, extent, extent };
	struct pinstage_transfer *transfer;

	settings->reads = 0;
	settings->holding = true;
	transfer = start_load(setup, extents, COUNT(extents));
	EVENTUALLY(settings->reads);
	pinstage_transfer_cancel(transfer);
	FAILS(pinstage_transfer_wait(transfer, A_WHILE), ETIMEDOUT);
	settings->holding = false;
	FAILS(pinstage_transfer_wait(transfer, WAIT_LIMIT), ECANCELED);
}

STORAGE_TEST(fuse, a_load_that_is_cancelled_ends_only_when_its_slow_reads_have)
{
	work_on_fuse();
	for_each_engine_and_route(ONE_LANE, cancel_a_slow_read);
}

STORAGE_TEST(fuse, an_error_that_only_closing_reports_fails_the_commit_and_leaves_the_old_file)
{
	struct setup setup = make_setup(ONE_LANE);
	struct outcome outcome;

	work_on_fuse();
	settings->flush_error = EDQUOT;
	FAILS(try_work(WORK_SAVE, &setup, workload, &outcome), EDQUOT);
	MENTIONS(workload->target);
}
