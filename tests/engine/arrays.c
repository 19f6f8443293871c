/* SPDX-License-Identifier: MIT */
/* Boxes of arrays in files, to and from every kind of buffer, against a reference loop. */
#include "support/engine/box_case.h"
#include "support/engine/setup.h"
#include "support/fault/inject.h"
#include "support/files/pipe.h"
#include "support/memory/mappings.h"

#include <inttypes.h>
#include <stdatomic.h>

static enum store_kind next_file_kind(void)
{
	static unsigned turn;

	return ++turn % 5 ? STORE_ARRAY : STORE_JUST_THE_BOX;
}

static struct sample *sample_holding(const struct store *store)
{
	struct sample *sample = make_sparse_sample(0);

	sample_write(sample, 0, store->bytes, store->size);
	return sample;
}

/* Starts the case's load or save, and works out its result meanwhile. */
static struct pinstage_transfer *start(const struct setup *setup, const struct box_case *box_case,
				       struct pinstage_file *file)
{
	bool saving = box_case->source.buffer;
	const struct store *in_file = saving ? &box_case->target : &box_case->source;
	struct pinstage_box box = box_of_case(box_case);
	struct pinstage_shape shape = in_file->shape;
	struct pinstage_extent extent =
		SIZED(pinstage_extent, .file = file, .file_offset = in_file->grid.address,
		      .buffer = saving ? box_case->source.buffer : box_case->target.buffer,
		      .conversion = box_case->conversion,
		      .file_shape = in_file->kind == STORE_ARRAY ? &shape : NULL,
		      .box = box_case->entire && in_file->kind == STORE_ARRAY ? NULL : &box);
	struct pinstage_transfer *transfer = (saving ? start_save : start_load)(setup, &extent, 1);

	reference_copy_box(box_case);
	return transfer;
}

static void load_from_a_file(enum store_kind kind, const void *context)
{
	const struct setup *setup = context;
	struct box_case box_case = make_box_case(next_file_kind(), kind, true);
	struct pinstage_file *file =
		open_file(sample_holding(&box_case.source)->path, setup->file_flags);

	CHECK_EQ(finish(start(setup, &box_case, file)).total_bytes, box_case_bytes(&box_case));
	CHECK_STORE(box_case.target);
}

static void load_from_a_pipe(enum store_kind kind, const void *setup)
{
	struct box_case box_case = make_box_case(next_file_kind(), kind, true);
	uint64_t end = box_row_offset(&box_case, &box_case.source, box_case.height - 1,
				      box_case.depth - 1) +
		       box_case.width * box_case.element_bytes;
	struct pipe *pipe = make_pipe_to_load();

	pipe_write_in_chunks(pipe, box_case.source.bytes, end, 1 + end / 7);
	CHECK_EQ(finish(start(setup, &box_case, pipe->file)).total_bytes,
		 box_case_bytes(&box_case));
	CHECK_STORE(box_case.target);
}

static void save_to_a_file(enum store_kind kind, const void *setup)
{
	struct box_case box_case = make_box_case(kind, next_file_kind(), true);
	struct sample *sample = sample_holding(&box_case.target);
	struct pinstage_file *file = open_file(sample->path, PINSTAGE_FILE_WRITE);

	CHECK_EQ(finish(start(setup, &box_case, file)).total_bytes, box_case_bytes(&box_case));
	CHECK_EQ(sample_size_now(sample), box_case.target.size);
	CHECK_SAMPLE(sample, 0, box_case.target.bytes, box_case.target.size);
	CHECK_STORE(box_case.source);
}

static void save_to_a_pipe(enum store_kind kind, const void *setup)
{
	struct box_case box_case = make_box_case(kind, STORE_JUST_THE_BOX, true);
	struct pipe *pipe = make_pipe_to_save();
	struct pinstage_transfer *transfer = start(setup, &box_case, pipe->file);

	CHECK_BYTES(pipe_read(pipe, box_case.target.size), box_case.target.bytes,
		    box_case.target.size);
	finish(transfer);
}

