/* SPDX-License-Identifier: MIT */
/* Straight ranges: exact bytes, and none outside the destination. */
#include "support/engine/scatter.h"
#include "support/engine/setup.h"
#include "support/harness/scope.h"

#include <inttypes.h>
#include <string.h>

#define MARGIN 8192

static void move_range(const struct setup *setup, struct sample *source, uint64_t offset,
		       uint64_t length)
{
	size_t scope = scope_open();
	uint64_t size = offset + length + MARGIN, shifted = offset + 1;
	struct pinstage_extent extent =
		range(open_file(source->path, setup->file_flags), offset, make_guarded_buffer(size),
		      length % 2 ? shifted : offset, length);
	uint8_t *expected = make_filled(GUARD, size);
	struct sample *target = make_sample(size);

	note_case("%" PRIu64 " bytes at %" PRIu64, length, offset);
	CHECK_EQ(finish(start_load(setup, &extent, 1)).total_bytes, length);
	memcpy(expected + extent.buffer_offset, source->bytes + offset, length);
	CHECK_BUFFER(extent.buffer, 0, expected, size);

	extent.file = open_file(target->path, PINSTAGE_FILE_WRITE);
	CHECK_EQ(finish(start_save(setup, &extent, 1)).total_bytes, length);
	memcpy(target->bytes + offset, source->bytes + offset, length);
	CHECK_SAMPLE(target, 0, target->bytes, size);
	CHECK_EQ(sample_size_now(target), size);
	scope_close(scope);
}

static void move_awkward_ranges(const struct setup *setup)
{
	uint64_t slot = queue_info(setup->queue).slot_bytes;
	const uint64_t lengths[] = { 0, 1, 4095, 4096, 4097, slot - 1, slot, slot + 1, MIB + 7 };
	const uint64_t offsets[] = { 0, 82, 4096 };
	struct sample *source = make_sample(2 * MIB + 1001);

	for (size_t l = 0; l < COUNT(lengths); l++) {
		for (size_t o = 0; o < COUNT(offsets); o++)
			move_range(setup, source, offsets[o], lengths[l]);
		move_range(setup, source, source->size - lengths[l], lengths[l]);
	}
}

TEST(ranges, awkward_lengths_at_awkward_offsets_arrive_exactly)
{
	for_each_engine_and_route(SMALL_QUEUE, move_awkward_ranges);
}

/* Each is large enough for the mapped route, and lies across a power of two. */
#define MARK_BYTES (600 * KIB + 1)
static const uint64_t marks[] = { 2 * GIB - 300 * KIB - 7, 4 * GIB - 300 * KIB - 7, 4 * GIB + MIB };

static void move_marks_of_a_file(const struct setup *setup)
{
	struct sample *source = make_sparse_sample(5 * GIB), *target = make_sparse_sample(0);
	uint8_t *bytes = make_random(COUNT(marks) * MARK_BYTES);
	struct pinstage_buffer *buffer = make_guarded_buffer(COUNT(marks) * MARK_BYTES);
	struct pinstage_extent loads[COUNT(marks)], saves[COUNT(marks)];

	for (size_t i = 0; i < COUNT(marks); i++)
		sample_write(source, marks[i], bytes + i * MARK_BYTES, MARK_BYTES);
	for (size_t i = 0; i < COUNT(marks); i++) {
		loads[i] = saves[i] = range(open_file(source->path, setup->file_flags), marks[i],
					    buffer, i * MARK_BYTES, MARK_BYTES);
		saves[i].file = open_file(target->path, PINSTAGE_FILE_WRITE);
	}
	finish(start_load(setup, loads, COUNT(marks)));
	CHECK_BUFFER(buffer, 0, bytes, COUNT(marks) * MARK_BYTES);
	finish(start_save(setup, saves, COUNT(marks)));
	for (size_t i = 0; i < COUNT(marks); i++)
		CHECK_SAMPLE(target, marks[i], bytes + i * MARK_BYTES, MARK_BYTES);
	CHECK_EQ(sample_size_now(target), marks[2] + MARK_BYTES);

	note_case("two marks as rows of a box");
	loads[0].rows = 2;
	loads[0].file_row_stride = marks[2] - marks[0];
	finish(start_load(setup, loads, 1));
	CHECK_BUFFER(buffer, MARK_BYTES, bytes + 2 * MARK_BYTES, MARK_BYTES);
}

