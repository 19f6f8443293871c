/* SPDX-License-Identifier: MIT */
/* Writing Zarr. The Python tests have zarr-python read what is written. */
#include "support/device/shaped.h"
#include "support/fault/inject.h"
#include "support/tensor/catalogue.h"
#include "support/tensor/compressed.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zstd.h>

#define ARRAY(...) SIZED(pinstage_zarr_array, __VA_ARGS__)
#define FOUR_BYTES .dtype = "U8", .rank = 1, .shape = NUMBERS(4), .chunk_shape = NUMBERS(2)

static void release_writer(void *writer)
{
	pinstage_zarr_release(writer);
}

static struct pinstage_zarr_writer *create_writer(const char *path,
						  struct pinstage_zarr_array array)
{
	struct pinstage_zarr_writer *writer;

	OK(pinstage_zarr_create(path, &array, &writer));
	return own(writer, release_writer);
}

static int try_box(const struct setup *setup, struct pinstage_zarr_writer *writer,
		   struct pinstage_tensor_source source, const uint64_t *corner)
{
	struct pinstage_transfer *transfer = NULL;
	int err = pinstage_zarr_save(setup->queue, writer, &source, corner, &setup->options,
				     &transfer);

	if (!err)
		err = pinstage_transfer_wait(transfer, WAIT_LIMIT);
	pinstage_transfer_release(transfer);
	return err;
}

static int try_text(const struct setup *setup, struct pinstage_zarr_writer *writer, uint64_t start,
		    const char *text)
{
	return try_box(setup, writer,
		       SOURCE(.dtype = "uint8", .rank = 1, .shape = NUMBERS(strlen(text)),
			      .buffer = make_buffer_holding(text, strlen(text))),
		       &start);
}

static void check_array(const struct setup *setup, const char *path, const void *expected,
			uint64_t size)
{
	struct pinstage_tensor_target target = TARGET(.buffer = make_guarded_buffer(size));
	struct pinstage_tensors *tensors = open_tensors(path);

	CHECK_EQ(tensor_info(tensors, 0).bytes, size);
	OK(try_tensor_load(setup, tensors, &target, 1));
	CHECK_BUFFER(target.buffer, 0, expected, size);
}

static bool exists(const char *folder, const char *key)
{
	return access(formatted("%s/%s", folder, key), F_OK) == 0;
}

/* The slots are smaller than a chunk, so several lanes have parts of one. */
TEST(zarr_writer, every_compression_gives_the_elements_back)
{
	const uint64_t shape[] = { 2, 70, 61, 50 }, size = sizeof(uint16_t) * 2 * 70 * 61 * 50;
	struct setup setup = make_setup(
		SIZED(pinstage_queue_options, .max_pinned_bytes = 256 * KIB, .max_lanes = 2));
	const uint8_t *bytes = make_random(size);
	struct pinstage_tensor_source source = SOURCE(.dtype = "I16", .rank = 4, .shape = shape,
						      .buffer = make_buffer_holding(bytes, size));

	for (uint32_t compression = 0; compression <= PINSTAGE_ZARR_UNCOMPRESSED; compression++) {
		const char *path = make_scratch_path();
		struct pinstage_zarr_writer *writer =
			create_writer(path, ARRAY(.dtype = "int16", .rank = 4, .shape = shape,
						  .chunk_shape = NUMBERS(2, 48, 61, 32),
						  .compression = compression));

		note_case("compression %u", compression);
		OK(try_box(&setup, writer, source, NULL));
		OK(pinstage_zarr_commit(writer));
		check_array(&setup, path, bytes, size);
	}
}

TEST(zarr_writer, chunks_that_lie_across_lanes_are_whole)
{
	const uint64_t size = 3 * MIB + 5;
	struct setup setup = make_setup(SMALL_QUEUE);
	const uint8_t *bytes = make_random(size);
	const char *path = make_scratch_path();
	struct pinstage_zarr_writer *writer =
		create_writer(path, ARRAY(.dtype = "U8", .rank = 1, .shape = &size, .level = -5));

	OK(try_box(&setup, writer,
		   SOURCE(.dtype = "U8", .rank = 1, .shape = &size,
			  .buffer = make_buffer_holding(bytes, size)),
		   NULL));
	OK(pinstage_zarr_commit(writer));
	CHECK(exists(path, "c/1") && !exists(path, "c/2"));
	check_array(&setup, path, bytes, size);
}

