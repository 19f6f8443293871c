/* SPDX-License-Identifier: MIT */
/* The steps of a commit: their order, and what is left if one fails or the process dies. */
#include "support/fault/inject.h"
#include "support/files/save_target.h"
#include "support/harness/scope.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE (2 * MIB + 4099)

/* In the letters of enum file_step. */
static const char *const orders[] = { "uslrsd", "unsrd" };

static atomic_bool without_unnamed;
static atomic_size_t fatal_step; /* counted from 1 */

static int refuse_step(enum file_step step)
{
	if (step == STEP_OPEN_UNNAMED && without_unnamed)
		return EOPNOTSUPP;
	return strlen(steps_seen()) == fatal_step ? EDQUOT : 0;
}

static void check_steps(const char *expected)
{
	if (strcmp(steps_seen(), expected) != 0)
		fail(HERE(expected), "the steps were \"%s\"", steps_seen());
}

static void commit_in_order(const struct setup *setup)
{
	const char *path = make_target();
	struct job job;

	fatal_step = 0;
	intercept_steps(refuse_step);
	job = make_replacement(path, SIZE);
	CHECK_EQ(count_beside(path), without_unnamed);
	drop(job.extent.file);
	CHECK_UNTOUCHED(path);

	intercept_steps(refuse_step);
	job = make_replacement(path, SIZE);
	replace(setup, path, &job);
	OK(pinstage_file_commit(job.extent.file, 0));
	check_steps(orders[without_unnamed]);
	CHECK_EQ(count_beside(path), 0);
}

static void fail_step(const struct setup *setup, size_t nth)
{
	size_t scope = scope_open();
	const char *path = make_target();
	struct job job;

	note_case("step %zu of %s", nth, orders[without_unnamed]);
	fatal_step = nth;
	intercept_steps(refuse_step);
	job = make_replacement(path, SIZE);
	finish(start_save(setup, &job.extent, 1));
	/* A second fsync can succeed although the bytes are lost. */
	for (int again = 0; again < 2; again++) {
		FAILS(pinstage_file_commit(job.extent.file, WAIT_LIMIT), EDQUOT);
		MENTIONS(path);
		fatal_step = 0;
	}
	CHECK_EQ(strlen(steps_seen()), nth);
	if (memchr(steps_seen(), STEP_RENAME, nth - 1))
		CHECK_FILE(path, job.bytes, SIZE);
	else
		CHECK_OLD_FILE(path);
	CHECK_EQ(count_beside(path), 0);
	scope_close(scope);
}

TEST(commit, it_syncs_renames_and_syncs_the_directory_and_a_step_that_fails_leaves_no_litter)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	struct job in_place = make_save(SIZE);

	for (int named = 0; named < 2; named++) {
		without_unnamed = named;
		commit_in_order(&setup);
		for (size_t nth = 2 + (size_t)named; nth <= strlen(orders[named]); nth++)
			fail_step(&setup, nth);
	}
	note_case("in place");
	intercept_steps(NULL);
	replace(&setup, in_place.sample->path, &in_place);
	check_steps("s");
}

TEST(commit, a_file_that_replaces_none_never_has_another_name_unless_one_has_come_meanwhile)
{
	struct setup setup = make_setup(ONE_LANE);

	for (int raced = 0; raced < 2; raced++) {
		const char *path = make_scratch_path();
		struct job job = make_replacement(path, 5000);

		if (raced)
			write_old_file(path);
		intercept_steps(NULL);
		replace(&setup, path, &job);
		check_steps(raced ? "sllrsd" : "slsd");
		CHECK_EQ(count_beside(path), 0);
	}
}

static atomic_bool sync_held;

static int hold_sync(enum file_step step)
{
	EVENTUALLY(step != STEP_SYNC || !sync_held);
	return 0;
}

static int slow_sync(enum file_step step)
{
	if (step == STEP_SYNC)
		usleep(A_WHILE / 1000);
	return 0;
}

