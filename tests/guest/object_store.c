/* SPDX-License-Identifier: MIT */
/* Saves to FUSE filesystems that take only sequential writes, or cannot rename. */
#include "guest/storage.h"
#include "support/files/file_set.h"
#include "support/memory/pool.h"
#include "support/tensor/catalogue.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define PART (200 * KIB + 4)
#define PARTS 8
#define SIZE (PARTS * PART)

static struct fuse_settings *settings;
static const char *behind, *front;

static void work_on_store(bool sequential, bool bucket)
{
	behind = make_directory();
	front = make_directory();
	settings = make_fuse_settings();
	settings->uncached = true;
	settings->sequential = sequential;
	settings->bucket = bucket;
	work_through_fuse(behind, front);
	/* The helpers need scratch files that can be truncated and written in any order. */
	CHECK_EQ(setenv("TMPDIR", behind, 1), 0);
}

static const char *new_name(void)
{
	static unsigned count;

	return formatted("%s/file%u", front, count++);
}

/* The same file, as the server has it. */
static const char *stored(const char *path)
{
	return formatted("%s%s", behind, path + strlen(front));
}

static struct pinstage_extent part_of(const struct job *job, uint64_t nth)
{
	return range(job->extent.file, nth * PART, job->extent.buffer, nth * PART, PART);
}

static void commit_and_check(const char *path, const struct job *job)
{
	OK(pinstage_file_commit(job->extent.file, WAIT_LIMIT));
	CHECK_FILE(stored(path), job->bytes, SIZE);
}

static void save_extents_backwards(const struct setup *setup)
{
	const char *path = new_name();
	struct job job = make_replacement(path, SIZE);
	struct pinstage_extent extents[PARTS];

	for (uint64_t i = 0; i < PARTS; i++)
		extents[i] = part_of(&job, PARTS - 1 - i);
	finish(start_save(setup, extents, PARTS));
	commit_and_check(path, &job);
}

static void save_columns(const struct setup *setup)
{
	const char *path = new_name();
	struct job job = make_replacement(path, SIZE);
	struct pinstage_extent halves[2];

	for (uint64_t i = 0; i < 2; i++) {
		halves[i] = part_of(&job, i);
		halves[i].rows = PARTS / 2;
		halves[i].file_row_stride = halves[i].buffer_row_stride = 2 * PART;
	}
	finish(start_save(setup, halves, 2));
	commit_and_check(path, &job);
}

/* Every other part is left out, and nothing waits for a save before the next is submitted. */
static void save_with_gaps_on_two_queues(const struct setup *setup)
{
	const struct setup setups[] = { *setup, make_setup(ONE_LANE) };
	const char *path = new_name();
	struct job job = make_replacement(path, SIZE);
	uint8_t *expected = own_memory(SIZE);

	for (uint64_t i = 1; i < PARTS; i += 2) {
		struct pinstage_extent extent = part_of(&job, i);

		memcpy(expected + i * PART, job.bytes + i * PART, PART);
		start_save(&setups[i / 2 % 2], &extent, 1);
	}
	job.bytes = expected;
	commit_and_check(path, &job);
}

static void save_in_every_way(const struct setup *setup)
{
	struct setup other = *setup;

	save_extents_backwards(setup);
	save_columns(setup);
	save_with_gaps_on_two_queues(setup);
	other.options.route = PINSTAGE_ROUTE_DIRECT;
	save_extents_backwards(&other);
	for (uint64_t bytes = SIZE / 3; bytes < 3 * SIZE; bytes *= 6) {
		note_case("a pool of %zu bytes", (size_t)bytes);
		other.options.pool = make_pool(bytes, 0);
		save_extents_backwards(&other);
	}
}

STORAGE_TEST(object_store, extents_in_any_order_gaps_pools_and_several_saves_are_written_in_order)
{
	work_on_store(true, false);
	for_each_engine(SMALL_QUEUE, save_in_every_way);
}

STORAGE_TEST(object_store, tensors_are_saved_as_on_a_disk)
{
	const char *local = make_scratch_path(), *paths[2] = { local };
	struct pinstage_buffer *buffer = make_buffer_holding(make_random(SIZE), SIZE);
	const struct pinstage_tensor_source sources[] = {
		SOURCE(.name = "a", .dtype = "U8", .rank = 1, .shape = NUMBERS(SIZE),
		       .buffer = buffer),
		SOURCE(.name = "b", .dtype = "F32", .rank = 2, .shape = NUMBERS(30, 20),
		       .strides = NUMBERS(1, 30), .buffer = buffer),
	};
	struct setup setup;

	work_on_store(true, true);
	setup = make_setup(SMALL_QUEUE);
	paths[1] = new_name();
	for (size_t i = 0; i < COUNT(paths); i++) {
		struct pinstage_file *file = create_file(paths[i]);
		struct pinstage_transfer *transfer;

		OK(pinstage_tensors_save(setup.queue, file, sources, 2, NULL, NULL, &transfer));
		own_transfer(transfer);
		OK(pinstage_file_commit(file, WAIT_LIMIT));
	}
	CHECK_EQ(system(formatted("exec busybox cmp %s %s", local, stored(paths[1]))), 0);
}