TEST(zarr_writer, an_edge_chunk_of_a_strided_source_is_padded_with_the_fill_value)
{
	struct setup setup = make_setup(ONE_LANE);
	const char *path = make_scratch_path();
	struct pinstage_zarr_writer *writer =
		create_writer(path, ARRAY(.dtype = "U8", .rank = 2, .shape = NUMBERS(2, 5),
					  .chunk_shape = NUMBERS(3, 3), .fill_value = "-"));
	const struct blob *stored;
	char chunk[16] = "";

	OK(try_box(&setup, writer,
		   SOURCE(.dtype = "U8", .rank = 2, .shape = NUMBERS(2, 2), .offset = 1,
			  .strides = NUMBERS(1, 3), .buffer = make_buffer_holding("?ac?bd", 6)),
		   NUMBERS(0, 3)));
	OK(pinstage_zarr_commit(writer));
	stored = read_blob(formatted("%s/c/0/1", path));
	CHECK_EQ(ZSTD_decompress(chunk, sizeof(chunk), stored->bytes, stored->size), 9);
	CHECK_TEXT(chunk, "ab-cd----");
	check_array(&setup, path, "---ab---cd", 10);
}

TEST(zarr_writer, fill_values_names_and_attributes_come_back)
{
	static const struct {
		const char *dtype, *fill;
		uint64_t size;
	} cases[] = {
		{ "U64", "\xff\xff\xff\xff\xff\xff\xff\xff", 8 },
		{ "I16", "\0\x80", 2 },
		{ "F32", "\x23\1\xc0\xff", 4 },
		{ "F16", "\0\x80", 2 },
		{ "BF16", "\xc0\x7f", 2 },
		{ "C64", "\xcd\xcc\xcc\x3d\0\0\x80\xff", 8 },
		{ "BOOL", "\1", 1 },
	};
	struct setup setup = make_setup(ONE_LANE);
	struct pinstage_tensors *tensors;
	const char *path;

	on_the_host_only();
	for (size_t i = 0; i < COUNT(cases); i++) {
		path = make_scratch_path();
		note_case("%s", cases[i].dtype);
		OK(pinstage_zarr_commit(create_writer(
			path, ARRAY(.dtype = cases[i].dtype, .fill_value = cases[i].fill))));
		check_array(&setup, path, cases[i].fill, cases[i].size);
	}
	path = make_scratch_path();
	OK(pinstage_zarr_commit(
		create_writer(path, ARRAY(FOUR_BYTES, .dimension_names = STRINGS("a \"b\"")))));
	OK(pinstage_zarr_commit(
		create_writer(path, ARRAY(FOUR_BYTES, .attributes = "{\"unit\": \"K\"}"))));
	tensors = open_tensors(path);
	check_metadata_string(tensors, 0, "unit", "K");
	CHECK_TEXT(metadata_info(tensors, 1).value, "[\"a \\\"b\\\"\"]");
}

TEST(zarr_writer, a_new_array_is_none_until_its_commit_and_goes_without_one)
{
	struct setup setup = make_setup(ONE_LANE);
	const char *path = make_scratch_path();
	struct pinstage_zarr_writer *writer = create_writer(path, ARRAY(FOUR_BYTES)), *second;

	on_the_host_only();
	OK(try_text(&setup, writer, 0, "abcd"));
	CHECK_REFUSED(path, ENODATA, "not been committed");
	FAILS(pinstage_zarr_create(path, &ARRAY(FOUR_BYTES), &second), EBUSY);
	CHECK(exists(path, "c/1"));
	drop(writer);
	CHECK(!exists(path, ""));
}

TEST(zarr_writer, the_chunks_of_a_dead_writer_are_not_part_of_the_next_array)
{
	const char *path = make_scratch_path();
	struct pinstage_zarr_writer *writer;
	struct setup setup;
	int status;

	on_the_host_only();
	if (!fork())
		_exit(pinstage_zarr_create(path, &ARRAY(FOUR_BYTES), &writer));
	CHECK(wait(&status) > 0 && !status);
	write_key(path, "c/1", "stale");
	setup = make_setup(ONE_LANE);
	writer = create_writer(path, ARRAY(FOUR_BYTES));
	OK(try_text(&setup, writer, 0, "ab"));
	OK(pinstage_zarr_commit(writer));
	check_array(&setup, path, "ab\0\0", 4);
	CHECK_EQ(count_beside(formatted("%s/zarr.json", path)), 1);
	FAILS(try_text(&setup, writer, 2, "cd"), EBADF);
}

static int fail_renames(enum file_step step)
{
	return step == STEP_RENAME ? ENOSPC : 0;
}

TEST(zarr_writer, chunks_of_an_array_are_replaced_or_removed_one_by_one)
{
	struct setup setup = make_setup(ONE_LANE);
	const char *path = make_scratch_path();
	struct pinstage_zarr_writer *writer =
		create_writer(path, ARRAY(FOUR_BYTES, .fill_value = "-"));

	on_the_host_only();
	OK(try_text(&setup, writer, 0, "abcd"));
	OK(pinstage_zarr_commit(writer));
	writer = create_writer(path, ARRAY(.dtype = "U8", .rank = 1, .shape = NUMBERS(4)));
	OK(try_text(&setup, writer, 2, "CD"));
	check_array(&setup, path, "abCD", 4);
	OK(try_text(&setup, writer, 0, "--"));
	CHECK(!exists(path, "c/0"));
	intercept_steps(fail_renames);
	FAILS(try_text(&setup, writer, 2, "xy"), ENOSPC);
	MENTIONS("c/1");
	FAILS(pinstage_zarr_commit(writer), ENOSPC);
	drop(writer);
	check_array(&setup, path, "--CD", 4);
	CHECK_EQ(count_beside(formatted("%s/c/1", path)), 0);
}

