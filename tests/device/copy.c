/* SPDX-License-Identifier: MIT */
/* Boxes between buffers and host memory, and between buffers, against a reference loop. */
#include "support/device/native.h"
#include "support/engine/box_case.h"
#include "support/files/sample.h"

#include <inttypes.h>
#include <string.h>

/* Its stream is NULL on the host. */
static struct side_stream make_side(void)
{
	if (on_backend(PINSTAGE_BACKEND_HOST))
		return (struct side_stream){ 0 };
	return native()->make_stream(the_device());
}

static const struct side_stream no_side;

static void wait_for(const struct side_stream *side)
{
	if (side->stream)
		native()->finish(side);
}

/* A copy of the store's bytes. Only pinned memory is sure to be copied in a stream's turn. */
static uint8_t *make_data(const struct store *store, const struct side_stream *side)
{
	return memcpy(side->stream ? make_pinned(store->size) : own_memory(store->size),
		      store->bytes, store->size);
}

static enum store_kind next_data_kind(void)
{
	static unsigned turn;

	return ++turn % 5 ? STORE_ARRAY : STORE_JUST_THE_BOX;
}

static const struct pinstage_shape *shape_of_data(const struct store *store)
{
	return store->kind == STORE_ARRAY ? &store->shape : NULL;
}

static void write_a_box(enum store_kind kind, const void *context)
{
	const struct side_stream *side = kind == STORE_OF_THE_HOST ? &no_side : context;
	struct box_case box_case = make_box_case(next_data_kind(), kind, false);
	struct pinstage_box box = box_of_case(&box_case);
	uint8_t *data = make_data(&box_case.source, side);

	OK(pinstage_buffer_write_box(box_case.target.buffer, box_case.entire ? NULL : &box,
				     data + box_case.source.grid.address,
				     shape_of_data(&box_case.source), side->stream));
	wait_for(side);
	memset(data, 0, box_case.source.size);
	reference_copy_box(&box_case);
	CHECK_STORE(box_case.target);
}

static void read_a_box(enum store_kind kind, const void *context)
{
	const struct side_stream *side = kind == STORE_OF_THE_HOST ? &no_side : context;
	struct box_case box_case = make_box_case(kind, next_data_kind(), false);
	struct pinstage_box box = box_of_case(&box_case);
	uint8_t *data = make_data(&box_case.target, side);

	OK(pinstage_buffer_read_box(box_case.source.buffer, box_case.entire ? NULL : &box,
				    data + box_case.target.grid.address,
				    shape_of_data(&box_case.target), side->stream));
	wait_for(side);
	reference_copy_box(&box_case);
	CHECK_BYTES(data, box_case.target.bytes, box_case.target.size);
}

static void move_a_range(enum store_kind kind, const void *unused)
{
	struct box_case box_case = make_box_case(STORE_JUST_THE_BOX, kind, false);
	struct store *store = &box_case.target;
	uint64_t each = box_case.element_bytes, count = pinstage_buffer_size(store->buffer) / each;
	uint64_t first = below(&box_case.random, count);
	uint64_t length = each * (1 + below(&box_case.random, count - first));
	uint8_t *there = store->bytes + store->grid.address + first * each;

	(void)unused;
	note_more("\n  %" PRIu64 " bytes at %" PRIu64, length, first * each);
	CHECK_BUFFER(store->buffer, first * each, there, length);
	memcpy(there, make_random(length), length);
	OK(pinstage_buffer_write(store->buffer, first * each, there, length, NULL));
	CHECK_STORE(*store);
}

TEST(copy, random_boxes_and_ranges_move_to_and_from_host_memory_as_a_reference_loop_would)
{
	struct side_stream side = make_side();

	for (int round = 0; round < 8; round++) {
		note_setup("copies", round % 2 && side.stream ? "on a stream" : "with no stream");
		for_each_store_kind(write_a_box, round % 2 ? &side : &no_side);
		for_each_store_kind(read_a_box, round % 2 ? &side : &no_side);
		for_each_store_kind(move_a_range, NULL);
	}
}

struct origin {
	enum store_kind kind;
	const struct side_stream *side;
};