TEST(ranges, marks_around_2_and_4_gib_of_a_file_arrive_exactly)
{
	for_each_engine_and_route(SMALL_QUEUE, move_marks_of_a_file);
}

static struct pinstage_buffer *huge_buffer;

static void make_huge_buffer(void)
{
	uint64_t size = marks[2] + MARK_BYTES + MARGIN;
	struct pinstage_buffer *buffer;
	int err = pinstage_buffer_alloc(the_device(), size, &buffer);

	if (err == -ENOMEM)
		skip("needs a buffer of more than 4 GiB");
	OK(err);
	huge_buffer = own_buffer(buffer);
}

static void move_marks_of_a_buffer(const struct setup *setup)
{
	for (size_t i = 0; i < COUNT(marks); i++) {
		struct job load = make_load(setup, MARK_BYTES), save = make_save(MARK_BYTES);
		uint8_t *expected = make_filled(GUARD, MARK_BYTES + 2 * MARGIN);

		note_case("mark %zu", i);
		fill_buffer(huge_buffer, marks[i] - MARGIN, GUARD, MARK_BYTES + 2 * MARGIN);
		load.extent.buffer = save.extent.buffer = huge_buffer;
		load.extent.buffer_offset = save.extent.buffer_offset = marks[i];
		finish(start_load(setup, &load.extent, 1));
		save.bytes = memcpy(expected + MARGIN, load.bytes, MARK_BYTES);
		CHECK_BUFFER(huge_buffer, marks[i] - MARGIN, expected, MARK_BYTES + 2 * MARGIN);
		finish(start_save(setup, &save.extent, 1));
		CHECK_SAVED(save);
	}
}

TEST(ranges, marks_around_2_and_4_gib_of_a_buffer_arrive_exactly)
{
	make_huge_buffer();
	/* Where an offset that was cut to 32 bits would land. */
	fill_buffer(huge_buffer, 0, GUARD, 2 * MIB);
	for_each_engine_and_route(SMALL_QUEUE, move_marks_of_a_buffer);
	CHECK_FILLED(huge_buffer, 0, GUARD, 2 * MIB);
}

TEST(ranges, one_range_of_more_than_4_gib_arrives_within_the_default_budget)
{
	struct sample *sample = make_sparse_sample(marks[2] + MARK_BYTES);
	const uint8_t *bytes = make_random(MARK_BYTES + COUNT(marks));
	struct pinstage_extent extent;
	struct setup setup;

	if (!on_real_gpu())
		skip("needs a GPU, or it would fill the host's memory twice over");
	make_huge_buffer();
	setup = make_setup(DEFAULT_QUEUE);
	for (size_t i = 0; i < COUNT(marks); i++)
		sample_write(sample, marks[i], bytes + i, MARK_BYTES);
	extent = range(open_file(sample->path, 0), 0, huge_buffer, 0, sample->size);
	for (uint32_t route = PINSTAGE_ROUTE_BUFFERED; route <= PINSTAGE_ROUTE_MAPPED; route++) {
		note_case("route %u", route);
		for (size_t i = 0; i < COUNT(marks); i++)
			fill_buffer(huge_buffer, marks[i], GUARD, MARK_BYTES);
		setup.options.route = route;
		CHECK_EQ(finish(start_load(&setup, &extent, 1)).total_bytes, sample->size);
		for (size_t i = 0; i < COUNT(marks); i++)
			CHECK_BUFFER(huge_buffer, marks[i], bytes + i, MARK_BYTES);
	}
	CHECK_LE(queue_info(setup.queue).pinned_bytes, 256 * MIB);
}

