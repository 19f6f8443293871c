/* SPDX-License-Identifier: MIT */
/* What becomes of a temporary file whose save fails, or whose process dies. */
#include "support/fault/inject.h"
#include "support/files/save_target.h"
#include "support/harness/scope.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE (2 * MIB + 4099)

/* More than have names that every save looks for. */
#define MANY 20

static int refuse_unnamed(enum file_step step)
{
	return step == STEP_OPEN_UNNAMED ? EOPNOTSUPP : 0;
}

static void save_nothing(const char *path)
{
	OK(pinstage_file_commit(create_file(path), WAIT_LIMIT));
}

/*
 * The child makes so many temporary files, keeps the last ones, and is killed. Its own child lives
 * on.
 */
static void leave_dead_temporaries(const char *path, int made, int kept)
{
	int ends[2], status;
	pid_t child;

	CHECK_EQ(pipe(ends), 0);
	child = fork();
	CHECK(child >= 0);
	if (child == 0) {
		struct pinstage_file *files[MANY];
		char byte;

		close(ends[1]);
		for (int i = 0; i < made; i++)
			files[i] = create_file(path);
		for (int i = 0; i < made - kept; i++)
			drop(files[i]);
		if (fork() == 0)
			_exit((int)read(ends[0], &byte, 1));
		kill(getpid(), SIGKILL);
	}
	own_descriptor(ends[0]);
	own_descriptor(ends[1]);
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

TEST(temporary_file, the_next_save_removes_dead_ones_even_if_a_forked_child_has_them_open)
{
	static const int counts[][2] = { { 1, 1 }, { 3, 1 }, { MANY, MANY }, { MANY, 1 } };
	const char *path = make_target();

	require_backend(PINSTAGE_BACKEND_HOST);
	intercept_steps(refuse_unnamed);
	for (size_t i = 0; i < COUNT(counts); i++) {
		note_case("%d of %d", counts[i][1], counts[i][0]);
		leave_dead_temporaries(path, counts[i][0], counts[i][1]);
		CHECK_LE(counts[i][1], count_beside(path));
		save_nothing(path);
		CHECK_EQ(count_beside(path), 0);
	}
}

static void commit_side_by_side(const char *path)
{
	struct setup setup = make_setup(ONE_LANE);
	struct job jobs[MANY];

	for (size_t i = 0; i < MANY; i++)
		jobs[i] = make_replacement(path, 100 + i);
	for (size_t i = 0; i < MANY; i++) {
		save_nothing(path);
		replace(&setup, path, &jobs[i]);
	}
	CHECK_EQ(count_beside(path), 0);
}

TEST(temporary_file, live_ones_are_kept_also_under_the_longest_name)
{
	char longest[NAME_MAX + 1] = "";

	intercept_steps(refuse_unnamed);
	commit_side_by_side(make_target());
	commit_side_by_side(path_beside(make_scratch_path(), memset(longest, 'n', NAME_MAX)));
}

TEST(temporary_file, one_is_named_after_its_target_and_a_commit_never_takes_another_for_it)
{
	const char *path = path_beside(make_scratch_path(), "model.bin");
	struct pinstage_file *first, *second;

	write_old_file(path);
	intercept_steps(refuse_unnamed);
	first = create_file(path);
	CHECK_EQ(unlink(path_beside(path, ".model.bin.pinstage-0")), 0);
	second = create_file(path);
	FAILS(pinstage_file_commit(first, WAIT_LIMIT), ENOENT);
	CHECK_OLD_FILE(path);
	OK(pinstage_file_commit(second, WAIT_LIMIT));
}

TEST(temporary_file, a_few_dead_ones_are_found_without_listing_the_directory)
{
	const char *path = make_target();
	pid_t child;
	int status;

	require_backend(PINSTAGE_BACKEND_HOST);
	intercept_steps(refuse_unnamed);
	leave_dead_temporaries(path, 2, 2);
	child = fork();
	if (child == 0) {
		refuse_system_call(SYS_getdents64, EIO);
		save_nothing(path);
		_exit(0);
	}
	CHECK(waitpid(child, &status, 0) == child && status == 0);
	CHECK_EQ(count_beside(path), 0);
}

/* The temporary file has the highest descriptor of a regular file that is open only for writing. */
static int find_temporary_file(void)
{
	struct stat status;

	for (int fd = 255; fd > STDERR_FILENO; fd--)
		if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
		    (fcntl(fd, F_GETFL) & O_ACCMODE) == O_WRONLY)
			return fd;
	fail(HERE("the temporary file"), "it has no descriptor");
}

static blkcnt_t blocks_of(int fd)
{
	struct stat status;

	CHECK_EQ(fstat(fd, &status), 0);
	return status.st_blocks;
}

static void fail_the_last_byte(struct io_request *request)
{
	if (request->offset + request->length >= SIZE)
		request->error = ENOSPC;
}

static void abandon_a_save(const struct setup *setup, bool cancelled)
{
	size_t scope = scope_open();
	const char *path = make_target();
	struct job job = make_replacement(path, SIZE);
	struct pinstage_extent half = job.extent;
	int temporary = find_temporary_file();
	blkcnt_t empty = blocks_of(temporary);
	struct pinstage_transfer *transfer;

	half.length /= 2;
	finish(start_save(setup, &half, 1));
	CHECK_LE(half.length / 512, blocks_of(temporary));
	if (cancelled)
		hold_io();
	else
		intercept_io(fail_the_last_byte);
	transfer = start_save(setup, &job.extent, 1);
	if (cancelled) {
		pinstage_transfer_cancel(transfer);
		resume_io();
	}
	FAILS(pinstage_transfer_wait(transfer, WAIT_LIMIT), cancelled ? ECANCELED : ENOSPC);
	CHECK_EQ(blocks_of(temporary), empty);
	CHECK_UNTOUCHED(path);
	scope_close(scope);
}

TEST(temporary_file, a_save_that_fails_or_is_cancelled_frees_the_disk_while_its_file_is_held)
{
	struct setup setup = make_setup(ONE_LANE);

	for (int way = 0; way < 8; way++) {
		note_case("way %d", way);
		intercept_steps(way & 1 ? refuse_unnamed : NULL);
		setup.options.route = way & 2 ? PINSTAGE_ROUTE_DIRECT : PINSTAGE_ROUTE_BUFFERED;
		abandon_a_save(&setup, way & 4);
	}
}
