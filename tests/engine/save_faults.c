/* SPDX-License-Identifier: MIT */
/* Saves that fail, and the old file that outlives them. */
#include "support/device/standin.h"
#include "support/fault/inject.h"
#include "support/files/save_target.h"
#include "support/memory/pool.h"

#include <sys/resource.h>

/* Not a whole number of blocks of any size. */
#define ODD_SIZE UINT64_C(28824000)
#define SIZE (2 * MIB + 4099)

/* A save that goes well afterwards does not make up for the one that failed. */
static void check_failed_save(const struct setup *setup, const char *path, const struct job *job,
			      int errnum)
{
	struct pinstage_extent first_byte = job->extent;

	first_byte.length = 1;
	finish(start_save(setup, &first_byte, 1));
	FAILS(pinstage_file_commit(job->extent.file, WAIT_LIMIT), errnum);
	MENTIONS(path);
	CHECK_UNTOUCHED(path);
}

static int save_under_limit(const struct setup *setup, const struct job *job, uint64_t limit)
{
	struct rlimit before;
	int err;

	note_case("RLIMIT_FSIZE of %zu", (size_t)limit);
	CHECK(getrlimit(RLIMIT_FSIZE, &before) == 0);
	CHECK_EQ(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ limit, before.rlim_max }), 0);
	err = try_save(setup, &job->extent, 1);
	CHECK_EQ(setrlimit(RLIMIT_FSIZE, &before), 0);
	return err;
}

static void save_with_and_without_room(const struct setup *base)
{
	static const uint64_t limits[] = { MIB + 5, ODD_SIZE - 1 };
	const char *path = make_target();
	struct job job = make_replacement(path, ODD_SIZE);
	struct setup setup = *base;

	for (int direct = 0; direct < 2; direct++) {
		setup.options.route = direct ? PINSTAGE_ROUTE_DIRECT : PINSTAGE_ROUTE_BUFFERED;
		for (size_t i = 0; i < COUNT(limits); i++) {
			job.extent.file = create_file(path);
			FAILS(save_under_limit(&setup, &job, limits[i]), EFBIG);
			MENTIONS(path);
			check_failed_save(&setup, path, &job, EFBIG);
		}
		job.extent.file = create_file(path);
		OK(save_under_limit(&setup, &job, ODD_SIZE));
		OK(pinstage_file_commit(job.extent.file, WAIT_LIMIT));
		CHECK_FILE(path, job.bytes, ODD_SIZE);
		write_old_file(path);
	}
}

TEST(save_faults, an_odd_size_is_saved_to_the_byte_or_gives_efbig_and_no_signal)
{
	for_each_engine(SMALL_QUEUE, save_with_and_without_room);
}

static void fail_the_last_byte(struct io_request *request)
{
	if (request->offset + request->length >= SIZE)
		request->error = ENOSPC;
}

static void fail_a_write(const struct setup *setup, const char *path)
{
	struct job job = make_replacement(path, SIZE);

	intercept_io(fail_the_last_byte);
	FAILS(try_save(setup, &job.extent, 1), ENOSPC);
	check_failed_save(setup, path, &job, ENOSPC);
}

/* The commit has begun by then, and the transfer is gone before its result is asked for. */
static void cancel_a_save(const struct setup *setup, const char *path)
{
	struct job job = make_replacement(path, 4 * SIZE);
	struct pinstage_transfer *transfer;
	int err;

	hold_io();
	transfer = start_save(setup, &job.extent, 1);
	FAILS(pinstage_file_commit(job.extent.file, 0), ETIMEDOUT);
	pinstage_transfer_cancel(transfer);
	resume_io();
	err = pinstage_transfer_wait(transfer, WAIT_LIMIT);
	drop(transfer);
	FAILS(err, ECANCELED);
	FAILS(pinstage_file_commit(job.extent.file, WAIT_LIMIT), ECANCELED);
	CHECK_UNTOUCHED(path);
}

static void fail_a_copy(const struct setup *setup, const char *path)
{
	struct job job = make_replacement(path, SIZE);
	struct pinstage_transfer *transfer;

	standin()->fail("cuMemcpyDtoHAsync", 1, STANDIN_FAIL_ONCE);
	transfer = start_save(setup, &job.extent, 1);
	FAILS(pinstage_transfer_wait_reusable(transfer, WAIT_LIMIT), EIO);
	FAILS(pinstage_transfer_wait(transfer, WAIT_LIMIT), EIO);
	CHECK(standin()->recover());
	check_failed_save(setup, path, &job, EIO);
}

/* No byte has moved, so the file is as good as it was. */
static void have_a_save_refused(const struct setup *setup, const char *path)
{
	struct job job = make_replacement(path, SIZE);
	struct pinstage_extent too_long = job.extent;

	too_long.length++;
	FAILS(try_save(setup, &too_long, 1), ERANGE);
	replace(setup, path, &job);
}

static void fail_in_every_way(const struct setup *base)
{
	struct pinstage_pool *pool = make_pool(16 * MIB, 0);
	struct setup setup = *base;

	for (int way = 0; way < 4; way++) {
		size_t scope = scope_open();
		const char *path = make_target();

		note_case("%s, %s", way % 2 ? "direct" : "auto", way / 2 ? "pooled" : "no pool");
		setup.options.route = way % 2 ? PINSTAGE_ROUTE_DIRECT : PINSTAGE_ROUTE_AUTO;
		setup.options.pool = way / 2 ? pool : NULL;
		fail_a_write(&setup, path);
		cancel_a_save(&setup, path);
		if (standin())
			fail_a_copy(&setup, path);
		have_a_save_refused(&setup, path);
		CHECK_EQ(pool_info(pool).used_bytes, 0);
		scope_close(scope);
	}
}

TEST(save_faults, one_that_fails_or_is_cancelled_fails_the_commit_and_leaves_the_old_file)
{
	for_each_engine(ONE_LANE, fail_in_every_way);
}
