/* SPDX-License-Identifier: MIT */
/* Several files that commit as one, and what is left if a step fails or the process dies. */
#include "support/files/file_set.h"

#include "support/fault/inject.h"
#include "support/harness/scope.h"
#include "support/loader/fixture.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *within(const char *directory, const char *name)
{
	return formatted("%s/%s", directory, name);
}

static bool exists(const char *path)
{
	return access(path, F_OK) == 0;
}

static void check_clean(const char *directory, unsigned generation)
{
	CHECK_EQ(generation_in(directory), generation);
	CHECK_EQ(count_beside(directory), 0);
	if (generation)
		CHECK_EQ(count_entries(directory), SET_FILES);
}

TEST(file_set, nothing_changes_before_the_commit_and_only_the_old_members_go_after_it)
{
	const char *directory = make_scratch_path(), *notes = within(directory, "notes");

	for (unsigned generation = 1; generation <= 2; generation++) {
		struct pinstage_file_set *set = begin_set(directory);

		OK(try_fill_set(set, generation));
		drop(set);
		check_clean(directory, generation - 1);

		set = begin_set(formatted("%s//", directory));
		OK(try_fill_set(set, generation));
		CHECK_EQ(generation_in(directory), generation - 1);
		OK(try_commit_set(set, generation));
		FAILS(try_commit_set(set, generation), EBADF);
		drop(set);
		check_clean(directory, generation);
	}
	write_old_file(notes);
	OK(try_save_set(directory, 3));
	CHECK_OLD_FILE(notes);
	CHECK_EQ(count_entries(directory), SET_FILES + 1);
}

TEST(file_set, a_kept_file_outlives_both_an_abandoned_set_and_a_committed_one)
{
	const char *directory = make_scratch_path(), *where;
	struct pinstage_file_set *set;

	OK(try_save_set(directory, 1));
	set = begin_set(directory);
	OK(pinstage_file_set_keep(set, "part-1-0"));
	drop(set);
	check_clean(directory, 1);

	set = begin_set(directory);
	OK(pinstage_file_set_get_directory(set, &where));
	write_old_file(within(where, "part-of-another-process"));
	OK(pinstage_file_set_keep(set, "part-of-another-process"));
	OK(pinstage_file_set_keep(set, "part-1-0"));
	OK(pinstage_file_set_commit(set, NULL, 0));
	drop(set);
	CHECK(exists(within(directory, "part-1-0")) && !exists(within(directory, SET_ROOT)));
	CHECK_EQ(count_entries(directory), 2);
}

TEST(file_set, a_sweep_spares_the_live_files_the_members_and_strangers)
{
	const char *directory = make_scratch_path();
	struct pinstage_file_set *set;

	OK(try_save_set(directory, 1));
	write_old_file(within(directory, "part-dead"));
	write_old_file(within(directory, ".part-dead.pinstage-0"));
	write_old_file(within(directory, ".stranger.pinstage-0"));
	set = begin_set(directory);
	OK(try_fill_set(set, 2));
	OK(pinstage_file_set_sweep(set, (const char *[]){ "part-1-1", "part-1-0", NULL }));
	CHECK_EQ(generation_in(directory), 1);
	CHECK(!exists(within(directory, "part-dead")));
	CHECK(!exists(within(directory, ".part-dead.pinstage-0")));
	OK(try_commit_set(set, 2));
	CHECK_EQ(generation_in(directory), 2);
	CHECK_OLD_FILE(within(directory, ".stranger.pinstage-0"));
}

TEST(file_set, a_second_writer_is_refused_and_a_neighbour_leaves_a_live_set_alone)
{
	const char *directory = make_scratch_path(), *neighbour = path_beside(directory, "other");

	for (unsigned generation = 1; generation <= 2; generation++) {
		struct pinstage_file_set *set = begin_set(directory);

		OK(try_fill_set(set, generation));
		FAILS(try_save_set(directory, 9), EBUSY);
		MENTIONS(directory);
		OK(try_save_set(neighbour, generation));
		OK(try_commit_set(set, generation));
		drop(set);
		CHECK_EQ(generation_in(directory), generation);
	}
}

