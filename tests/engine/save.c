/* SPDX-License-Identifier: MIT */
/* Whole files made of device and host memory. */
#include "support/engine/box_case.h"
#include "support/fault/inject.h"
#include "support/files/pipe.h"
#include "support/files/save_target.h"

#include <string.h>

static void save_store(enum store_kind kind, const void *path)
{
	struct box_case box_case = make_box_case(kind, STORE_JUST_THE_BOX, false);
	const struct pinstage_grid *grid = &box_case.source.grid;
	uint64_t row = grid->width * grid->element_bytes, rows = grid->height * grid->depth;
	uint8_t *packed = own_memory(rows * row);

	for (uint64_t i = 0; i < rows; i++)
		memcpy(packed + i * row,
		       box_case.source.bytes + grid->address +
			       i / grid->height * grid->plane_pitch +
			       i % grid->height * grid->row_pitch,
		       row);
	intercept_steps(NULL);
	OK(pinstage_buffer_save(box_case.source.buffer, path));
	CHECK_FILE(path, packed, rows * row);
	CHECK(strchr(steps_seen(), STEP_SYNC) && strchr(steps_seen(), STEP_SYNC_DIRECTORY));
	CHECK_EQ(count_beside(path), 0);
}

TEST(save, one_call_saves_the_elements_of_any_buffer_or_image_packed)
{
	const char *path = make_target(), *nowhere = path_beside(path, "missing/file");
	struct pinstage_buffer *word = make_buffer_holding("word", 4);
	struct pipe *pipe = make_pipe_to_save();

	FAILS(pinstage_buffer_save(NULL, path), EINVAL);
	FAILS(pinstage_buffer_save(word, NULL), EINVAL);
	FAILS(pinstage_buffer_save(word, nowhere), ENOENT);
	MENTIONS(nowhere);
	FAILS(pinstage_buffer_save(create_buffer(SHAPE(.width = 4),
						 MEMORY(.flags = PINSTAGE_MEMORY_HOST_NO_ACCESS)),
				   path),
	      EACCES);
	CHECK_UNTOUCHED(path);

	OK(pinstage_buffer_save(word, pipe->path));
	CHECK_BYTES(pipe_read(pipe, 4), "word", 4);
	OK(pinstage_buffer_save(alloc_buffer(the_device(), 0), path));
	CHECK_FILE(path, NULL, 0);
	for (int round = 0; round < 2; round++)
		for_each_store_kind(save_store, path);
}

/* A header, two tensors that share blocks with their neighbours, a hole and a trailer. */
static void save_in_parts(const struct setup *setup)
{
	static const uint64_t starts[] = { 0, 82, MIB + 83, 4 * MIB + 1 };
	static const uint64_t lengths[] = { 82, MIB + 1, 2 * MIB + 4099, 7 };
	const uint64_t size = starts[3] + lengths[3];
	struct pinstage_device *host = open_device("host");
	struct setup on_host = make_setup_on(host, ONE_LANE);
	const char *path = make_target();
	struct pinstage_file *file = create_file(path);
	uint8_t *expected = own_memory(size);
	struct pinstage_transfer *transfers[COUNT(starts)];

	if (setup->options.route == PINSTAGE_ROUTE_MAPPED)
		return;
	for (size_t i = COUNT(starts); i--;) {
		struct pinstage_buffer *buffer =
			alloc_buffer(i == 0 || i == 3 ? host : the_device(), lengths[i]);
		struct pinstage_extent extent = range(file, starts[i], buffer, 0, lengths[i]);

		memcpy(expected + starts[i], make_random(lengths[i]), lengths[i]);
		OK(pinstage_buffer_write(buffer, 0, expected + starts[i], lengths[i], NULL));
		transfers[i] = start_save(i ? setup : &on_host, &extent, 1);
	}
	OK(pinstage_file_commit(file, WAIT_LIMIT));
	CHECK_FILE(path, expected, size);
	for (size_t i = 0; i < COUNT(transfers); i++)
		finish(transfers[i]);
}

TEST(save, one_file_takes_transfers_from_host_and_device_memory_and_is_committed_once)
{
	for_each_engine_and_route(SMALL_QUEUE, save_in_parts);
}

/* The halves change places, so a save in place would destroy what is still to be loaded. */
static void replace_the_source(const struct setup *setup)
{
	const uint64_t half = MIB + 77;
	const char *path = make_target();
	struct job job = make_replacement(path, 2 * half);
	struct pinstage_buffer *buffer = make_guarded_buffer(half);
	struct pinstage_file *source, *target;
	struct setup saving = { setup->queue, SIZED(pinstage_transfer_options, .flags = 0), 0 };
	uint8_t *expected = own_memory(2 * half);
	struct pinstage_extent extent;

	replace(&saving, path, &job);
	source = open_file(path, setup->file_flags);
	target = create_file(path);
	for (uint64_t at = 0; at <= half; at += half) {
		extent = range(source, at, buffer, 0, half);
		finish(start_load(setup, &extent, 1));
		extent = range(target, half - at, buffer, 0, half);
		finish(start_save(&saving, &extent, 1));
		memcpy(expected + half - at, job.bytes + at, half);
		CHECK_FILE(path, job.bytes, 2 * half);
	}
	OK(pinstage_file_commit(target, WAIT_LIMIT));
	CHECK_FILE(path, expected, 2 * half);

	extent = range(source, 0, buffer, 0, half);
	finish(start_load(setup, &extent, 1));
	CHECK_BUFFER(buffer, 0, job.bytes, half);
}

TEST(save, the_target_may_be_the_source_which_stays_whole_for_its_readers)
{
	for_each_engine_and_route(ONE_LANE, replace_the_source);
}

TEST(save, a_name_that_ends_in_npy_takes_only_a_buffer_that_is_such_a_file)
{
	static const char npy[] = "\x93NUMPY\1\0\x36\0"
				  "{'descr':'|u1','fortran_order':False,'shape':(4,),}  \n"
				  "data";
	const uint64_t size = sizeof(npy) - 1, cuts[] = { 6, 63 };
	const char *path = path_beside(make_scratch_path(), "array.npy");
	struct pinstage_buffer *padded =
		create_buffer(SHAPE(.width = 4, .height = size / 4, .row_pitch = 64), NO_OPTIONS);

	write_old_file(path);
	FAILS(pinstage_buffer_save(make_buffer_holding(make_random(5000), 5000), path), EINVAL);
	MENTIONS(path);
	FAILS(pinstage_buffer_save(alloc_buffer(the_device(), 0), path), EINVAL);
	for (size_t i = 0; i < COUNT(cuts); i++)
		FAILS(pinstage_buffer_save(make_buffer_holding(npy, cuts[i]), path), EINVAL);
	CHECK_UNTOUCHED(path);

	OK(pinstage_buffer_save(make_buffer_holding(npy, size), path));
	CHECK_FILE(path, npy, size);
	write_old_file(path);
	OK(pinstage_buffer_write_box(padded, NULL, npy, NULL, NULL));
	OK(pinstage_buffer_save(padded, path));
	CHECK_FILE(path, npy, size);
}