static void copy_to(enum store_kind kind, const void *context)
{
	const struct origin *origin = context;
	struct box_case box_case = make_box_case(origin->kind, kind, false);
	struct pinstage_box box = box_of_case(&box_case);
	bool pageable = kind == STORE_OF_THE_HOST || origin->kind == STORE_OF_THE_HOST;
	const struct side_stream *side =
		!pageable && below(&box_case.random, 2) ? origin->side : &no_side;

	note_more("%s", side->stream ? "\n  on a stream" : "");
	OK(pinstage_buffer_copy(box_case.target.buffer, box_case.source.buffer,
				box_case.entire ? NULL : &box, side->stream));
	wait_for(side);
	reference_copy_box(&box_case);
	CHECK_STORE(box_case.target);
	CHECK_STORE(box_case.source);
}

static void copy_from(enum store_kind kind, const void *side)
{
	for_each_store_kind(copy_to, &(struct origin){ kind, side });
}

TEST(copy, random_boxes_move_between_any_two_kinds_of_buffer_as_a_reference_loop_would)
{
	struct side_stream side = make_side();

	for (int round = 0; round < 2; round++)
		for_each_store_kind(copy_from, &side);
}

/* Gives a length that fits a dimension, often twice, and two places for it. */
static uint64_t place_twice(uint64_t *random, uint64_t size, uint64_t *first, uint64_t *second)
{
	uint64_t length = 1 + below(random, below(random, 2) ? size : 1 + size / 3);

	*first = below(random, size - length + 1);
	*second = below(random, size - length + 1);
	return length;
}

static bool apart(uint64_t first, uint64_t second, uint64_t length)
{
	return first + length <= second || second + length <= first;
}

static unsigned refused, copied;

static void copy_within(enum store_kind kind, const void *unused)
{
	struct box_case box_case = make_box_case(STORE_JUST_THE_BOX, kind, false);
	struct store *from = &box_case.source, *to = &box_case.target;
	struct pinstage_box box;
	bool disjoint;

	(void)unused;
	*from = *to;
	box_case.width = place_twice(&box_case.random, to->grid.width, &from->x, &to->x);
	box_case.height = place_twice(&box_case.random, to->grid.height, &from->y, &to->y);
	box_case.depth = place_twice(&box_case.random, to->grid.depth, &from->z, &to->z);
	box = box_of_case(&box_case);
	note_more("\n  %" PRIu64 " x %" PRIu64 " x %" PRIu64 " from (%" PRIu64 ", %" PRIu64
		  ", %" PRIu64 ") to (%" PRIu64 ", %" PRIu64 ", %" PRIu64 ")",
		  box_case.width, box_case.height, box_case.depth, from->x, from->y, from->z, to->x,
		  to->y, to->z);
	disjoint = apart(from->x, to->x, box_case.width) ||
		   apart(from->y, to->y, box_case.height) || apart(from->z, to->z, box_case.depth);
	FAILS(pinstage_buffer_copy(to->buffer, to->buffer, &box, NULL), disjoint ? 0 : EINVAL);
	if (disjoint)
		reference_copy_box(&box_case);
	else
		MENTIONS("overlap");
	++*(disjoint ? &copied : &refused);
	CHECK_STORE(*to);
}

static void copy_between_views_of_one_parent(void)
{
	const struct pinstage_shape shape = SHAPE(.width = 10, .height = 4, .row_pitch = 25);
	uint8_t *bytes = make_random(100);
	struct pinstage_buffer *parent = make_buffer_holding(bytes, 100);
	struct pinstage_buffer *left = make_view(parent, 0, shape, NO_OPTIONS);

	note_case("two views");
	FAILS(pinstage_buffer_copy(make_view(parent, 9, shape, NO_OPTIONS), left, NULL, NULL),
	      EINVAL);
	OK(pinstage_buffer_copy(make_view(parent, 10, shape, NO_OPTIONS), left, NULL, NULL));
	for (size_t row = 0; row < 100; row += 25)
		memcpy(bytes + row + 10, bytes + row, 10);
	CHECK_BUFFER(parent, 0, bytes, 100);
}

