/* SPDX-License-Identifier: MIT */
/* The one call that takes a path and gives a buffer. */
#include "support/device/objects.h"
#include "support/files/pipe.h"
#include "support/files/sample.h"
#include "support/harness/scope.h"

#include <stdio.h>

static struct pinstage_buffer *load(struct pinstage_device *device, const char *path)
{
	struct pinstage_buffer *buffer;

	OK(pinstage_buffer_load(device, path, &buffer));
	return own_buffer(buffer);
}

static void check_holds(struct pinstage_buffer *buffer, const void *bytes, uint64_t size)
{
	CHECK_EQ(pinstage_buffer_size(buffer), size);
	CHECK_BUFFER(buffer, 0, bytes, size);
}

TEST(load, a_file_or_a_pipe_arrives_in_a_buffer_of_its_size)
{
	const uint64_t sizes[] = { 0, 1, 4097, MIB, 16 * MIB, 40 * MIB + 1 };

	for (size_t i = 0; i < COUNT(sizes); i++) {
		size_t scope = scope_open();
		struct sample *sample = make_sample(sizes[i]);
		struct pinstage_buffer *buffer = load(the_device(), sample->path);
		struct pipe *pipe = make_pipe_to_load();

		note_case("%zu bytes", (size_t)sizes[i]);
		CHECK(pinstage_buffer_device(buffer) == the_device());
		check_holds(buffer, sample->bytes, sample->size);
		pipe_write_in_chunks(pipe, sample->bytes, sample->size, 3 * MIB);
		check_holds(load(the_device(), pipe->path), sample->bytes, sample->size);
		scope_close(scope);
	}
}

TEST(load, files_whose_size_says_nothing_are_read_to_their_end)
{
	static const char *const paths[] = { "/proc/version", "/proc/self/cmdline", "/dev/null" };
	char expected[8192];

	for (size_t i = 0; i < COUNT(paths); i++) {
		FILE *file = fopen(paths[i], "re");
		size_t size;

		note_case("%s", paths[i]);
		CHECK(file);
		size = fread(expected, 1, sizeof(expected), file);
		fclose(file);
		check_holds(load(the_device(), paths[i]), expected, size);
	}
}

TEST(load, no_device_means_auto_and_a_bad_path_is_named)
{
	struct sample *sample = make_sample(5000);
	const char *missing = make_scratch_path();
	struct pinstage_buffer *buffer = load(NULL, sample->path), *untouched = buffer;

	drivers_were_used = true;
	check_holds(buffer, sample->bytes, sample->size);
	CHECK_EQ(device_info(pinstage_buffer_device(buffer)).backend,
		 device_info(open_device("auto")).backend);
	FAILS(pinstage_buffer_load(the_device(), missing, &untouched), ENOENT);
	MENTIONS(missing);
	FAILS(pinstage_buffer_load(the_device(), "/proc", &untouched), EISDIR);
	CHECK(untouched == buffer);
}
