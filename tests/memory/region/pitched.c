/* SPDX-License-Identifier: MIT */
/* Pitched regions. */
#include "support/device/shaped.h"
#include "support/engine/setup.h"
#include "support/memory/region.h"

/* Loads a packed file into the rows, and finds each element where shape.h says that it is. */
static void check_rows(struct pinstage_region *region, const struct pinstage_region_info *info,
		       const struct setup *setup)
{
	uint64_t row = info->grid.width * info->grid.element_bytes;
	struct sample *sample = make_sample(row * info->grid.height * info->grid.depth);
	struct pinstage_extent extent =
		range(open_file(sample->path, 0), 0, wrap_region(region), 0, row);
	struct pinstage_grid wrapped = buffer_info(extent.buffer).grid;
	uint8_t *expected = own_memory(info->bytes);

	CHECK_BYTES(&wrapped, &info->grid, sizeof(wrapped));
	extent.rows = info->grid.height;
	extent.planes = info->grid.depth;
	extent.buffer_row_stride = info->grid.row_pitch;
	extent.buffer_plane_stride = info->grid.plane_pitch;
	finish(start_load(setup, &extent, 1));
	for (uint64_t i = 0; i < sample->size; i++) {
		uint64_t y = i / row % info->grid.height, z = i / row / info->grid.height;

		expected[z * info->grid.plane_pitch + y * info->grid.row_pitch + i % row] =
			sample->bytes[i];
	}
	CHECK_BYTES(pinstage_region_data(region), expected, info->bytes);
}

TEST(region_shape, pitches_are_as_given_or_chosen_and_rows_lie_where_they_say)
{
	const struct {
		struct pinstage_shape asked;
		uint64_t element_bytes, height, depth, row_pitch, plane_pitch;
	} cases[] = {
		{ SHAPE(.width = 1), 1, 1, 1, 512, 512 },
		{ SHAPE(.element_bytes = 4, .width = 128, .height = 9), 4, 9, 1, 512, 4608 },
		{ SHAPE(.element_bytes = 3, .width = 171, .height = 5, .depth = 3), 3, 5, 3, 1024,
		  5120 },
		{ SHAPE(.element_bytes = 2, .width = 7, .height = 3, .row_pitch = 14), 2, 3, 1, 14,
		  42 },
		{ SHAPE(.width = 10, .height = 3, .depth = 2, .row_pitch = 11, .plane_pitch = 33),
		  1, 3, 2, 11, 33 },
		{ SHAPE(.width = 10, .depth = 3, .plane_pitch = 5001), 1, 1, 3, 512, 5001 },
	};
	struct setup setup = make_setup(ONE_LANE);

	for (size_t i = 0; i < COUNT(cases); i++) {
		size_t scope = scope_open();
		struct pinstage_region_info info;
		struct pinstage_region *region;

		note_case("shape %zu", i);
		OK(pinstage_region_create(&cases[i].asked, &ATTACHED, &region));
		info = region_info(own_region(region));
		CHECK_EQ(info.grid.element_bytes, cases[i].element_bytes);
		CHECK_EQ(info.grid.width, cases[i].asked.width);
		CHECK_EQ(info.grid.height, cases[i].height);
		CHECK_EQ(info.grid.depth, cases[i].depth);
		CHECK_EQ(info.grid.row_pitch, cases[i].row_pitch);
		CHECK_EQ(info.grid.plane_pitch, cases[i].plane_pitch);
		CHECK_EQ(info.bytes, round_up_to(cases[i].depth * cases[i].plane_pitch, PAGE));
		CHECK(info.origin == PINSTAGE_ORIGIN_ALLOCATED && info.devices == 1);
		check_rows(region, &info, &setup);
		scope_close(scope);
	}
}

TEST(region_shape, narrow_pitches_and_sizes_that_overflow_are_refused)
{
	const uint64_t big = UINT64_C(1) << 32;
	const struct {
		struct pinstage_shape shape;
		int errnum;
		const char *cause;
	} cases[] = {
		{ SHAPE(.height = 1), EINVAL, "width" },
		{ SHAPE(.element_bytes = 4, .width = 100, .row_pitch = 399), EINVAL, "pitch" },
		{ SHAPE(.width = 100, .height = 3, .plane_pitch = 1535), EINVAL, "pitch" },
		{ SHAPE(.width = 9, .height = 3, .row_pitch = 10, .plane_pitch = 29), EINVAL,
		  "pitch" },
		{ { .width = 1 }, EINVAL, "struct_size" },
		{ SHAPE(.element_bytes = big, .width = big), EOVERFLOW, "overflow" },
		{ SHAPE(.width = UINT64_MAX - 1), EOVERFLOW, "overflow" },
		{ SHAPE(.width = big, .height = big), EOVERFLOW, "overflow" },
		{ SHAPE(.width = big, .height = big, .plane_pitch = big), EOVERFLOW, "overflow" },
		{ SHAPE(.width = 1, .depth = big, .plane_pitch = big), EOVERFLOW, "overflow" },
		{ SHAPE(.width = MIB, .height = MIB, .depth = MIB), ENOMEM, "volume" },
	};
	struct pinstage_region *region = NULL;

	for (size_t i = 0; i < COUNT(cases); i++) {
		note_case("shape %zu", i);
		FAILS(pinstage_region_create(&cases[i].shape, &REGION_OPTIONS(.label = "volume"),
					     &region),
		      cases[i].errnum);
		MENTIONS(cases[i].cause);
	}
	CHECK(!region);
}

TEST(region_shape, the_buffer_of_one_row_is_linear_only_if_no_height_was_given)
{
	struct pinstage_buffer *square =
		create_buffer(SHAPE(.width = 10, .height = 10), NO_OPTIONS);
	struct pinstage_region *row;

	OK(pinstage_buffer_copy(square, wrap_region(alloc_region(100, UNATTACHED)), NULL, NULL));
	OK(pinstage_region_create(&SHAPE(.width = 100, .height = 1), NULL, &row));
	FAILS(pinstage_buffer_copy(square, wrap_region(own_region(row)), NULL, NULL), ERANGE);
}
