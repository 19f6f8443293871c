/* SPDX-License-Identifier: MIT */
/* The planner, whose plans are carried out here by memcpy. */
#include "engine/plan/piece.h"

#include "codec/swap.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#define PAGE 4096
#define SLOT (8 * PAGE)
#define FILE_BYTES (1 << 20)
#define MAX_ITEMS 12

static struct pinstage_file *const the_file = &(struct pinstage_file){ 0 };
static struct pinstage_buffer the_buffer;
static char slot[SLOT];
static struct ps_piece piece;

static struct ps_item range(uint64_t file_offset, uint64_t memory_offset, uint64_t length,
			    enum pinstage_route route)
{
	struct ps_item item = {
		.box = { .length = length,
			 .file.offset = file_offset,
			 .memory.offset = memory_offset },
		.file = the_file,
		.buffer = &the_buffer,
		.unit = 1,
		.alignment = PAGE,
		.route = route,
	};

	cr_assert(ps_box_normalise(&item.box));
	return item;
}

static struct ps_segment all_of(const struct ps_item *items, size_t count)
{
	struct ps_segment all = { .item = items, .route = items->route };

	for (size_t i = 0; i < count; i++)
		all.bytes += items[i].box.length * items[i].box.rows * items[i].box.planes;
	return all;
}

Test(plan, neighbouring_ranges_are_one_read_and_one_copy)
{
	struct ps_item items[] = { range(100, 0, 10, PINSTAGE_ROUTE_BUFFERED),
				   range(110, 10, 20, PINSTAGE_ROUTE_BUFFERED) };
	struct ps_segment segment = all_of(items, 2);

	ps_plan_piece(&segment, slot, SLOT, &piece);
	cr_assert_eq(piece.request_count, 1);
	cr_assert_eq(piece.requests[0].offset, 100);
	cr_assert_eq(piece.requests[0].length, 30);
	cr_assert_eq(piece.copy_op_count, 1);
	cr_assert_eq(piece.copy_ops[0].length, 30);
}

Test(plan, scattered_ranges_with_packed_destinations_cross_the_link_in_one_copy)
{
	struct ps_item items[] = { range(9000, 0, 10, PINSTAGE_ROUTE_BUFFERED),
				   range(50, 10, 20, PINSTAGE_ROUTE_BUFFERED),
				   range(700, 30, 5, PINSTAGE_ROUTE_BUFFERED) };
	struct ps_segment segment = all_of(items, 3);

	ps_plan_piece(&segment, slot, SLOT, &piece);
	cr_assert_eq(piece.request_count, 3);
	cr_assert_eq(piece.copy_op_count, 1);
	cr_assert_eq(piece.copy_ops[0].length, 35);
}

Test(plan, a_direct_range_that_starts_out_of_line_reads_no_block_twice)
{
	struct ps_item item = range(82, 0, 2 * SLOT, PINSTAGE_ROUTE_DIRECT);
	struct ps_segment segment = all_of(&item, 1);
	const uint64_t lengths[] = { SLOT, SLOT, PAGE };

	for (uint64_t i = 0; i < 3; i++) {
		ps_plan_piece(&segment, slot, SLOT, &piece);
		cr_assert_eq(piece.requests[0].offset, i * SLOT);
		cr_assert_eq(piece.requests[0].length, lengths[i]);
	}
	cr_assert_eq(piece.requests[0].needed, 82);
	cr_assert_eq(segment.bytes, 0);
}

Test(plan, a_host_buffer_is_read_into_without_a_slot)
{
	static char memory[64];
	struct ps_item item = range(5, 7, 20, PINSTAGE_ROUTE_BUFFERED);
	struct ps_segment segment = all_of(&item, 1);

	item.address = memory;
	ps_plan_piece(&segment, slot, SLOT, &piece);
	cr_assert_eq(piece.requests[0].data, memory + 7);
	cr_assert_eq(piece.copy_op_count, 0);
}

Test(plan, a_mapped_range_leaves_no_small_window_at_its_end)
{
	struct ps_item item = range(0, 0, 2001, PINSTAGE_ROUTE_MAPPED);
	struct ps_segment rest = all_of(&item, 1);

	for (int i = 0; i < 3; i++)
		cr_assert_eq(ps_plan_segment(&rest, SLOT, 1000).bytes, 667);
	cr_assert_eq(rest.bytes, 0);
}

static struct ps_item rows_of(uint64_t length, uint64_t rows, uint64_t file_stride, uint64_t pitch)
{
	struct ps_item item = range(0, 0, length, PINSTAGE_ROUTE_BUFFERED);

	item.box.rows = rows;
	item.box.file.row_stride = file_stride;
	item.box.memory.row_stride = pitch;
	item.gap = 256;
	return item;
}

Test(plan, close_rows_are_one_read_and_one_copy_that_ends_with_a_row)
{
	struct ps_item item = rows_of(90, 1000, 100, 128);
	struct ps_segment segment = all_of(&item, 1);

	ps_plan_piece(&segment, slot, SLOT, &piece);
	cr_assert_eq(piece.request_count, 1);
	cr_assert_eq(piece.requests[0].length, 326 * 100 + 90);
	cr_assert_eq(piece.copy_op_count, 1);
	cr_assert_eq(piece.copy_ops[0].rows, 327);
	cr_assert_eq(piece.copy_ops[0].host_stride, 100);
	cr_assert_eq(piece.copy_ops[0].memory_stride, 128);
}

