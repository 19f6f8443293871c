/* SPDX-License-Identifier: MIT */
/* Boxes that are refused, before any byte moves. */
#include "support/device/shaped.h"
#include "support/engine/setup.h"
#include "support/fault/inject.h"

/* No two numbers are the same, so that a message that gives one can only mean that one. */
#define ARRAY SHAPE(.element_bytes = 4, .width = 31, .height = 23, .depth = 13)
#define ARRAY_BYTES (UINT64_C(4) * 31 * 23 * 13)
#define VOLUME SHAPE(.element_bytes = 4, .width = 29, .height = 19, .depth = 11)
#define VOLUME_IMAGE shape_of_image(PINSTAGE_IMAGE_3D, RGBA8, 29, 19, 11)
#define HEADER 7
#define HUGE (UINT64_C(1) << 63)

/* As from the array to the volume. */
static const struct {
	uint64_t limit;
	struct pinstage_box box;
} outside[] = {
	{ 31, { .width = 2, .source_x = 30 } },
	{ 23, { .width = 1, .height = 2, .source_y = 22 } },
	{ 13, { .width = 1, .depth = 2, .source_z = 12 } },
	{ 29, { .width = 30 } },
	{ 19, { .width = 1, .height = 2, .target_y = 18 } },
	{ 11, { .width = 1, .depth = 2, .target_z = 10 } },
	{ 31, { .width = 2, .source_x = UINT64_MAX } },
	{ 19, { .width = 1, .height = 2, .target_y = UINT64_MAX } },
};

struct fixture {
	struct setup setup;
	struct sample *sample;
	struct pinstage_extent load, save;
	struct pinstage_buffer *array, *volume;
};

static struct pinstage_box reversed(struct pinstage_box box)
{
	return BOX(.width = box.width, .height = box.height, .depth = box.depth,
		   .source_x = box.target_x, .source_y = box.target_y, .source_z = box.target_z,
		   .target_x = box.source_x, .target_y = box.source_y, .target_z = box.source_z);
}

static void check_refusal(int err, int errnum, uint64_t limit)
{
	FAILS(err, errnum);
	MENTIONS_NUMBER(limit);
}

static void refuse_on_every_path(struct fixture fixture, struct pinstage_shape shape,
				 struct pinstage_box box, int errnum, uint64_t limit)
{
	struct pinstage_box back = reversed(box);
	uint8_t *data = fixture.sample->bytes;

	box.struct_size = sizeof(box);
	fixture.load.file_shape = fixture.save.file_shape = &shape;
	fixture.load.box = &box;
	fixture.save.box = &back;
	check_refusal(try_load(&fixture.setup, &fixture.load, 1), errnum, limit);
	check_refusal(try_save(&fixture.setup, &fixture.save, 1), errnum, limit);
	check_refusal(pinstage_buffer_write_box(fixture.volume, &box, data, &shape, NULL), errnum,
		      limit);
	check_refusal(pinstage_buffer_read_box(fixture.volume, &back, data, &shape, NULL), errnum,
		      limit);
	if (errnum == EOVERFLOW)
		return;
	fixture.array = make_view(fixture.array, 0, shape, NO_OPTIONS);
	check_refusal(pinstage_buffer_copy(fixture.volume, fixture.array, &box, NULL), errnum,
		      limit);
	check_refusal(pinstage_buffer_copy(fixture.array, fixture.volume, &back, NULL), errnum,
		      limit);
}

static void refuse_extents(struct fixture fixture)
{
	struct pinstage_extent extent;

	fixture.load.file_shape = &ARRAY;
	fixture.load.box = &BOX(.width = 1);
	note_case("an array that leaves its file, though the box does not");
	extent = fixture.load;
	extent.file_offset++;
	check_refusal(try_load(&fixture.setup, &extent, 1), ERANGE, HEADER + ARRAY_BYTES);
	MENTIONS(fixture.sample->path);
	extent.file_offset = UINT64_MAX;
	FAILS(try_load(&fixture.setup, &extent, 1), EOVERFLOW);

	note_case("a swap of more than the box's rows hold");
	extent = fixture.load;
	extent.conversion = PINSTAGE_CONVERT_SWAP64;
	FAILS(try_load(&fixture.setup, &extent, 1), EINVAL);

	for (size_t at = offsetof(struct pinstage_extent, buffer_offset);
	     at <= offsetof(struct pinstage_extent, buffer_plane_stride); at += sizeof(uint64_t)) {
		note_case("a box, and also the field at %zu", at);
		extent = fixture.load;
		((uint8_t *)&extent)[at] = 4;
		FAILS(try_load(&fixture.setup, &extent, 1), EINVAL);
	}
}