STORAGE_TEST(object_store, saves_that_go_back_work_where_the_server_takes_them_and_else_say_why_not)
{
	struct setup setup;

	work_on_store(false, false);
	setup = make_setup(SMALL_QUEUE);
	for (int sequential = 0; sequential < 2; sequential++) {
		const char *path = new_name();
		struct job job = make_replacement(path, SIZE);

		settings->sequential = sequential;
		for (uint64_t i = PARTS; i--;) {
			struct pinstage_extent extent = part_of(&job, i);

			if (!sequential || i == PARTS - 1) {
				OK(try_save(&setup, &extent, 1));
				continue;
			}
			FAILS(try_save(&setup, &extent, 1), ESPIPE);
			MENTIONS("order of their offsets");
		}
		if (!sequential)
			commit_and_check(path, &job);
		CHECK_EQ(count_beside(stored(path)), sequential);
	}
}

STORAGE_TEST(object_store, without_rename_a_new_name_is_written_and_an_old_file_is_refused_and_kept)
{
	struct pinstage_buffer *word = make_buffer_holding("word", 4);
	const char *path;

	work_on_store(true, true);
	path = new_name();
	OK(pinstage_buffer_save(word, path));
	FAILS(pinstage_buffer_save(make_buffer_holding("other", 5), path), ENOTSUP);
	MENTIONS(path);
	CHECK_FILE(stored(path), "word", 4);
	CHECK_EQ(settings->bytes_written, 4);
	CHECK_EQ(count_beside(stored(path)), 0);
}

STORAGE_TEST(object_store, a_save_that_fails_leaves_nothing_while_its_file_is_held)
{
	struct setup setup;

	work_on_store(true, false);
	setup = make_setup(ONE_LANE);
	settings->room = SIZE / 2;
	for (int bucket = 0; bucket < 2; bucket++) {
		const char *path = new_name();
		struct job job;

		settings->bucket = bucket;
		job = make_replacement(path, SIZE);
		FAILS(try_save(&setup, &job.extent, 1), ENOSPC);
		CHECK(access(stored(path), F_OK) != 0);
		CHECK_EQ(count_beside(stored(path)), 0);
		FAILS(pinstage_file_commit(job.extent.file, WAIT_LIMIT), ENOSPC);
	}
}

/* A second mount has locks of its own, as another machine has. */
STORAGE_TEST(object_store, dead_temporary_files_are_removed_and_the_live_ones_of_any_mount_are_kept)
{
	const char *elsewhere = make_directory(), *path;
	struct pinstage_file *here, *there;
	pid_t child;

	work_on_store(true, false);
	work_through_fuse(behind, elsewhere);
	path = new_name();
	child = fork();
	if (child == 0) {
		create_file(path);
		kill(getpid(), SIGKILL);
	}
	CHECK_EQ(waitpid(child, NULL, 0), child);
	CHECK_EQ(count_beside(stored(path)), 1);
	there = create_file(formatted("%s%s", elsewhere, path + strlen(front)));
	here = create_file(path);
	OK(pinstage_file_commit(create_file(path), WAIT_LIMIT));
	OK(pinstage_file_commit(there, WAIT_LIMIT));
	OK(pinstage_file_commit(here, WAIT_LIMIT));
	CHECK_EQ(count_beside(stored(path)), 0);
}

STORAGE_TEST(object_store, a_file_set_is_replaced_where_files_can_be_renamed_and_else_only_created)
{
	const char *directory;

	work_on_store(true, false);
	directory = new_name();
	for (unsigned generation = 1; generation <= 2; generation++) {
		OK(try_save_set(directory, generation));
		CHECK_EQ(generation_in(stored(directory)), generation);
	}
	EVENTUALLY(count_entries(stored(directory)) == SET_FILES);

	settings->bucket = true;
	FAILS(try_save_set(directory, 3), ENOTSUP);
	CHECK_EQ(generation_in(stored(directory)), 2);
	directory = new_name();
	OK(try_save_set(directory, 1));
	CHECK_EQ(generation_in(stored(directory)), 1);
}
