/* SPDX-License-Identifier: MIT */
/* Images of every type and format. */
#include "support/device/opencl.h"
#include "support/device/shaped.h"
#include "support/engine/setup.h"
#include "support/memory/mappings.h"

#include <pinstage/cuda.h>
#include <string.h>

#define WIDTH 5
#define HEIGHT 3
#define DEPTH 2

static void check_list(uint32_t type)
{
	struct formats all = formats_of(type, 0);
	struct pinstage_format room[2] = { 0 };
	uint64_t count = 2;

	FAILS(pinstage_image_list_formats(the_device(), type, 0, room, &count),
	      has_image_type(type) ? ERANGE : 0);
	CHECK_EQ(formats_hold(all, RGBA8), has_image_type(type));
	if (!has_image_type(type)) {
		CHECK_EQ(count, 0);
		return;
	}
	MENTIONS_NUMBER(all.count);
	CHECK(count == 2 && !room[0].order);
	CHECK(formats_hold(formats_of(type, PINSTAGE_MEMORY_DEVICE_READ_ONLY), RGBA8));
	/* 1, 2 or 4 channels of six kinds of integer, of half or of float. */
	if (on_backend(PINSTAGE_BACKEND_CUDA))
		CHECK_EQ(all.count, 3 * 8);
}

TEST(image, formats_are_listed_if_they_all_fit_and_none_for_a_missing_type)
{
	for (uint32_t type = FIRST_IMAGE_TYPE; type <= LAST_IMAGE_TYPE; type++) {
		note_case("type %u", type);
		check_list(type);
	}
	FAILS(pinstage_image_list_formats(the_device(), LAST_IMAGE_TYPE + 1, 0, NULL,
					  &(uint64_t){ 0 }),
	      EINVAL);
	FAILS(pinstage_image_list_formats(the_device(), PINSTAGE_IMAGE_2D,
					  PINSTAGE_MEMORY_DEVICE_READ_ONLY |
						  PINSTAGE_MEMORY_DEVICE_WRITE_ONLY,
					  NULL, &(uint64_t){ 0 }),
	      EINVAL);
}

static void round_trip_pixels(uint32_t type, struct pinstage_format format, uint64_t flags)
{
	struct pinstage_image_shape shape = shape_of_image(type, format, WIDTH, HEIGHT, DEPTH);
	uint64_t size = pixel_bytes(format) * shape.width * shape.height * shape.depth;
	size_t scope = scope_open();
	struct pinstage_image *image = create_image(shape, MEMORY(.flags = flags));
	const uint8_t *bytes = make_random(size);

	check_image_shape(image, shape);
	OK(pinstage_buffer_write(pinstage_image_pixels(image), 0, bytes, size, NULL));
	CHECK_BUFFER(pinstage_image_pixels(image), 0, bytes, size);
	scope_close(scope);
}

TEST(image, every_listed_format_of_every_type_gives_back_what_was_written)
{
	static const uint64_t accesses[] = { 0, PINSTAGE_MEMORY_DEVICE_READ_ONLY };

	require_images();
	for (uint32_t type = FIRST_IMAGE_TYPE; type <= LAST_IMAGE_TYPE; type++) {
		for (size_t a = 0; a < COUNT(accesses); a++) {
			struct formats formats = formats_of(type, accesses[a]);

			for (uint64_t i = 0; i < formats.count; i++) {
				note_case("type %u, format %#x %#x, access %zu", type,
					  formats.list[i].order, formats.list[i].type, a);
				round_trip_pixels(type, formats.list[i], accesses[a]);
			}
		}
	}
}

/* Whole pixels to a row and no gap between planes are what OpenCL needs of data that it uses. */
static void start_from_data(uint32_t type, uint64_t flags)
{
	struct pinstage_image_shape shape = shape_of_image(type, RGBA8, WIDTH, HEIGHT, DEPTH);
	bool uses = flags & PINSTAGE_MEMORY_USE_HOST;
	uint64_t row = 4 * WIDTH, row_pitch = row + (uses ? 12 : 3);
	uint64_t plane_pitch = shape.height * row_pitch + (uses ? 0 : 5);
	uint64_t size = shape.depth * plane_pitch, packed = row * shape.height * shape.depth;
	uint8_t *data = memcpy(map_private(size), make_random(size), size);
	uint8_t *expected = own_memory(packed);
	struct pinstage_buffer *pixels, *copy = make_guarded_buffer(packed);

	for (uint64_t z = 0; z < shape.depth; z++)
		for (uint64_t y = 0; y < shape.height; y++)
			memcpy(expected + (z * shape.height + y) * row,
			       data + z * plane_pitch + y * row_pitch, row);
	pixels = create_pixels(shape, MEMORY(.flags = flags, .label = "scan", .data = data,
					     .data_bytes = size, .data_row_pitch = row_pitch,
					     .data_plane_pitch = plane_pitch));
	if (!uses)
		memset(data, 0, size);
	CHECK(strcmp(buffer_info(pixels).label, "scan") == 0);
	CHECK_EQ(buffer_info(pixels).flags, flags);
	OK(pinstage_buffer_copy(copy, pixels, NULL, NULL));
	CHECK_BUFFER(copy, 0, expected, packed);
}