Test(plan, distant_rows_are_a_read_each_and_still_one_copy)
{
	struct ps_item item = rows_of(90, 50, 90 + 257, 128);
	struct ps_segment segment = all_of(&item, 1);

	ps_plan_piece(&segment, slot, SLOT, &piece);
	cr_assert_eq(piece.request_count, 50);
	cr_assert_eq(piece.copy_op_count, 1);
	cr_assert_eq(piece.copy_ops[0].rows, 50);
	cr_assert_eq(piece.copy_ops[0].host_stride, 90);
}

Test(plan, a_cut_inside_a_row_keeps_the_rows_before_it_and_its_start)
{
	struct ps_item item = rows_of(90, 10, 90, 128);
	struct ps_segment segment = all_of(&item, 1);

	ps_plan_piece(&segment, slot, SLOT, &piece);
	ps_plan_cut(&piece, 3 * 90 + 7);
	cr_assert_eq(piece.copy_op_count, 2);
	cr_assert_eq(piece.copy_ops[0].rows, 3);
	cr_assert_eq(piece.copy_ops[1].offset, 3 * 128);
	cr_assert_eq(piece.copy_ops[1].host, slot + 3 * 90);
	cr_assert_eq(piece.copy_ops[1].rows * piece.copy_ops[1].length, 7);
}

static uint64_t below(unsigned int *seed, uint64_t limit)
{
	return (uint64_t)rand_r(seed) % limit;
}

/* Adds a box at *memory_end, and does to expected what loading it should. */
static struct ps_item random_box(unsigned int *seed, uint64_t *memory_end, const char *file,
				 char *expected)
{
	struct ps_item item =
		range(below(seed, FILE_BYTES / 4), *memory_end + below(seed, 2), 8,
		      below(seed, 2) ? PINSTAGE_ROUTE_DIRECT : PINSTAGE_ROUTE_BUFFERED);
	struct ps_box *box = &item.box;

	item.codec = below(seed, 2) ? ps_swap_codec(PINSTAGE_CONVERT_SWAP64) : NULL;
	item.decoder = item.codec ? PS_DECODE_IN_SLOT : PS_DECODE_NOWHERE;
	item.unit = item.codec ? 8 : 1;
	item.gap = below(seed, 2) * 256;
	box->length = 8 * (1 + below(seed, below(seed, 2) ? 4 : 1200));
	box->rows = 1 + below(seed, box->length < 64 ? 300 : 3);
	box->planes = 1 + below(seed, 2);
	box->file.row_stride = box->length + below(seed, 2) * below(seed, 600);
	box->memory.row_stride = box->length + below(seed, 2);
	box->file.plane_stride = box->rows * box->file.row_stride + below(seed, 2);
	box->memory.plane_stride = box->rows * box->memory.row_stride;
	for (uint64_t z = 0; z < box->planes; z++)
		for (uint64_t y = 0; y < box->rows; y++)
			memcpy(expected + box->memory.offset + z * box->memory.plane_stride +
				       y * box->memory.row_stride,
			       file + box->file.offset + z * box->file.plane_stride +
				       y * box->file.row_stride,
			       box->length);
	*memory_end = box->memory.offset + box->planes * box->memory.plane_stride;
	cr_assert(ps_box_normalise(box));
	return item;
}

static void carry_out(const char *file, char *memory)
{
	uint64_t payload = 0;

	cr_assert_gt(piece.source.bytes, 0);
	for (unsigned int i = 0; i < piece.request_count; i++) {
		const struct ps_request *read = &piece.requests[i];
		uint64_t at = (uint64_t)(read->data - slot);

		cr_assert_leq(at + read->length, SLOT);
		cr_assert(!read->direct || (at | read->offset | read->length) % PAGE == 0);
		memset(read->data, 0, read->length);
		memcpy(read->data, file + read->offset, read->needed);
		payload += piece.requests[i].payload;
	}
	cr_assert_eq(payload, piece.source.bytes);
	for (const struct ps_copy_op *op = piece.copy_ops;
	     op < piece.copy_ops + piece.copy_op_count; op++) {
		cr_assert(!op->codec || op->length % 8 == 0, "an element was cut");
		for (uint64_t row = 0; row < op->rows; row++)
			memcpy(memory + op->offset + row * op->memory_stride,
			       op->host + row * op->host_stride, op->length);
	}
}

Test(plan, random_boxes_arrive_as_a_plain_loop_would_put_them)
{
	static char file[FILE_BYTES], memory[FILE_BYTES], expected[FILE_BYTES];

	for (unsigned int i = 0, seed = 1; i < FILE_BYTES; i++)
		file[i] = (char)(1 + below(&seed, 255));
	for (unsigned int round = 0; round < 300; round++) {
		struct ps_item items[MAX_ITEMS];
		unsigned int seed = round;
		size_t count = 1 + below(&seed, MAX_ITEMS);
		uint64_t end = 0;

		memset(memory, 0, sizeof(memory));
		memset(expected, 0, sizeof(expected));
		for (size_t i = 0; i < count; i++)
			items[i] = random_box(&seed, &end, file, expected);
		for (struct ps_segment rest = all_of(items, count); rest.bytes;) {
			struct ps_segment segment = ps_plan_segment(&rest, 3 * SLOT + 5, SLOT);

			while (segment.bytes) {
				ps_plan_piece(&segment, slot, SLOT, &piece);
				carry_out(file, memory);
			}
		}
		cr_assert_eq(memcmp(memory, expected, sizeof(memory)), 0, "seed %u", round);
	}
}