/*
 * Gives the store pitches that have nothing to do with its shape, but keep to whole elements and
 * stay inside. The box shrinks where they leave no room for it.
 */
static void disregard_the_shape(struct box_case *box_case, struct store *store)
{
	uint64_t each = box_case->element_bytes, *random = &box_case->random;
	uint64_t room = pinstage_buffer_size(store->buffer) / each;
	uint64_t row = box_case->width + below(random, 2) * below(random, 50);
	uint64_t plane = box_case->height * row + below(random, 2) * below(random, 50);
	uint64_t span;

	while ((span = (box_case->depth - 1) * plane + (box_case->height - 1) * row +
		       box_case->width) > room) {
		if (box_case->depth > 1)
			box_case->depth--;
		else
			box_case->height--;
	}
	store->grid = (struct pinstage_grid){ store->grid.address, each,	row, 2, 2,
					      row * each,	   plane * each };
	store->shape.height = store->grid.height;
	store->x = below(random, room - span + 1);
	store->y = store->z = 0;
	note_more("\n  %" PRIu64 " planes of %" PRIu64 " rows from element %" PRIu64
		  ", strides %" PRIu64 " and %" PRIu64 " elements",
		  box_case->depth, box_case->height, store->x, row, plane);
}

static struct pinstage_extent extent_of_bytes(const struct box_case *box_case,
					      const struct store *store, struct pinstage_file *file)
{
	return SIZED(pinstage_extent, .file = file, .buffer = store->buffer,
		     .buffer_offset = store->x * box_case->element_bytes,
		     .length = box_case->width * box_case->element_bytes, .rows = box_case->height,
		     .planes = box_case->depth, .buffer_row_stride = store->grid.row_pitch,
		     .buffer_plane_stride = store->grid.plane_pitch,
		     .conversion = box_case->conversion);
}

/* A swap undoes itself, so the save must give back what was loaded. */
static void move_strided_bytes(enum store_kind kind, const void *context)
{
	const struct setup *setup = context;
	struct box_case box_case = make_box_case(STORE_JUST_THE_BOX, kind, true);
	struct sample *copy = make_sparse_sample(0);
	struct pinstage_extent extent;

	disregard_the_shape(&box_case, &box_case.target);
	extent = extent_of_bytes(
		&box_case, &box_case.target,
		open_file(sample_holding(&box_case.source)->path, setup->file_flags));
	finish(start_load(setup, &extent, 1));
	reference_copy_box(&box_case);
	CHECK_STORE(box_case.target);

	extent.file = open_file(copy->path, PINSTAGE_FILE_WRITE);
	finish(start_save(setup, &extent, 1));
	CHECK_SAMPLE(copy, 0, box_case.source.bytes, box_case_bytes(&box_case));
}

static void load_from_files(const struct setup *setup)
{
	for_each_store_kind(load_from_a_file, setup);
}

static void save_to_files(const struct setup *setup)
{
	for (int round = 0; round < 3; round++)
		for_each_store_kind(save_to_a_file, setup);
}

static void use_pipes(const struct setup *setup)
{
	for_each_store_kind(load_from_a_pipe, setup);
	for_each_store_kind(save_to_a_pipe, setup);
}

static void move_bytes(const struct setup *setup)
{
	for (int round = 0; round < 2; round++)
		for_each_store_kind(move_strided_bytes, setup);
}

TEST(arrays, random_boxes_load_into_every_kind_of_buffer_as_a_reference_loop_would)
{
	for_each_engine_and_route(SMALL_QUEUE, load_from_files);
	for_each_engine_and_route(SMALLEST_QUEUE, load_from_files);
	for_each_engine(DEFAULT_QUEUE, load_from_files);
}

TEST(arrays, random_boxes_save_from_every_kind_of_buffer_as_a_reference_loop_would)
{
	for_each_engine(SMALL_QUEUE, save_to_files);
	for_each_engine(SMALLEST_QUEUE, save_to_files);
}

TEST(arrays, random_boxes_go_through_pipes_as_through_files)
{
	for_each_engine(ONE_LANE, use_pipes);
	for_each_engine(SMALLEST_QUEUE, use_pipes);
}

