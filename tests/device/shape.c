/* SPDX-License-Identifier: MIT */
/* Buffers that are made with a shape, a label or data. */
#include "support/device/shaped.h"
#include "support/engine/setup.h"
#include "support/files/sample.h"
#include "support/memory/mappings.h"
#include "support/memory/region.h"

#include <string.h>

#define HUGE (UINT64_C(1) << 63)

/* All of the grid but its address. */
#define CHECK_GRID(buffer, ...)                             \
	check_grid(HERE(#buffer), buffer_info(buffer).grid, \
		   (struct pinstage_grid){ 0, __VA_ARGS__ })

static void check_grid(struct place place, struct pinstage_grid grid, struct pinstage_grid expected)
{
	grid.address = 0;
	check_bytes(place, &grid, &expected, sizeof(grid));
}

TEST(shape, a_buffer_reports_its_grid_with_the_defaults_filled_in)
{
	uint64_t alignment = device_info(the_device()).alignment, pitch;
	struct pinstage_buffer *buffer = alloc_buffer(the_device(), 77);
	void *data = NULL;

	CHECK(alignment && !(alignment & (alignment - 1)));
	CHECK_GRID(buffer, 1, 77, 1, 1, 77, 77);
	CHECK(!buffer_info(buffer).flags && !buffer_info(buffer).label[0]);
	if (on_backend(PINSTAGE_BACKEND_HOST))
		OK(pinstage_buffer_get_host(buffer, &data));
	if (!on_backend(PINSTAGE_BACKEND_CUDA))
		CHECK_EQ(buffer_info(buffer).grid.address, (uintptr_t)data);

	buffer = create_buffer(SHAPE(.element_bytes = 12, .width = 7), NO_OPTIONS);
	CHECK_GRID(buffer, 12, 7, 1, 1, 84, 84);
	CHECK_EQ(pinstage_buffer_size(buffer), 84);
	CHECK_GRID(create_buffer(SHAPE(.element_bytes = 4), NO_OPTIONS), 4, 0, 1, 1, 0, 0);

	buffer = create_buffer(SHAPE(.element_bytes = 3, .width = 333, .height = 5, .depth = 2),
			       NO_OPTIONS);
	pitch = buffer_info(buffer).grid.row_pitch;
	CHECK_EQ(pitch, round_up_to(999, alignment));
	CHECK_GRID(buffer, 3, 333, 5, 2, pitch, 5 * pitch);
	CHECK_EQ(pinstage_buffer_size(buffer), 10 * pitch);

	buffer = create_buffer(
		SHAPE(.width = 5, .height = 3, .depth = 2, .row_pitch = 7, .plane_pitch = 23),
		NO_OPTIONS);
	CHECK_GRID(buffer, 1, 5, 3, 2, 7, 23);
	CHECK_EQ(pinstage_buffer_size(buffer), 46);
	CHECK_EQ(PINSTAGE_GRID_AT(buffer_info(buffer).grid, 2 + 2, 1 + 1, 0 + 1),
		 buffer_info(buffer).grid.address + 41);
}

TEST(shape, a_label_is_copied_and_errors_call_the_buffer_by_it)
{
	char label[] = "frame seven";
	struct pinstage_buffer *buffer = create_buffer(SHAPE(.width = 9), MEMORY(.label = label));
	struct setup setup = make_setup(ONE_LANE);
	struct job job = make_load(&setup, 10);

	label[0] = 'X';
	CHECK(strcmp(buffer_info(buffer).label, "frame seven") == 0);
	FAILS(pinstage_buffer_write(buffer, 0, label, 10, NULL), ERANGE);
	MENTIONS("frame seven");
	FAILS(pinstage_buffer_read_box(buffer, &BOX(.width = 10), label, NULL, NULL), ERANGE);
	MENTIONS("frame seven");
	FAILS(pinstage_buffer_copy(buffer, job.extent.buffer, NULL, NULL), ERANGE);
	MENTIONS("frame seven");
	job.extent.buffer = buffer;
	FAILS(try_load(&setup, &job.extent, 1), ERANGE);
	MENTIONS("frame seven");
	FAILS(pinstage_buffer_view(buffer, 10, NULL, NULL, &buffer), ERANGE);
	MENTIONS("frame seven");
	FAILS(pinstage_buffer_create(the_device(), &SHAPE(.width = 1000 * GIB * KIB),
				     &MEMORY(.label = "far too much"), &buffer),
	      ENOMEM);
	MENTIONS("far too much");
}

static void start_from_data(uint64_t flags)
{
	static const char text[] = "aabb.ccdd..eeff.gghh";
	const struct pinstage_shape shape =
		SHAPE(.element_bytes = 2, .width = 2, .height = 2, .depth = 2);
	uint8_t *data = memcpy(map_private(PAGE) + 3, text, 20), result[16];
	struct pinstage_buffer *buffer =
		create_buffer(shape, MEMORY(.flags = flags, .data = data, .data_bytes = 20,
					    .data_row_pitch = 5, .data_plane_pitch = 11));
	struct pinstage_buffer *packed = make_guarded_buffer(16);

	CHECK_EQ(buffer_info(buffer).flags, flags);
	if (flags & PINSTAGE_MEMORY_USE_HOST) {
		CHECK_GRID(buffer, 2, 2, 2, 2, 5, 11);
		CHECK_EQ(pinstage_buffer_size(buffer), 20);
	} else {
		memset(data, 0, 20);
	}
	OK(pinstage_buffer_copy(packed, buffer, NULL, NULL));
	OK(pinstage_buffer_read(packed, 0, result, 16, NULL));
	CHECK_BYTES(result, "aabbccddeeffgghh", 16);
}

TEST(shape, a_buffer_starts_from_data_at_any_pitch_whatever_its_access)
{
	static const uint64_t ways[] = { PINSTAGE_MEMORY_COPY_HOST, PINSTAGE_MEMORY_USE_HOST,
					 PINSTAGE_MEMORY_COPY_HOST | PINSTAGE_MEMORY_ALLOC_HOST };
	static const uint64_t accesses[] = {
		0,
		PINSTAGE_MEMORY_HOST_READ_ONLY | PINSTAGE_MEMORY_DEVICE_WRITE_ONLY,
		PINSTAGE_MEMORY_HOST_WRITE_ONLY,
		PINSTAGE_MEMORY_HOST_NO_ACCESS | PINSTAGE_MEMORY_DEVICE_READ_ONLY,
	};
	uint8_t *bytes = make_random(MIB + 2);

	for (size_t i = 0; i < COUNT(ways); i++) {
		for (size_t j = 0; j < COUNT(accesses); j++) {
			note_case("flags %#x", (unsigned)(ways[i] | accesses[j]));
			start_from_data(ways[i] | accesses[j]);
		}
	}
	note_case("the start of longer data");
	CHECK_BUFFER(create_buffer(SHAPE(.element_bytes = 4, .width = MIB / 4),
				   MEMORY(.flags = PINSTAGE_MEMORY_COPY_HOST, .data = bytes,
					  .data_bytes = MIB + 2)),
		     0, bytes, MIB);
}

static struct pinstage_memory_options living_in(uint8_t *data)
{
	return MEMORY(.flags = PINSTAGE_MEMORY_USE_HOST, .data = data, .data_bytes = PAGE);
}

TEST(shape, data_has_one_buffer_or_image_living_in_it_at_a_time)
{
	struct pinstage_image_shape line = shape_of_image(PINSTAGE_IMAGE_1D, RGBA8, 16, 1, 1);
	const struct pinstage_shape page = SHAPE(.width = PAGE);
	uint8_t *data = map_private(3 * PAGE) + PAGE;
	struct pinstage_buffer *first = create_buffer(page, living_in(data)), *second = NULL;
	struct pinstage_buffer *view = make_view(first, 0, SHAPE(.width = 1), NO_OPTIONS);
	uint8_t *const clashes[] = { data - PAGE + 1, data, data + PAGE - 1 };
	struct pinstage_memory_options options;
	struct pinstage_region *region;

	drop(first);
	for (size_t i = 0; i < COUNT(clashes); i++) {
		note_case("clash %zu", i);
		options = living_in(clashes[i]);
		FAILS(pinstage_buffer_create(the_device(), &page, &options, &second), EEXIST);
	}
	note_case("the data on either side, and the same once its last user has gone");
	create_buffer(page, living_in(data - PAGE));
	create_buffer(page, living_in(data + PAGE));
	drop(view);
	first = create_buffer(page, living_in(data));
	if (!on_backend(PINSTAGE_BACKEND_OPENCL))
		return;
	note_case("images");
	options = living_in(data);
	FAILS(pinstage_image_create(the_device(), &line, &options,
				    &(struct pinstage_image *){ NULL }),
	      EEXIST);
	drop(first);
	create_image(line, options);
	FAILS(pinstage_buffer_create(the_device(), &page, &options, &second), EEXIST);
	note_case("regions");
	region = alloc_region(2 * PAGE, REGION_OPTIONS(.flags = 0));
	options = living_in((uint8_t *)pinstage_region_data(region) + PAGE);
	first = create_buffer(page, options);
	FAILS(pinstage_region_attach(region, the_device()), EEXIST);
	drop(first);
	OK(pinstage_region_attach(region, the_device()));
	FAILS(pinstage_buffer_create(the_device(), &page, &options, &second), EEXIST);
}

static const struct bad_buffer {
	const char *what;
	int errnum;
	uint64_t limit; /* that the message must give, if any */
	struct pinstage_shape shape;
	struct pinstage_memory_options options; /* it has data if it has data_bytes */
} bad_buffers[] = {
	{ "narrow rows", EINVAL, 40, { 0, 4, 10, 2, 1, .row_pitch = 39 }, { 0 } },
	{ "narrow planes", EINVAL, 150, { 0, 4, 10, 3, 2, 50, .plane_pitch = 149 }, { 0 } },
	{ "empty rows", EINVAL, 0, { .height = 2 }, { 0 } },
	{ "a row overflows", EOVERFLOW, HUGE, { .element_bytes = 2, .width = HUGE }, { 0 } },
	{ "a plane overflows", EOVERFLOW, 4 * GIB, { .width = 4 * GIB, .height = 4 * GIB }, { 0 } },
	{ "planes overflow", EOVERFLOW, 4 * GIB, { 0, 1, MIB, 4 * KIB, 4 * GIB, 0, 0 }, { 0 } },
	{ "a pitch overflows",
	  EOVERFLOW,
	  0,
	  { .width = 1, .height = 2, .row_pitch = HUGE },
	  { 0 } },
	{ "too little data",
	  ERANGE,
	  22,
	  { .width = 10, .height = 2 },
	  { .flags = PINSTAGE_MEMORY_COPY_HOST, .data_bytes = 21, .data_row_pitch = 12 } },
	{ "too little data to live in",
	  ERANGE,
	  10,
	  { .width = 10 },
	  { .flags = PINSTAGE_MEMORY_USE_HOST, .data_bytes = 9 } },
	{ "narrow data",
	  EINVAL,
	  10,
	  { .width = 10, .height = 2 },
	  { .flags = PINSTAGE_MEMORY_COPY_HOST, .data_bytes = 99, .data_row_pitch = 9 } },
	{ "data that overflows",
	  EOVERFLOW,
	  0,
	  { .width = 1, .height = 3 },
	  { .flags = PINSTAGE_MEMORY_COPY_HOST, .data_bytes = 99, .data_row_pitch = HUGE } },
	{ "another pitch than the data's",
	  EINVAL,
	  12,
	  { .width = 10, .height = 2, .row_pitch = 16 },
	  { .flags = PINSTAGE_MEMORY_USE_HOST, .data_bytes = 99, .data_row_pitch = 12 } },
	{ "data with no flag", EINVAL, 0, { .width = 1 }, { .data_bytes = 1 } },
	{ "a pitch of no data", EINVAL, 0, { .width = 1 }, { .data_row_pitch = 1 } },
	{ "no data to copy", EINVAL, 0, { .width = 1 }, { .flags = PINSTAGE_MEMORY_COPY_HOST } },
	{ "no data to use", EINVAL, 0, { .width = 1 }, { .flags = PINSTAGE_MEMORY_USE_HOST } },
	{ "a view's flag", EINVAL, 0, { .width = 1 }, { .flags = PINSTAGE_MEMORY_SUB_BUFFER } },
	{ "a wrap's flag", EINVAL, 0, { .width = 1 }, { .flags = PINSTAGE_MEMORY_OWNED } },
};

TEST(shape, a_bad_shape_or_bad_data_is_refused_with_the_limit)
{
	struct pinstage_buffer *buffer = NULL;
	uint8_t *data = own_memory(99);

	for (size_t i = 0; i < COUNT(bad_buffers); i++) {
		struct bad_buffer bad = bad_buffers[i];

		note_case("%s", bad.what);
		bad.shape.struct_size = sizeof(bad.shape);
		bad.options.struct_size = sizeof(bad.options);
		bad.options.data = bad.options.data_bytes ? data : NULL;
		FAILS(pinstage_buffer_create(the_device(), &bad.shape, &bad.options, &buffer),
		      bad.errnum);
		if (bad.limit)
			MENTIONS_NUMBER(bad.limit);
	}
	CHECK(!buffer);
}
