/* SPDX-License-Identifier: MIT */
/* Boxes and conversions, against a plain loop. */
#include "support/model.h"
#include "support/scope.h"
#include "support/setup.h"

#include <inttypes.h>
#include <string.h>

#define BOXES 6		       /* in a transfer */
#define MOST_BYTES (768 * KIB) /* in a box */

struct box {
	struct pinstage_extent extent; /* without its places */
	struct side source, target;
};

static uint64_t end_of(const struct box *box, const struct side *side)
{
	return side_end(&box->extent, *side, box->extent.length);
}

/* Left out, exactly tight or padded; on the side that is read, also overlapping. */
static uint64_t random_stride(uint64_t *random, uint64_t tight, bool may_overlap)
{
	switch (below(random, may_overlap ? 5 : 4)) {
	case 0:
		return 0;
	case 1:
		return tight;
	case 2:
		return tight + 1 + below(random, 16);
	case 3:
		return tight + below(random, 6000);
	default:
		return 1 + below(random, tight + 1);
	}
}

static struct side random_side(uint64_t *random, struct pinstage_extent extent, uint64_t offset,
			       bool may_overlap)
{
	struct side side = { .row_stride = random_stride(random, extent.length, may_overlap) };

	extent.planes = 1;
	side.plane_stride =
		random_stride(random, side_end(&extent, side, extent.length), may_overlap);
	side.offset = offset;
	return side;
}

static struct box random_box(uint64_t *random, uint64_t target_offset)
{
	static const uint64_t longest[] = { 9, 300, 9000, MOST_BYTES };
	struct box box = { .extent.struct_size = sizeof(box.extent) };
	struct pinstage_extent *extent = &box.extent;

	extent->conversion = below(random, 2) ? (uint32_t)below(random, 4) : 0;
	extent->length = below(random, longest[below(random, COUNT(longest))]);
	extent->length -= extent->length % file_element(extent->conversion);
	extent->rows = below(random, 40);
	extent->planes = below(random, 5);
	while (side_end(extent, (struct side){ 0 }, extent->length) > MOST_BYTES) {
		if (extent->rows > extent->planes)
			extent->rows /= 2;
		else
			extent->planes /= 2;
	}
	box.source = random_side(random, *extent, below(random, 100000), true);
	box.target = random_side(random, *extent,
				 target_offset + below(random, 2) * below(random, 5000), false);
	return box;
}

static struct pinstage_extent to_extent(const struct box *box, struct pinstage_file *file,
					struct pinstage_buffer *buffer, bool saving)
{
	struct pinstage_extent extent = box->extent;

	extent.file = file;
	extent.buffer = buffer;
	set_sides(&extent, saving ? box->target : box->source, saving ? box->source : box->target);
	return extent;
}

/* The source is no larger than the boxes need, so that a read past them is out of bounds. */
static void move_boxes(const struct setup *setup, const struct box *boxes, bool saving)
{
	uint64_t source_size = 0,
		 target_size = end_of(&boxes[BOXES - 1], &boxes[BOXES - 1].target) + 100, total = 0;
	struct pinstage_extent extents[BOXES];
	struct pinstage_buffer *buffer;
	struct pinstage_file *file;
	struct sample *sample;
	uint8_t *in_buffer;

	for (size_t i = 0; i < BOXES; i++)
		if (source_size < end_of(&boxes[i], &boxes[i].source))
			source_size = end_of(&boxes[i], &boxes[i].source);
	sample = make_sample(saving ? target_size : source_size);
	file = open_file(sample->path, saving ? PINSTAGE_FILE_WRITE : setup->file_flags);
	in_buffer = make_random(saving ? source_size : target_size);
	buffer = make_buffer_holding(in_buffer, saving ? source_size : target_size);
	for (size_t i = 0; i < BOXES; i++) {
		extents[i] = to_extent(&boxes[i], file, buffer, saving);
		total += move_plainly(&extents[i], saving, sample->bytes, in_buffer);
	}
	CHECK_EQ(finish((saving ? start_save : start_load)(setup, extents, BOXES)).total_bytes,
		 total);
	CHECK_BUFFER(buffer, 0, in_buffer, pinstage_buffer_size(buffer));
	CHECK_SAMPLE(sample, 0, sample->bytes, sample->size);
}

static void move_random_boxes(const struct setup *setup, int transfers, bool saving)
{
	static uint64_t seed;

	while (transfers--) {
		uint64_t random = ++seed, target_offset = 0;
		size_t scope = scope_open();
		struct box boxes[BOXES];

		note_case("seed %" PRIu64, seed);
		for (size_t i = 0; i < BOXES; i++) {
			boxes[i] = random_box(&random, target_offset);
			target_offset = end_of(&boxes[i], &boxes[i].target);
		}
		move_boxes(setup, boxes, saving);
		scope_close(scope);
	}
}

static void load_random_boxes(const struct setup *setup)
{
	move_random_boxes(setup, 6, false);
}

static void save_random_boxes(const struct setup *setup)
{
	move_random_boxes(setup, 20, true);
}

TEST(boxes, random_ones_load_as_a_plain_loop_would)
{
	for_each_engine_and_route(SMALL_QUEUE, load_random_boxes);
	for_each_engine_and_route(SMALLEST_QUEUE, load_random_boxes);
	for_each_engine(DEFAULT_QUEUE, load_random_boxes);
}

TEST(boxes, random_ones_save_as_a_plain_loop_would)
{
	for_each_engine(SMALL_QUEUE, save_random_boxes);
	for_each_engine(SMALLEST_QUEUE, save_random_boxes);
}

TEST(boxes, a_column_of_big_endian_numbers_arrives_packed_and_swapped)
{
	static const char table[] = "--ab12..cd34..ef56..";
	struct setup setup = make_setup(SMALL_QUEUE);
	struct job job = make_load(&setup, strlen(table));

	sample_write(job.sample, 0, table, strlen(table));
	job.extent.file_offset = 2;
	job.extent.length = 4;
	job.extent.rows = 3;
	job.extent.file_row_stride = 6;
	job.extent.conversion = PINSTAGE_CONVERT_SWAP16;
	finish(start_load(&setup, &job.extent, 1));
	CHECK_BUFFER(job.extent.buffer, 0, "ba21dc43fe65\xee", 13);
}