TEST(arrays, extents_of_bytes_may_run_across_the_rows_of_any_buffer_or_image)
{
	for_each_engine(ONE_LANE, move_bytes);
	for_each_engine(SMALLEST_QUEUE, move_bytes);
}

static _Atomic uint64_t bytes_read;

static void count_bytes(struct io_request *request)
{
	bytes_read += request->length;
}

static void read_parts_of_a_volume(const struct setup *setup)
{
	const struct pinstage_shape volume =
		SHAPE(.element_bytes = 4, .width = 2048, .height = 64, .depth = 32);
	const struct pinstage_box boxes[] = {
		BOX(.width = 2048, .height = 64, .depth = 3, .source_z = 7),
		BOX(.width = 2048, .height = 5, .depth = 32, .source_y = 9),
		BOX(.width = 2000, .height = 20, .depth = 9, .source_x = 11),
		BOX(.width = 1640, .height = 20, .depth = 9, .source_x = 400),
		BOX(.width = 1025, .height = 20, .depth = 9, .source_x = 400),
		BOX(.width = 1024, .height = 20, .depth = 9, .source_x = 400),
		BOX(.width = 16, .height = 64, .depth = 8, .source_x = 999),
	};
	struct pinstage_extent extent =
		SIZED(pinstage_extent, .file = open_file(make_sparse_sample(17 * MIB)->path, 0),
		      .file_offset = 77, .file_shape = &volume,
		      .buffer = alloc_buffer(the_device(), 2 * MIB));

	for (size_t i = 0; i < COUNT(boxes); i++) {
		uint64_t wanted = 4 * boxes[i].width * boxes[i].height * boxes[i].depth;
		uint64_t gap = 4 * (volume.width - boxes[i].width);
		uint64_t gaps = gap < 4 * KIB ? (boxes[i].height - 1) * boxes[i].depth : 0;

		note_case("box %zu", i);
		bytes_read = 0;
		intercept_io(count_bytes);
		extent.box = &boxes[i];
		finish(start_load(setup, &extent, 1));
		CHECK_LE(wanted, bytes_read);
		CHECK_LE(bytes_read, wanted + gaps * gap);
		if (gaps)
			CHECK_LE(io_requests_seen(), 2 * boxes[i].depth + 8);
	}
}

TEST(arrays, a_box_is_read_through_gaps_that_hold_no_page_and_around_the_others)
{
	for_each_engine(ONE_LANE, read_parts_of_a_volume);
}

static void read_parts_of_a_cold_volume(const struct setup *setup)
{
	const struct pinstage_shape volume = SHAPE(.width = 16 * KIB, .height = 256, .depth = 8);
	const struct pinstage_box boxes[] = {
		BOX(.width = 16 * KIB, .height = 24, .depth = 8, .source_y = 9),
		BOX(.width = 14 * KIB, .height = 24, .depth = 8, .source_x = 99, .source_y = 70),
		BOX(.width = 5 * KIB, .height = 256, .depth = 2, .source_x = 999, .source_z = 3),
	};
	struct sample *sample = make_sample(33 * MIB);
	struct pinstage_extent extent =
		SIZED(pinstage_extent, .file = open_file(sample->path, 0), .file_offset = 77,
		      .file_shape = &volume, .buffer = alloc_buffer(the_device(), 4 * MIB));

	for (size_t i = 0; i < COUNT(boxes); i++) {
		/* A row that starts anywhere touches at most this much. */
		uint64_t row = round_up_to(boxes[i].width, PAGE) + PAGE;

		note_case("box %zu", i);
		sample_evict(sample);
		if (sample_cached_bytes(sample))
			skip("needs a filesystem whose cache can be emptied");
		extent.box = &boxes[i];
		finish(start_load(setup, &extent, 1));
		CHECK_LE(sample_cached_bytes(sample), row * boxes[i].height * boxes[i].depth);
	}
}

TEST(arrays, a_box_of_a_cold_file_sets_off_no_reading_ahead)
{
	for_each_engine(ONE_LANE, read_parts_of_a_cold_volume);
}