TEST(image, data_with_gaps_between_its_planes_cannot_be_used_in_place)
{
	struct pinstage_memory_options options =
		MEMORY(.flags = PINSTAGE_MEMORY_USE_HOST, .data = map_private(PAGE),
		       .data_bytes = PAGE, .data_plane_pitch = 4 * WIDTH * (HEIGHT + 1));
	struct pinstage_image_shape shape =
		shape_of_image(PINSTAGE_IMAGE_3D, RGBA8, WIDTH, HEIGHT, DEPTH);
	struct pinstage_image *image;

	if (!on_backend(PINSTAGE_BACKEND_OPENCL))
		skip("only OpenCL has images in host memory");
	FAILS(pinstage_image_create(the_device(), &shape, &options, &image), EINVAL);
	MENTIONS("gap between planes");
}

TEST(image, every_type_starts_from_data_at_any_pitch_whatever_its_access)
{
	static const uint64_t ways[] = {
		PINSTAGE_MEMORY_COPY_HOST,
		PINSTAGE_MEMORY_COPY_HOST | PINSTAGE_MEMORY_HOST_READ_ONLY,
		PINSTAGE_MEMORY_COPY_HOST | PINSTAGE_MEMORY_HOST_NO_ACCESS |
			PINSTAGE_MEMORY_DEVICE_READ_ONLY,
		/* CUDA lacks these two. */
		PINSTAGE_MEMORY_COPY_HOST | PINSTAGE_MEMORY_ALLOC_HOST,
		PINSTAGE_MEMORY_USE_HOST,
	};

	require_images();
	for (uint32_t type = FIRST_IMAGE_TYPE; type <= LAST_IMAGE_TYPE; type++) {
		for (size_t i = 0; i < COUNT(ways) - 2 * on_backend(PINSTAGE_BACKEND_CUDA); i++) {
			note_case("type %u, flags %#x", type, (unsigned)ways[i]);
			if (has_image_type(type))
				start_from_data(type, ways[i]);
		}
	}
}

TEST(image, a_transfer_keeps_it_alive_by_its_pixels)
{
	struct pinstage_image *image;
	struct pinstage_transfer *transfer;
	struct setup setup;
	struct job job;

	require_images();
	setup = make_setup(SMALLEST_QUEUE);
	job = make_save(4 * MIB);
	image = create_image(shape_of_image(PINSTAGE_IMAGE_2D, RGBA8, KIB, KIB, 1), NO_OPTIONS);
	OK(pinstage_buffer_copy(pinstage_image_pixels(image), job.extent.buffer, NULL, NULL));
	job.extent.buffer = pinstage_image_pixels(image);
	transfer = start_save(&setup, &job.extent, 1);
	drop(image);
	finish(transfer);
	CHECK_SAVED(job);
}

static void refuse_image(struct pinstage_image_shape shape, struct pinstage_memory_options options,
			 int errnum)
{
	struct pinstage_image *image = NULL;

	FAILS(pinstage_image_create(the_device(), &shape, &options, &image), errnum);
	CHECK(!image);
}

/* The message must give the very limit: the largest number in it that the device takes. */
static void refuse_dimension(uint32_t type, size_t axis)
{
	struct pinstage_image_shape shape = shape_of_image(type, RGBA8, 1, 1, 1);
	uint64_t *dimension = (uint64_t *[]){ &shape.width, &shape.height, &shape.depth }[axis];
	uint64_t limit = 2048;

	note_case("type %u, axis %zu", type, axis);
	*dimension = 16 * GIB + 1;
	refuse_image(shape, NO_OPTIONS, ERANGE);
	while (limit < 16 * GIB && !mentions_number(limit))
		limit *= 2;
	/* That of a buffer image follows from the device's memory, and can be any number. */
	if (type == PINSTAGE_IMAGE_1D_BUFFER)
		return;
	MENTIONS_NUMBER(limit);
	*dimension = limit + 1;
	refuse_image(shape, NO_OPTIONS, ERANGE);
	*dimension = limit;
	drop(create_image(shape, NO_OPTIONS));
}