TEST(copy, a_box_moves_within_one_buffer_or_image_unless_it_overlaps_itself)
{
	for (int round = 0; round < 8; round++)
		for_each_store_kind(copy_within, NULL);
	CHECK(refused > 8 && copied > 8);
	copy_between_views_of_one_parent();
}

TEST(copy, with_no_box_all_of_the_source_moves_but_a_linear_one_fills_a_shaped_target)
{
	const struct pinstage_shape table = SHAPE(.width = 3, .height = 2, .row_pitch = 4);
	struct pinstage_buffer *line = make_buffer_holding("abcdefgh", 8);
	struct pinstage_buffer *small = create_buffer(table, NO_OPTIONS);
	struct pinstage_buffer *large =
		create_buffer(SHAPE(.width = 4, .height = 3, .row_pitch = 5), NO_OPTIONS);

	fill_buffer(small, 0, '.', 8);
	fill_buffer(large, 0, '.', 15);
	FAILS(pinstage_buffer_copy(small, line, NULL, NULL), ERANGE);
	OK(pinstage_buffer_copy(small, make_buffer_holding("abcdef", 6), NULL, NULL));
	CHECK_BUFFER(small, 0, "abc.def.", 8);
	OK(pinstage_buffer_copy(large, small, NULL, NULL));
	CHECK_BUFFER(large, 0, "abc..def.......", 15);
	fill_buffer(line, 0, '-', 8);
	OK(pinstage_buffer_copy(line, small, NULL, NULL));
	OK(pinstage_buffer_copy(line, large, &BOX(.width = 0, .height = 3), NULL));
	CHECK_BUFFER(line, 0, "abcdef--", 8);
	FAILS(pinstage_buffer_copy(small, large, NULL, NULL), ERANGE);
	FAILS(pinstage_buffer_copy(large, line, NULL, NULL), ERANGE);
}

TEST(copy, a_shape_that_has_one_row_is_not_linear)
{
	struct pinstage_buffer *table = create_buffer(SHAPE(.width = 4, .height = 3), NO_OPTIONS);
	struct pinstage_buffer *row = create_buffer(SHAPE(.width = 16, .height = 1), NO_OPTIONS);
	struct pinstage_buffer *line = create_buffer(SHAPE(.width = 16), NO_OPTIONS);

	FAILS(pinstage_buffer_copy(table, row, &BOX(.width = 4, .height = 3), NULL), ERANGE);
	MENTIONS("height");
	OK(pinstage_buffer_copy(table, line, &BOX(.width = 4, .height = 3), NULL));
}

TEST(copy, boxes_on_a_stream_wait_their_turn_and_other_contexts_are_refused)
{
	struct side_stream side = native()->make_stream(the_device());
	struct side_stream foreign = native()->make_stream(native()->make_foreign_device());
	struct pinstage_buffer *line = make_guarded_buffer(600);
	struct pinstage_buffer *table = create_buffer(SHAPE(.width = 20, .height = 30), NO_OPTIONS);
	uint8_t *data = memset(make_pinned(1), 0x22, 1), *result = make_pinned(600);
	uint8_t *expected = make_filled(0x11, 600);

	expected[2 * 20 + 3] = 0x22;
	block_stream(&side);
	native()->fill(&side, line, 0x11);
	OK(pinstage_buffer_copy(table, line, NULL, side.stream));
	OK(pinstage_buffer_write_box(table, &BOX(.width = 1, .target_x = 3, .target_y = 2), data,
				     NULL, side.stream));
	OK(pinstage_buffer_read_box(table, NULL, result, NULL, side.stream));
	CHECK_BYTES(result, own_memory(600), 600);
	unblock_stream();
	native()->finish(&side);
	CHECK_BYTES(result, expected, 600);

	FAILS(pinstage_buffer_copy(table, alloc_buffer(foreign.device, 600), NULL, NULL), EXDEV);
	FAILS(pinstage_buffer_copy(table, line, NULL, foreign.stream), EXDEV);
	FAILS(pinstage_buffer_write_box(table, NULL, result, NULL, foreign.stream), EXDEV);
	FAILS(pinstage_buffer_read_box(table, NULL, result, NULL, foreign.stream), EXDEV);
}