TEST(file_set, a_directory_that_appears_meanwhile_takes_the_set_and_loses_no_file)
{
	static const char *const names[] = { "notes", SET_ROOT, "part-1-1" };

	for (size_t i = 0; i < COUNT(names); i++) {
		const char *directory = make_scratch_path(), *theirs = within(directory, names[i]);
		struct pinstage_file_set *set = begin_set(directory);

		note_case("%s", names[i]);
		OK(try_fill_set(set, 1));
		CHECK_EQ(mkdir(directory, 0777), 0);
		write_old_file(theirs);
		CHECK_EQ(try_commit_set(set, 1), i ? -EEXIST : 0);
		drop(set);
		CHECK_OLD_FILE(theirs);
		CHECK_EQ(count_beside(directory), 0);
		if (i)
			CHECK_EQ(exists(within(directory, SET_ROOT)), i == 1);
		else
			CHECK(generation_in(directory) == 1 &&
			      count_entries(directory) == SET_FILES + 1);
	}
}

TEST(file_set, bad_names_and_a_missing_member_are_refused_and_the_old_set_stays)
{
	static const char *const names[] = { "", "..", "part-/x", SET_ROOT, "stranger", NULL };
	const char *directory = make_scratch_path(), *path;
	struct pinstage_file_set *set;

	FAILS(pinstage_file_set_create(NULL, SET_ROOT, NULL, &set), EINVAL);
	FAILS(pinstage_file_set_create(directory, "a/b", NULL, &set), EINVAL);
	FAILS(try_begin_set("", &set), ENOENT);
	FAILS(try_begin_set(within(directory, "below"), &set), ENOENT);
	FAILS(try_begin_set(make_target(), &set), ENOTDIR);
	OK(try_save_set(directory, 1));
	set = begin_set(directory);
	for (size_t i = 0; i < COUNT(names); i++)
		FAILS(pinstage_file_set_add(set, names[i], &path), EINVAL);
	FAILS(pinstage_file_set_add(set, "part-1-0", &path), EEXIST);
	FAILS(pinstage_file_set_sweep(set, NULL), EINVAL);
	OK(try_fill_set(set, 2));
	OK(pinstage_file_set_add(set, "part-forgotten", &path));
	FAILS(try_commit_set(set, 2), ENOENT);
	MENTIONS("part-forgotten");
	drop(set);
	check_clean(directory, 1);
}

static atomic_size_t fatal_step; /* Steps count from 1. */
static atomic_bool kills, without_unnamed;

static int stop_at_step(enum file_step step)
{
	bool fatal = strlen(steps_seen()) == fatal_step;

	if (fatal && kills)
		raise(SIGKILL);
	if (step == STEP_OPEN_UNNAMED && without_unnamed)
		return EOPNOTSUPP;
	return fatal && step != STEP_OPEN_UNNAMED ? EIO : 0;
}

/* Returns whether the save got past the fatal step. */
static bool save_until_stopped(const char *directory, unsigned generation)
{
	pid_t child = fork();
	int status;

	if (!child) {
		intercept_steps(stop_at_step);
		try_save_set(directory, generation);
		_exit(strlen(steps_seen()) < fatal_step ? 0 : 1);
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK(WIFEXITED(status) || (kills && WTERMSIG(status) == SIGKILL));
	return !status;
}

static void stop_at_each_step(unsigned old)
{
	bool finished = false;

	for (fatal_step = 1; !finished; fatal_step++) {
		size_t scope = scope_open();
		const char *directory = make_scratch_path();
		unsigned found;

		note_case("step %zu after generation %u, kills %d, named %d", (size_t)fatal_step,
			  old, kills, without_unnamed);
		if (old)
			OK(try_save_set(directory, old));
		finished = save_until_stopped(directory, old + 1);
		found = generation_in(directory);
		CHECK(found == old + 1 || (found == old && !finished));
		OK(try_save_set(directory, 9));
		check_clean(directory, 9);
		scope_close(scope);
	}
	CHECK(fatal_step > 8);
}

TEST(file_set, a_kill_or_a_failure_at_any_step_leaves_a_whole_set_and_the_next_save_clears_up)
{
	on_the_host_only();
	for (unsigned bits = 0; bits < 8; bits++) {
		kills = bits & 1;
		without_unnamed = bits & 2;
		stop_at_each_step(bits / 4);
	}
}

TEST(file_set, a_new_directory_removes_the_dead_ones_of_other_names_and_follows_no_link)
{
	const char *directory = make_scratch_path(), *outside = make_target();
	const char *dead = path_beside(directory, ".step-7.pinstage-next");

	write_blob(within(dead, "inner/part"), make_blob("dead"));
	CHECK_EQ(symlink(path_beside(outside, ""), within(dead, "link")), 0);
	write_old_file(path_beside(directory, ".step-7.pinstage-lock"));
	OK(try_save_set(directory, 1));
	check_clean(directory, 1);
	CHECK_OLD_FILE(outside);
}