static void refuse_boxes(struct pinstage_buffer *volume)
{
	struct fixture fixture = { .setup = make_setup(ONE_LANE),
				   .sample = make_sample(HEADER + ARRAY_BYTES),
				   .array = make_guarded_buffer(ARRAY_BYTES),
				   .volume = volume };

	fill_buffer(volume, 0, 0x11, pinstage_buffer_size(volume));
	fixture.load = range(open_file(fixture.sample->path, 0), HEADER, volume, 0, 0);
	fixture.save =
		range(open_file(fixture.sample->path, PINSTAGE_FILE_WRITE), HEADER, volume, 0, 0);
	intercept_io(NULL);
	for (size_t i = 0; i < COUNT(outside); i++) {
		note_case("box %zu", i);
		refuse_on_every_path(fixture, ARRAY, outside[i].box, ERANGE, outside[i].limit);
	}
	note_case("a line that is too short");
	refuse_on_every_path(fixture, SHAPE(.element_bytes = 4, .width = 59),
			     BOX(.width = 5, .height = 4, .depth = 3), ERANGE, 59);
	note_case("elements of another size");
	refuse_on_every_path(fixture, SHAPE(.element_bytes = 6, .width = 9, .height = 9),
			     BOX(.width = 1), EINVAL, 6);
	note_case("a shape that overflows");
	refuse_on_every_path(fixture, SHAPE(.element_bytes = 4, .width = 1, .height = HUGE),
			     BOX(.width = 1), EOVERFLOW, HUGE);
	refuse_extents(fixture);

	drop(fixture.setup.queue);
	CHECK_EQ(io_requests_seen(), 0);
	CHECK_FILLED(volume, 0, 0x11, pinstage_buffer_size(volume));
	CHECK_FILLED(fixture.array, 0, GUARD, ARRAY_BYTES);
	CHECK_SAMPLE(fixture.sample, 0, fixture.sample->bytes, fixture.sample->size);
}

TEST(arrays, a_box_outside_either_side_is_refused_on_every_path_with_the_limit)
{
	refuse_boxes(create_buffer(VOLUME, NO_OPTIONS));
	note_setup("again", "with an image");
	if (has_image_type(PINSTAGE_IMAGE_3D))
		refuse_boxes(create_pixels(VOLUME_IMAGE, NO_OPTIONS));
}

TEST(arrays, bytes_that_divide_a_pixel_are_refused)
{
	static const struct pinstage_extent extents[] = {
		{ .buffer_offset = 2, .length = 4 },
		{ .length = 6 },
		{ .length = 4, .rows = 2, .buffer_row_stride = 6 },
		{ .length = 4,
		  .rows = 2,
		  .planes = 2,
		  .buffer_row_stride = 8,
		  .buffer_plane_stride = 18 },
	};
	struct pinstage_buffer *pixels;
	struct setup setup;
	struct job load, save;

	require_images();
	pixels = create_pixels(VOLUME_IMAGE, NO_OPTIONS);
	fill_buffer(pixels, 0, GUARD, pinstage_buffer_size(pixels));
	setup = make_setup(ONE_LANE);
	load = make_load(&setup, 100);
	save = make_save(1);
	for (size_t i = 0; i < COUNT(extents); i++) {
		struct pinstage_extent extent = extents[i];

		note_case("extent %zu", i);
		extent.struct_size = sizeof(extent);
		extent.buffer = pixels;
		extent.file = load.extent.file;
		check_refusal(try_load(&setup, &extent, 1), EINVAL, 4);
		extent.file = save.extent.file;
		check_refusal(try_save(&setup, &extent, 1), EINVAL, 4);
	}
	note_case("ranges");
	check_refusal(pinstage_buffer_write(pixels, 2, load.bytes, 8, NULL), EINVAL, 4);
	check_refusal(pinstage_buffer_read(pixels, 8, own_memory(6), 6, NULL), EINVAL, 4);
	CHECK_FILLED(pixels, 0, GUARD, pinstage_buffer_size(pixels));
	CHECK_EQ(sample_size_now(save.sample), 0);
}

TEST(arrays, rows_of_bytes_need_their_strides_in_a_padded_buffer)
{
	struct setup setup = make_setup(ONE_LANE);
	struct pinstage_extent extent = make_load(&setup, 48).extent;

	extent.buffer =
		make_view(extent.buffer, 0,
			  SHAPE(.width = 5, .height = 3, .depth = 2, .row_pitch = 8), NO_OPTIONS);
	extent.length = 5;
	extent.rows = 3;
	check_refusal(try_load(&setup, &extent, 1), EINVAL, 8);
	extent.buffer_row_stride = 8;
	extent.planes = 2;
	check_refusal(try_load(&setup, &extent, 1), EINVAL, 24);
	extent.buffer_plane_stride = 24;
	finish(start_load(&setup, &extent, 1));
}
