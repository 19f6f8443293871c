/* SPDX-License-Identifier: MIT */
/* More files than the process may keep open. */
#include "support/harness/usage.h"
#include "support/tensor/catalogue.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIMIT 256
#define FILES 400
#define RECORD 8

static void restore_limit(void *limit)
{
	CHECK_EQ(setrlimit(RLIMIT_NOFILE, limit), 0);
}

static void set_limit(rlim_t limit)
{
	struct rlimit *before = own_memory(sizeof(*before));

	CHECK_EQ(getrlimit(RLIMIT_NOFILE, before), 0);
	if (before->rlim_max < limit)
		skip("needs a higher hard limit on descriptors");
	CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit, before->rlim_max }), 0);
	own(before, restore_limit);
}

static int count_openable(void)
{
	size_t scope = scope_open();
	int count = 0;

	for (int fd; (fd = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0; count++)
		own_descriptor(fd);
	scope_close(scope);
	return count;
}

/* A model with a tensor in each file. */
static struct pinstage_tensors *open_model(struct tensor *tensors)
{
	const char **paths = own_memory(FILES * sizeof(*paths));
	const char *first = make_scratch_path();

	for (unsigned i = 0; i < FILES; i++)
		paths[i] = write_safetensors(formatted("%s-%u", first, i), &tensors[i], 1, NULL);
	return open_all_tensors(paths, FILES);
}

static struct tensor *model;
static struct pinstage_tensors *catalogue;
static struct pinstage_field shards;

static void load_model_and_shards(const struct setup *setup)
{
	struct loader_fixture fixture =
		make_loader_fixture(setup, &shards, 1, SHUFFLED(.batch_size = FILES / 2));

	check_loads(setup, catalogue, model, FILES);
	check_rest_of_epoch(&fixture, 0, 0);
}

TEST(budget, a_model_and_a_data_set_may_each_have_more_files_than_the_limit)
{
	set_limit(LIMIT);
	model = make_tiny_tensors("U8", FILES);
	catalogue = open_model(model);
	shards = make_named_field(RECORD, 1, FILES);
	for_each_loader_route(load_model_and_shards);
}

TEST(budget, all_loaders_and_catalogues_together_leave_the_program_half_of_the_limit)
{
	struct pinstage_field field = make_named_field(RECORD, 1, FILES);
	struct setup setup;
	int ours;

	on_the_host_only();
	set_limit(LIMIT);
	ours = LIMIT - count_openable();
	setup = make_setup(SMALL_QUEUE);
	open_model(make_tiny_tensors("U8", FILES));
	for (int i = 0; i < 5; i++) {
		struct loader_fixture fixture =
			make_loader_fixture(&setup, &field, 1, SHUFFLED(.batch_size = FILES));

		check_rest_of_epoch(&fixture, 0, 0);
	}
	CHECK_LE(LIMIT / 2 - ours, count_openable());
}

TEST(budget, it_follows_the_limit_down_and_up)
{
	struct pinstage_field field = make_named_field(RECORD, 1, FILES);
	const int ours = usage_now().descriptors;
	struct setup setup;
	struct loader_fixture fixture;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	set_limit(4 * FILES);
	fixture = make_loader_fixture(&setup, &field, 1, LOADER(.batch_size = FILES));
	CHECK_LE(FILES, usage_now().descriptors);

	set_limit(LIMIT);
	CHECK_LE(LIMIT / 2 - ours, count_openable());
	check_rest_of_epoch(&fixture, 0, 0);
	CHECK_LE(usage_now().descriptors - ours, LIMIT / 2);

	set_limit(4 * FILES);
	OK(pinstage_loader_seek(fixture.loader, 1, 0));
	check_rest_of_epoch(&fixture, 1, 0);
	CHECK_LE(FILES, usage_now().descriptors);
}

TEST(budget, a_program_that_takes_more_than_its_half_is_left_some_room)
{
	struct tensor *tensors = make_tiny_tensors("U8", FILES);
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	set_limit(LIMIT);
	for (int left = count_openable(); left > 40; left--)
		own_descriptor(open("/dev/null", O_RDONLY | O_CLOEXEC));
	check_loads(&setup, open_model(tensors), tensors, FILES);
	CHECK_LE(20, count_openable());
}

static int load_tensor(const struct setup *setup, struct pinstage_tensors *tensors, uint64_t index)
{
	return try_tensor_load(setup, tensors,
			       &TARGET(.index = index, .buffer = make_guarded_buffer(16)), 1);
}

/* The first files of the model have been closed to make room for the last. */
TEST(budget, a_file_that_was_closed_is_stale_if_it_has_been_replaced_and_not_if_it_is_the_same)
{
	struct tensor *tensors = make_tiny_tensors("U8", FILES);
	struct setup setup = make_setup(ONE_LANE);
	struct pinstage_tensors *opened;
	struct stat old;

	set_limit(LIMIT);
	opened = open_model(tensors);

	note_case("it is removed");
	CHECK_EQ(unlink(tensors[0].path), 0);
	FAILS(load_tensor(&setup, opened, 0), ESTALE);
	MENTIONS(tensors[0].path);

	note_case("another of the same size and time takes its name");
	CHECK_EQ(stat(tensors[1].path, &old), 0);
	CHECK_EQ(unlink(tensors[1].path), 0);
	write_safetensors(tensors[1].path, &tensors[1], 1, NULL);
	CHECK_EQ(utimensat(AT_FDCWD, tensors[1].path,
			   (struct timespec[2]){ old.st_atim, old.st_mtim }, 0),
		 0);
	FAILS(load_tensor(&setup, opened, 1), ESTALE);

	note_case("a FIFO takes its name");
	CHECK_EQ(unlink(tensors[2].path), 0);
	CHECK_EQ(mkfifo(tensors[2].path, 0600), 0);
	FAILS(load_tensor(&setup, opened, 2), ESTALE);

	note_case("its mode changes");
	CHECK_EQ(chmod(tensors[3].path, 0400), 0);
	OK(load_tensor(&setup, opened, 3));
}

TEST(budget, a_file_is_found_again_after_the_working_directory_has_changed)
{
	struct pinstage_field field = make_named_field(RECORD, 1, FILES), relative = field;
	const char **names = own_memory(FILES * sizeof(*names));
	int before = own_descriptor(open(".", O_PATH | O_CLOEXEC));
	struct setup setup = make_setup(ONE_LANE);
	struct loader_fixture fixture;

	for (unsigned i = 0; i < FILES; i++)
		names[i] = strrchr(field.paths[i], '/') + 1;
	relative.paths = names;
	set_limit(LIMIT);
	CHECK_EQ(chdir(path_beside(field.paths[0], ".")), 0);
	fixture = make_loader_fixture(&setup, &relative, 1, LOADER(.batch_size = FILES));
	CHECK_EQ(fchdir(before), 0);
	fixture.fields = &field;
	check_rest_of_epoch(&fixture, 0, 0);
}