TEST(zarr_writer, whatever_else_is_at_the_path_is_left_alone)
{
	const struct pinstage_zarr_array others[] = {
		ARRAY(.dtype = "I8", .rank = 1, .shape = NUMBERS(4)),
		ARRAY(.dtype = "U8", .rank = 1, .shape = NUMBERS(6)),
		ARRAY(.dtype = "U8", .rank = 1, .shape = NUMBERS(4), .chunk_shape = NUMBERS(4)),
		ARRAY(FOUR_BYTES, .compression = PINSTAGE_ZARR_GZIP),
		ARRAY(FOUR_BYTES, .fill_value = "x"),
	};
	const char *folder = write_key(make_scratch_path(), "c/main.c", "mine");
	const char *old = write_key(make_scratch_path(), ".zarray", ZARR2("`|u1`", "0", ""));
	const char *path = make_scratch_path(), *file = make_target();
	struct pinstage_zarr_writer *writer;

	on_the_host_only();
	OK(pinstage_zarr_commit(create_writer(path, ARRAY(FOUR_BYTES))));
	for (size_t i = 0; i < COUNT(others); i++)
		FAILS(pinstage_zarr_create(path, &others[i], &writer), EEXIST);
	FAILS(pinstage_zarr_create(folder, &ARRAY(FOUR_BYTES), &writer), EEXIST);
	FAILS(pinstage_zarr_create(old, &ARRAY(FOUR_BYTES), &writer), EEXIST);
	FAILS(pinstage_zarr_create(file, &ARRAY(FOUR_BYTES), &writer), EEXIST);
	CHECK_FILE(formatted("%s/c/main.c", folder), "mine", 4);
	CHECK_UNTOUCHED(file);
}

TEST(zarr_writer, a_bad_description_is_refused_before_anything_is_made)
{
	const struct {
		struct pinstage_zarr_array array;
		int errnum;
	} cases[] = {
		{ ARRAY(.dtype = "Q4_0"), ENOTSUP },
		{ ARRAY(.dtype = "U7"), ENOENT },
		{ ARRAY(.dtype = "U8", .rank = 1), EINVAL },
		{ ARRAY(.dtype = "U8", .rank = 2, .shape = NUMBERS(GIB * GIB, GIB)), EOVERFLOW },
		{ ARRAY(.dtype = "U8", .rank = 1, .shape = NUMBERS(4), .chunk_shape = NUMBERS(0)),
		  EINVAL },
		{ ARRAY(FOUR_BYTES, .compression = 99), EINVAL },
		{ ARRAY(FOUR_BYTES, .level = 23), EINVAL },
		{ ARRAY(FOUR_BYTES, .dimension_names = STRINGS("\xff")), EINVAL },
		{ ARRAY(FOUR_BYTES, .attributes = "[]"), EINVAL },
		{ ARRAY(FOUR_BYTES, .attributes = "{}, \"shape\": [9]"), EINVAL },
	};
	const char *path = make_scratch_path();
	struct pinstage_zarr_writer *writer;

	on_the_host_only();
	for (size_t i = 0; i < COUNT(cases); i++) {
		note_case("%zu", i);
		FAILS(pinstage_zarr_create(path, &cases[i].array, &writer), cases[i].errnum);
		MENTIONS(path);
		CHECK(!exists(path, ""));
	}
}

TEST(zarr_writer, a_box_that_is_refused_spoils_the_commit)
{
	struct setup setup = make_setup(ONE_LANE);
	const char *path = make_scratch_path();
	struct pinstage_zarr_writer *writer = create_writer(path, ARRAY(FOUR_BYTES));
	struct pinstage_tensor_source source = SOURCE(.dtype = "U8", .rank = 1, .shape = NUMBERS(4),
						      .buffer = make_guarded_buffer(3));

	on_the_host_only();
	FAILS(try_text(&setup, writer, 1, "bc"), EINVAL);
	FAILS(try_text(&setup, writer, 0, "abc"), EINVAL);
	FAILS(try_text(&setup, writer, 2, "cde"), ERANGE);
	FAILS(try_box(&setup, writer, source, NULL), ERANGE);
	source.dtype = "I8";
	FAILS(try_box(&setup, writer, source, NULL), EINVAL);
	CHECK(!exists(path, "c"));
	FAILS(pinstage_zarr_commit(writer), EINVAL);
	MENTIONS("divides a chunk");
	CHECK(!exists(path, "zarr.json"));
}