TEST(image, a_dimension_is_taken_up_to_the_limit_that_its_refusal_names)
{
	require_images();
	for (uint32_t type = FIRST_IMAGE_TYPE; type <= LAST_IMAGE_TYPE; type++)
		for (size_t axis = 0; axis < 1u + image_has_rows(type) + image_has_planes(type);
		     axis++)
			if (has_image_type(type))
				refuse_dimension(type, axis);
}

static void refuse_contradictions(void)
{
	const struct pinstage_image_shape square =
		shape_of_image(PINSTAGE_IMAGE_2D, RGBA8, 8, 8, 1);
	struct pinstage_image_shape shapes[7];

	for (size_t i = 0; i < COUNT(shapes); i++)
		shapes[i] = square;
	shapes[0].type = 0;
	shapes[1].type = LAST_IMAGE_TYPE + 1;
	shapes[2].type = PINSTAGE_IMAGE_1D;
	shapes[3].depth = 2;
	shapes[4].width = 0;
	shapes[5].reserved = 1;
	shapes[6].buffer = alloc_buffer(the_device(), 256);
	for (size_t i = 0; i < COUNT(shapes); i++) {
		note_case("shape %zu", i);
		refuse_image(shapes[i], NO_OPTIONS, EINVAL);
	}
	note_case("options");
	refuse_image(square, MEMORY(.flags = PINSTAGE_MEMORY_OWNED), EINVAL);
	refuse_image(square,
		     MEMORY(.flags = PINSTAGE_MEMORY_COPY_HOST, .data = own_memory(255),
			    .data_bytes = 255),
		     ERANGE);
	MENTIONS_NUMBER(256);
}

static void refuse_unlisted_formats(void)
{
	struct formats listed = formats_of(PINSTAGE_IMAGE_2D, 0);
	struct pinstage_format format = { PINSTAGE_ORDER_R, PINSTAGE_CHANNEL_UINT8 };
	int refused = 0;

	for (; format.order <= PINSTAGE_ORDER_DEPTH; format.order++) {
		note_case("order %#x", format.order);
		if (formats_hold(listed, format))
			continue;
		refuse_image(shape_of_image(PINSTAGE_IMAGE_2D, format, 8, 8, 1), NO_OPTIONS,
			     ENOTSUP);
		MENTIONS("UINT8");
		refused++;
	}
	CHECK(refused > 0);
}

TEST(image, what_contradicts_itself_or_the_device_lacks_is_refused)
{
	const struct pinstage_format other = { PINSTAGE_ORDER_RGBA, PINSTAGE_CHANNEL_INT8 };
	struct pinstage_image_shape square = shape_of_image(PINSTAGE_IMAGE_2D, RGBA8, 8, 8, 1);
	struct pinstage_buffer *pixels, *view;

	for (uint32_t type = FIRST_IMAGE_TYPE; type <= LAST_IMAGE_TYPE; type++)
		if (!has_image_type(type))
			refuse_image(shape_of_image(type, RGBA8, 8, 8, 8), NO_OPTIONS, ENOTSUP);
	if (on_backend(PINSTAGE_BACKEND_HOST)) {
		MENTIONS("host");
		return;
	}
	refuse_contradictions();
	refuse_unlisted_formats();
	note_case("pixels");
	pixels = create_pixels(square, NO_OPTIONS);
	FAILS(pinstage_buffer_view(pixels, 0, NULL, NULL, &view), EINVAL);
	if (on_backend(PINSTAGE_BACKEND_CUDA)) {
		FAILS(pinstage_buffer_get_cuda(pixels, &(unsigned long long){ 0 }), EINVAL);
		refuse_image(square, MEMORY(.flags = PINSTAGE_MEMORY_ALLOC_HOST), ENOTSUP);
	} else {
		FAILS(pinstage_buffer_get_opencl(pixels, &(cl_mem){ NULL }), EINVAL);
	}
	square.format = other;
	FAILS(pinstage_buffer_copy(create_pixels(square, NO_OPTIONS), pixels, NULL, NULL), EINVAL);
	MENTIONS("format");
}

TEST(image, textures_are_refused_on_other_back_ends_than_cuda)
{
	struct pinstage_texture *texture = NULL;

	if (on_backend(PINSTAGE_BACKEND_CUDA))
		skip("is about the back ends that have no textures");
	FAILS(pinstage_texture_create(
		      create_buffer(SHAPE(.element_bytes = 4, .width = 8, .height = 8), NO_OPTIONS),
		      &SIZED(pinstage_texture_options, .format = RGBA8), &texture),
	      ENOTSUP);
	MENTIONS("CUDA");
	CHECK(!texture);
}