static void commit_in_the_background(const struct setup *setup)
{
	const char *path = make_target();
	struct job job = make_replacement(path, SIZE);
	struct pinstage_transfer *transfer;

	sync_held = true;
	intercept_steps(hold_sync);
	hold_io();
	transfer = start_save(setup, &job.extent, 1);
	FAILS(pinstage_file_commit(job.extent.file, A_WHILE), ETIMEDOUT);
	FAILS(try_save(setup, &job.extent, 1), EBADF);
	MENTIONS(path);
	check_steps("");

	resume_io();
	finish(transfer);
	FAILS(pinstage_file_commit(job.extent.file, A_WHILE), ETIMEDOUT);
	CHECK_UNTOUCHED(path);
	sync_held = false;
	OK(pinstage_file_commit(job.extent.file, PINSTAGE_FOREVER));
	CHECK_FILE(path, job.bytes, SIZE);
	FAILS(try_save(setup, &job.extent, 1), EBADF);
}

static void release_during_the_commit(const struct setup *setup)
{
	const char *path = make_target();
	struct job job = make_replacement(path, SIZE);
	struct pinstage_transfer *transfer;

	intercept_steps(slow_sync);
	hold_io();
	transfer = start_save(setup, &job.extent, 1);
	FAILS(pinstage_file_commit(job.extent.file, 0), ETIMEDOUT);
	drop(job.extent.file);
	resume_io();
	finish(transfer);
	drop(transfer);
	CHECK_FILE(path, job.bytes, SIZE);
	check_steps("slrsd");
}

TEST(commit, it_lets_saves_end_takes_no_more_and_goes_on_in_the_background)
{
	for_each_engine(SMALL_QUEUE, commit_in_the_background);
	for_each_engine(SMALL_QUEUE, release_during_the_commit);
}

static atomic_uint moments_left;

static void pass_a_moment(void)
{
	if (--moments_left == 0)
		kill(getpid(), SIGKILL);
}

static void die_at_a_write(struct io_request *request)
{
	(void)request;
	pass_a_moment();
}

static int die_at_a_step(enum file_step step)
{
	(void)step;
	pass_a_moment();
	return 0;
}

/* Tells whether the child lived to the end. */
static bool save_in_a_child(const char *path, const uint8_t *bytes, unsigned moments)
{
	pid_t child = fork();
	int status;

	CHECK(child >= 0);
	if (child == 0) {
		struct setup setup = make_setup(ONE_LANE);
		struct job job = { .bytes = bytes };

		moments_left = moments;
		intercept_io(die_at_a_write);
		intercept_steps(die_at_a_step);
		job.extent = range(create_file(path), 0, make_buffer_holding(bytes, SIZE), 0, SIZE);
		replace(&setup, path, &job);
		_exit(0);
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
	return status == 0;
}

TEST(commit, a_process_that_is_killed_at_any_moment_leaves_the_old_file_or_the_new_one_whole)
{
	const uint8_t *bytes = make_random(SIZE);
	int old = 0, littered = 0, replaced = 0;
	bool lived = false;

	require_backend(PINSTAGE_BACKEND_HOST);
	for (unsigned moment = 1; !lived; moment++) {
		size_t scope = scope_open();
		const char *path = make_target();
		struct pinstage_file *left;

		note_case("moment %u", moment);
		lived = save_in_a_child(path, bytes, moment);
		left = open_file(path, 0);
		if (file_info(left).bytes == SIZE) {
			CHECK_FILE(path, bytes, SIZE);
			replaced++;
		} else {
			CHECK_OLD_FILE(path);
			old++;
		}
		littered += count_beside(path);
		OK(pinstage_file_commit(create_file(path), WAIT_LIMIT));
		CHECK_EQ(count_beside(path), 0);
		scope_close(scope);
	}
	CHECK_LE(5, old);
	CHECK_EQ(replaced, 3);
	/* Only at the step that follows the link: Linux cannot link over a name that exists. */
	CHECK_EQ(littered, 1);
}
