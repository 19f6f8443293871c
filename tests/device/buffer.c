/* SPDX-License-Identifier: MIT */
/* Device memory, and copies between it and the host's. */
#include "support/device/native.h"
#include "support/device/objects.h"
#include "support/device/standin.h"
#include "support/engine/setup.h"
#include "support/fault/inject.h"
#include "support/files/sample.h"
#include "support/harness/scope.h"

#include <string.h>

#define SIZE (MIB + 13)

TEST(buffer, writes_and_reads_touch_only_their_range)
{
	const uint64_t ranges[][2] = { { 0, 0 },	{ SIZE, 0 },  { 0, 1 },
				       { SIZE - 1, 1 }, { 82, 4097 }, { 0, SIZE } };
	uint8_t *const hosts[] = { own_memory(SIZE + 2), make_pinned(SIZE + 2) };

	for (size_t i = 0; i < 2 * COUNT(ranges); i++) {
		uint64_t offset = ranges[i / 2][0], length = ranges[i / 2][1];
		struct pinstage_buffer *buffer = make_guarded_buffer(SIZE);
		uint8_t *host = hosts[i % 2], *expected = make_filled(GUARD, SIZE);

		note_case("range %zu, %s", i / 2, i % 2 ? "pinned" : "pageable");
		CHECK_EQ(pinstage_buffer_size(buffer), SIZE);
		CHECK(pinstage_buffer_device(buffer) == the_device());
		memcpy(expected + offset, make_random(length), length);
		memcpy(host + 1, expected + offset, length);
		OK(pinstage_buffer_write(buffer, offset, host + 1, length, NULL));
		memset(host, 0, SIZE + 2);
		CHECK_BUFFER(buffer, 0, expected, SIZE);

		OK(pinstage_buffer_read(buffer, offset, host + 1, length, NULL));
		CHECK_BYTES(host + 1, expected + offset, length);
		CHECK(host[0] == 0 && host[length + 1] == 0);
	}
}

TEST(buffer, a_range_that_leaves_it_is_refused)
{
	const uint64_t ranges[][2] = {
		{ 0, 101 }, { 100, 1 }, { 101, 0 }, { UINT64_MAX, 2 }, { 2, UINT64_MAX }
	};
	struct pinstage_buffer *buffer = make_guarded_buffer(100),
			       *empty = alloc_buffer(the_device(), 0);
	uint8_t *host = own_memory(101);

	for (size_t i = 0; i < COUNT(ranges); i++) {
		note_case("range %zu", i);
		FAILS(pinstage_buffer_write(buffer, ranges[i][0], host, ranges[i][1], NULL),
		      ERANGE);
		FAILS(pinstage_buffer_read(buffer, ranges[i][0], host, ranges[i][1], NULL), ERANGE);
		MENTIONS_NUMBER(100);
	}
	CHECK_FILLED(buffer, 0, GUARD, 100);
	CHECK_EQ(pinstage_buffer_size(empty), 0);
	OK(pinstage_buffer_write(empty, 0, host, 0, NULL));
	FAILS(pinstage_buffer_read(empty, 0, host, 1, NULL), ERANGE);
}

static void check_mentions_both_sizes(uint64_t size, const struct pinstage_device_info *info)
{
	MENTIONS_NUMBER(size);
	CHECK(mentions_number(info->max_buffer_bytes) || mentions_number(info->memory_bytes));
}

static void load_the_last_slab(const struct sample *sample)
{
	struct setup setup = make_setup(ONE_LANE);
	const uint8_t *bytes = make_random(SIZE);
	struct pinstage_extent extent = range(open_file(sample->path, 0), sample->size - SIZE,
					      make_guarded_buffer(SIZE), 0, SIZE);

	sample_write(sample, extent.file_offset, bytes, SIZE);
	finish(start_load(&setup, &extent, 1));
	CHECK_BUFFER(extent.buffer, 0, bytes, SIZE);
}

TEST(buffer, one_too_large_for_the_device_is_refused_with_both_sizes_and_slabs_of_it_load)
{
	struct pinstage_device_info info = device_info(the_device());
	const uint64_t sizes[] = { info.max_buffer_bytes + 1, 2 * info.memory_bytes, UINT64_MAX };
	struct sample *huge = make_sparse_sample(sizes[1]);
	struct pinstage_buffer *buffer = NULL;

	for (size_t i = 0; i < COUNT(sizes); i++) {
		FAILS(pinstage_buffer_alloc(the_device(), sizes[i], &buffer), ENOMEM);
		check_mentions_both_sizes(sizes[i], &info);
	}
	intercept_io(NULL);
	FAILS(pinstage_buffer_load(the_device(), huge->path, &buffer), ENOMEM);
	check_mentions_both_sizes(huge->size, &info);
	MENTIONS(huge->path);
	CHECK_EQ(io_requests_seen(), 0);
	CHECK(!buffer);
	load_the_last_slab(huge);
}

TEST(buffer, copies_on_a_stream_wait_their_turn_and_the_caller_does_not)
{
	struct side_stream side = native()->make_stream(the_device());
	struct pinstage_buffer *buffer = make_guarded_buffer(SIZE);
	uint8_t *source = make_pinned(SIZE), *result = make_pinned(SIZE);
	uint8_t *expected = make_filled(0x11, SIZE);

	memcpy(expected + 82, memcpy(source, make_random(5000), 5000), 5000);
	block_stream(&side);
	native()->fill(&side, buffer, 0x11);
	OK(pinstage_buffer_write(buffer, 82, source, 5000, side.stream));
	OK(pinstage_buffer_read(buffer, 0, result, SIZE, side.stream));
	CHECK_BYTES(result, own_memory(SIZE), SIZE);
	unblock_stream();
	native()->finish(&side);
	CHECK_BYTES(result, expected, SIZE);

	/* The stand-in takes pageable memory on a stream for a mistake. */
	if (standin())
		return;
	source = make_random(SIZE);
	result = own_memory(SIZE);
	OK(pinstage_buffer_write(buffer, 0, source, SIZE, side.stream));
	OK(pinstage_buffer_read(buffer, 0, result, SIZE, side.stream));
	native()->finish(&side);
	CHECK_BYTES(result, source, SIZE);
}