static struct sample *large_sample;

static void move_the_large_sample(const struct setup *setup)
{
	struct pinstage_extent extent =
		range(open_file(large_sample->path, setup->file_flags), 0,
		      make_guarded_buffer(large_sample->size), 0, large_sample->size);

	finish(start_load(setup, &extent, 1));
	CHECK_BUFFER(extent.buffer, 0, large_sample->bytes, large_sample->size);
	if (setup->options.route == PINSTAGE_ROUTE_AUTO)
		save_and_check(setup, 28824000);
}

static void stream_through_the_budget(const struct setup *setup)
{
	struct pinstage_queue_info info;

	move_the_large_sample(setup);
	info = queue_info(setup->queue);
	CHECK_LE(info.pinned_bytes, MIB);
	CHECK_LE(info.max_lanes * info.slot_bytes * info.slots_per_lane, MIB);
}

TEST(ranges, sixty_four_mib_stream_through_one_mib_of_pinned_memory)
{
	large_sample = make_sample(64 * MIB);
	for_each_engine_and_route(SIZED(pinstage_queue_options, .max_pinned_bytes = MIB),
				  stream_through_the_budget);
}

TEST(ranges, a_large_file_is_shared_out_among_lanes_with_full_slots)
{
	large_sample = make_sample(45 * MIB + 4099);
	for_each_engine_and_route(SIZED(pinstage_queue_options, .max_lanes = 5),
				  move_the_large_sample);
}

#define FILES UINT64_C(80)
#define RANGES UINT64_C(24) /* of each file */
#define RANGE_BYTES UINT64_C(1021)

/* Even files arrive as they are in one buffer; the ranges of odd ones, reversed, in another. */
static void load_many_files(const struct setup *setup)
{
	const uint64_t count = FILES * RANGES, size = count / 2 * RANGE_BYTES;
	struct pinstage_buffer *buffers[] = { make_guarded_buffer(size),
					      make_guarded_buffer(size) };
	uint8_t *expected[] = { own_memory(size), own_memory(size) };
	struct pinstage_extent *extents = own_memory(count * sizeof(*extents));
	struct pinstage_transfer *transfer;

	for (uint64_t f = 0; f < FILES; f++) {
		struct sample *sample = make_sample(RANGES * RANGE_BYTES);
		struct pinstage_file *file = open_file(sample->path, setup->file_flags);

		for (uint64_t r = 0; r < RANGES; r++) {
			uint64_t to = (f / 2 * RANGES + (f % 2 ? RANGES - 1 - r : r)) * RANGE_BYTES;

			extents[f * RANGES + r] =
				range(file, r * RANGE_BYTES, buffers[f % 2], to, RANGE_BYTES);
			memcpy(expected[f % 2] + to, sample->bytes + r * RANGE_BYTES, RANGE_BYTES);
		}
	}
	shuffle_extents(extents, count / 2);
	transfer = start_load(setup, extents, count);
	/* The transfer has a copy. */
	memset(extents, 0xff, count * sizeof(*extents));
	CHECK_EQ(finish(transfer).total_bytes, 2 * size);
	CHECK_BUFFER(buffers[0], 0, expected[0], size);
	CHECK_BUFFER(buffers[1], 0, expected[1], size);
}

TEST(ranges, many_ranges_of_many_files_go_in_one_submission)
{
	for_each_engine_and_route(SMALL_QUEUE, load_many_files);
}

/* A file that comes and goes may get the number, or the address, of the one before it. */
static void load_files_in_turn(const struct setup *setup)
{
	for (int round = 0; round < 10; round++) {
		size_t scope = scope_open();

		load_and_check(setup, 300 * KIB);
		scope_close(scope);
	}
}

TEST(ranges, a_queue_never_mistakes_a_new_file_for_one_that_was_released)
{
	for_each_engine_and_route(ONE_LANE, load_files_in_turn);
}
