/* SPDX-License-Identifier: MIT */
/* Views and sub-buffers. */
#include "support/device/shaped.h"
#include "support/files/sample.h"

#include <string.h>

#define SUB_BUFFER MEMORY(.flags = PINSTAGE_MEMORY_SUB_BUFFER)
#define LEVELS 5

static struct pinstage_buffer *view_the_rest(struct pinstage_buffer *parent, uint64_t offset,
					     struct pinstage_memory_options options)
{
	struct pinstage_buffer *view;

	OK(pinstage_buffer_view(parent, offset, NULL, &options, &view));
	CHECK_EQ(pinstage_buffer_size(view), pinstage_buffer_size(parent) - offset);
	CHECK(pinstage_buffer_device(view) == pinstage_buffer_device(parent));
	return own_buffer(view);
}

/* A buffer, a view, a sub-buffer of that, a sub-buffer of that, and a view of that. */
static void release_a_chain(uint64_t *random)
{
	uint64_t unit = device_info(the_device()).alignment, size = 5 * unit;
	uint64_t starts[LEVELS] = { 0, 3, unit, 3 * unit, 3 * unit + 7 };
	uint8_t *bytes = make_random(size);
	struct pinstage_buffer *chain[LEVELS] = { make_buffer_holding(bytes, size) };

	for (size_t i = 1; i < LEVELS; i++)
		chain[i] = view_the_rest(chain[i - 1], starts[i] - starts[i - 1],
					 starts[i] % unit ? NO_OPTIONS : SUB_BUFFER);
	for (size_t left = LEVELS; left; left--) {
		size_t chosen = below(random, left);

		memset(bytes + starts[chosen], (int)left, 9);
		fill_buffer(chain[chosen], 0, (uint8_t)left, 9);
		for (size_t i = 0; i < left; i++)
			CHECK_BUFFER(chain[i], 0, bytes + starts[i], size - starts[i]);
		drop(chain[chosen]);
		chain[chosen] = chain[left - 1];
		starts[chosen] = starts[left - 1];
		/* It would take the place of memory that was freed too soon. */
		make_guarded_buffer(size);
	}
}

TEST(view, views_of_views_and_sub_buffers_share_their_bytes_and_go_in_any_order)
{
	uint64_t random = 1;

	for (int round = 0; round < 24; round++) {
		size_t scope = scope_open();

		note_case("round %d", round);
		release_a_chain(&random);
		scope_close(scope);
	}
}

TEST(view, it_has_a_shape_and_a_label_of_its_own_and_ends_with_its_last_element)
{
	struct pinstage_buffer *parent = create_buffer(SHAPE(.width = 100), MEMORY(.label = "all"));
	struct pinstage_buffer_info info = buffer_info(make_view(
		parent, 5, SHAPE(.element_bytes = 3, .width = 5, .height = 5, .row_pitch = 20),
		MEMORY(.label = "part")));
	struct pinstage_grid grid = { buffer_info(parent).grid.address + 5, 3, 5, 5, 1, 20, 100 };

	CHECK_BYTES(&info.grid, &grid, sizeof(grid));
	CHECK_EQ(info.bytes, 95);
	CHECK(strcmp(info.label, "part") == 0 && strcmp(buffer_info(parent).label, "all") == 0);

	info = buffer_info(
		make_view(parent, 0, SHAPE(.width = 7, .height = 3, .depth = 2), NO_OPTIONS));
	CHECK(info.grid.row_pitch == 7 && info.grid.plane_pitch == 21 && info.bytes == 42);
	CHECK_EQ(buffer_info(view_the_rest(parent, 100, NO_OPTIONS)).grid.width, 0);
	view_the_rest(alloc_buffer(the_device(), 0), 0, SUB_BUFFER);
}

TEST(view, one_that_leaves_its_parent_or_is_misaligned_is_refused_with_the_limit)
{
	uint64_t unit = device_info(the_device()).alignment, size = 3 * unit + 1;
	struct pinstage_buffer *parent = alloc_buffer(the_device(), size), *view = NULL;
	struct pinstage_buffer *start = make_view(parent, 1, SHAPE(.width = 2 * unit), NO_OPTIONS);

	FAILS(pinstage_buffer_view(parent, size + 1, NULL, NULL, &view), ERANGE);
	MENTIONS_NUMBER(size);
	FAILS(pinstage_buffer_view(parent, 1,
				   &SHAPE(.width = 1, .height = 2, .row_pitch = size - 1), NULL,
				   &view),
	      ERANGE);
	MENTIONS_NUMBER(size);
	FAILS(pinstage_buffer_view(parent, UINT64_MAX, &SHAPE(.width = 2), NULL, &view), ERANGE);
	FAILS(pinstage_buffer_view(start, 1, &SHAPE(.width = 2 * unit), NULL, &view), ERANGE);
	MENTIONS_NUMBER(2 * unit);
	FAILS(pinstage_buffer_view(parent, 0, &SHAPE(.width = 4 * GIB, .height = 4 * GIB), NULL,
				   &view),
	      EOVERFLOW);

	FAILS(pinstage_buffer_view(parent, unit / 2, NULL, &SUB_BUFFER, &view), EINVAL);
	MENTIONS_NUMBER(unit);
	FAILS(pinstage_buffer_view(start, unit, NULL, &SUB_BUFFER, &view), EINVAL);
	FAILS(pinstage_buffer_view(parent, 0, NULL,
				   &MEMORY(.flags = PINSTAGE_MEMORY_COPY_HOST,
					   .data = own_memory(size), .data_bytes = size),
				   &view),
	      EINVAL);
	FAILS(pinstage_buffer_view(parent, 0, NULL, &MEMORY(.flags = PINSTAGE_MEMORY_ALLOC_HOST),
				   &view),
	      EINVAL);
	CHECK(!view);
}

TEST(view, a_padded_parent_gives_its_pitches_no_default)
{
	struct pinstage_shape shape = SHAPE(.width = 5, .height = 3, .depth = 2, .row_pitch = 8);
	struct pinstage_buffer *parent = make_view(alloc_buffer(the_device(), 48), 0, shape,
						   NO_OPTIONS),
			       *view;

	FAILS(pinstage_buffer_view(parent, 0, &SHAPE(.width = 5, .height = 3), NULL, &view),
	      EINVAL);
	MENTIONS_NUMBER(8);
	FAILS(pinstage_buffer_view(parent, 0, &shape, NULL, &view), EINVAL);
	MENTIONS_NUMBER(24);
	shape.plane_pitch = 24;
	CHECK_EQ(buffer_info(make_view(parent, 0, shape, NO_OPTIONS)).bytes, 45);
}
