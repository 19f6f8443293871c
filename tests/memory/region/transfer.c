/* SPDX-License-Identifier: MIT */
/* Host memory in the transfers of any device's queue. */
#include "support/device/native.h"
#include "support/engine/setup.h"
#include "support/fault/inject.h"
#include "support/files/pipe.h"
#include "support/memory/region.h"

#include <stdatomic.h>
#include <string.h>

#define SIZE (MIB + 64 * KIB)

enum kind {
	DEVICE,
	ALLOCATED,
	READ_ONLY,
	ADOPTED,
	HOST,
	WRAPPED,
	KINDS
};

static struct pinstage_buffer *make_buffer(enum kind kind, uint64_t size)
{
	struct pinstage_buffer *buffer;

	if (kind == ALLOCATED)
		buffer = wrap_region(alloc_region(size, ATTACHED));
	else if (kind == READ_ONLY)
		buffer = wrap_region(
			alloc_region(size, REGION_OPTIONS(.flags = PINSTAGE_REGION_READ_ONLY,
							  .device = the_device())));
	else if (kind == ADOPTED)
		buffer = wrap_region(adopt_region(map_private(size + 1) + 1, size, UNATTACHED));
	else if (kind != WRAPPED)
		buffer = alloc_buffer(kind == HOST ? open_device("host") : the_device(), size);
	else {
		OK(pinstage_buffer_wrap_host(NULL, own_memory(size), size, &buffer));
		own_buffer(buffer);
	}
	fill_buffer(buffer, 0, GUARD, size);
	return buffer;
}

/* Each buffer gets these: a straight range, one that is converted, and a box. */
static const struct pinstage_extent parts[] = {
	{ .file_offset = 4096, .buffer_offset = 0, .length = 600 * KIB + 1, .rows = 1 },
	{ .file_offset = 610 * KIB + 82,
	  .buffer_offset = 620 * KIB + 3,
	  .length = 300 * KIB,
	  .rows = 1,
	  .conversion = PINSTAGE_CONVERT_SWAP32 },
	{ .file_offset = 920 * KIB + 1,
	  .buffer_offset = 930 * KIB,
	  .length = 1001,
	  .rows = 40,
	  .file_row_stride = 1500,
	  .buffer_row_stride = 2048 },
};

static void move_parts(uint8_t *file, uint8_t *buffer, bool saving)
{
	for (const struct pinstage_extent *part = parts; part < parts + COUNT(parts); part++) {
		uint64_t flip = part->conversion ? 3 : 0;

		for (uint64_t row = 0; row < part->rows; row++) {
			uint8_t *in_file = file + part->file_offset + row * part->file_row_stride;
			uint8_t *in_buffer =
				buffer + part->buffer_offset + row * part->buffer_row_stride;
			uint8_t *to = saving ? in_file : in_buffer,
				*from = saving ? in_buffer : in_file;

			for (uint64_t i = 0; i < part->length; i++)
				to[i] = from[i ^ flip];
		}
	}
}

static void load_and_save_every_kind(const struct setup *setup)
{
	struct sample *source = make_sample(KINDS * SIZE), *copy = make_sparse_sample(KINDS * SIZE);
	struct pinstage_file *file = open_file(source->path, setup->file_flags);
	uint8_t *loaded = make_filled(GUARD, KINDS * SIZE), *saved = own_memory(KINDS * SIZE);
	struct pinstage_extent extents[KINDS * COUNT(parts)];
	struct pinstage_buffer *buffers[KINDS];

	for (size_t kind = 0; kind < KINDS; kind++) {
		buffers[kind] = make_buffer(kind, SIZE);
		move_parts(source->bytes + kind * SIZE, loaded + kind * SIZE, false);
		move_parts(saved + kind * SIZE, loaded + kind * SIZE, true);
	}
	for (size_t i = 0; i < COUNT(extents); i++) {
		extents[i] = parts[i / KINDS];
		extents[i].struct_size = sizeof(extents[i]);
		extents[i].file = file;
		extents[i].file_offset += i % KINDS * SIZE;
		extents[i].buffer = buffers[i % KINDS];
	}
	finish(start_load(setup, extents, COUNT(extents)));
	if (setup->options.route <= PINSTAGE_ROUTE_BUFFERED) {
		file = open_file(copy->path, PINSTAGE_FILE_WRITE);
		for (size_t i = 0; i < COUNT(extents); i++)
			extents[i].file = file;
		finish(start_save(setup, extents, COUNT(extents)));
		CHECK_SAMPLE(copy, 0, saved, KINDS * SIZE);
	}
	for (size_t kind = 0; kind < KINDS; kind++) {
		note_case("kind %zu", kind);
		CHECK_BUFFER(buffers[kind], 0, loaded + kind * SIZE, SIZE);
	}
}

TEST(region_transfer, host_buffers_and_regions_mix_with_device_buffers_in_one_transfer)
{
	for_each_engine_and_route(SMALL_QUEUE, load_and_save_every_kind);
}

/* Where in memory the start of the file would be, and the bytes that went straight there. */
static _Atomic uintptr_t file_start;
static _Atomic uint64_t bytes_in_place;

static void count_in_place(struct io_request *request)
{
	if (request->address == file_start + request->offset)
		bytes_in_place += request->length;
}

static struct pinstage_transfer_info watch(const struct setup *setup, struct pinstage_extent extent,
					   bool saving)
{
	void *data;

	OK(pinstage_buffer_get_host(extent.buffer, &data));
	file_start = (uintptr_t)data + extent.buffer_offset - extent.file_offset;
	bytes_in_place = 0;
	intercept_io(count_in_place);
	return finish((saving ? start_save : start_load)(setup, &extent, 1));
}

static void move_in_place(struct setup setup, const struct sample *sample, enum kind kind,
			  const uint64_t numbers[3])
{
	uint64_t from = numbers[0], to = numbers[1], length = numbers[2];
	struct pinstage_extent extent =
		range(open_file(sample->path, 0), from, make_buffer(kind, SIZE), to, length);
	uint8_t *expected = make_filled(GUARD, SIZE);
	struct pinstage_transfer_info info = watch(&setup, extent, false);

	memcpy(expected + to, sample->bytes + from, length);
	CHECK_BUFFER(extent.buffer, 0, expected, SIZE);
	if (setup.options.route == PINSTAGE_ROUTE_BUFFERED) {
		struct sample *copy = make_sparse_sample(0);

		CHECK_EQ(bytes_in_place, length);
		extent.file = open_file(copy->path, PINSTAGE_FILE_WRITE);
		watch(&setup, extent, true);
		CHECK_EQ(bytes_in_place, length);
		CHECK_SAMPLE(copy, from, sample->bytes + from, length);
	} else if (kind == ALLOCATED && from % PAGE == to % PAGE) {
		int64_t whole_pages =
			(int64_t)((from + length) / PAGE * PAGE - round_up_to(from, PAGE));

		CHECK_LE(whole_pages, bytes_in_place);
		CHECK_LE(whole_pages, info.direct_bytes);
	}
}

static void move_ranges_in_place(const struct setup *setup, enum pinstage_route route)
{
	/* In the file, in the buffer, and the length. */
	static const uint64_t ranges[][3] = {
		{ 0, 0, MIB },
		{ 8192, 4096, MIB + 1 },
		{ 82, 4096 + 82, MIB },
		{ 82, 82, 100 },
		{ 82, 0, MIB + 4095 },
		{ 4096, 1, 4097 },
		{ 8192, 0, SIZE - 8192 - 5 },
	};
	static const enum kind kinds[] = { ALLOCATED, ADOPTED, WRAPPED };
	struct sample *sample = make_sample(SIZE - 5);
	struct setup routed = *setup;

	routed.options.route = route;
	for (size_t i = 0; i < COUNT(ranges) * COUNT(kinds); i++) {
		size_t scope = scope_open();

		note_case("route %d, range %zu, kind %d", route, i / COUNT(kinds),
			  kinds[i % COUNT(kinds)]);
		move_in_place(routed, sample, kinds[i % COUNT(kinds)], ranges[i / COUNT(kinds)]);
		scope_close(scope);
	}
}

static void move_buffered(const struct setup *setup)
{
	move_ranges_in_place(setup, PINSTAGE_ROUTE_BUFFERED);
}

static void move_direct(const struct setup *setup)
{
	move_ranges_in_place(setup, PINSTAGE_ROUTE_DIRECT);
}

TEST(region_transfer, buffered_reads_and_writes_use_host_memory_in_place)
{
	for_each_engine(ONE_LANE, move_buffered);
}

TEST(region_transfer, direct_reads_go_straight_into_an_allocated_region_that_is_aligned_alike)
{
	require_direct();
	for_each_engine(ONE_LANE, move_direct);
}

static void shorten(struct io_request *request)
{
	if (request->length > 70000)
		request->length = request->number % 2 ? 64 * KIB : 70000;
}

static void load_in_fits(const struct setup *setup)
{
	struct sample *sample = make_sample(SIZE);
	struct pinstage_buffer *buffer = make_buffer(ALLOCATED, SIZE);
	struct pinstage_extent extent =
		range(open_file(sample->path, setup->file_flags), 0, buffer, 0, SIZE);
	const uint8_t *bytes = make_random(SIZE);
	struct pipe *pipe = make_pipe_to_load();

	intercept_io(shorten);
	finish(start_load(setup, &extent, 1));
	CHECK_BUFFER(buffer, 0, sample->bytes, SIZE);
	extent.file = pipe->file;
	pipe_write_in_chunks(pipe, bytes, SIZE, 100001);
	finish(start_load(setup, &extent, 1));
	CHECK_BUFFER(buffer, 0, bytes, SIZE);
}

TEST(region_transfer, short_reads_and_pipes_fill_a_region_exactly)
{
	for_each_engine_and_route(ONE_LANE, load_in_fits);
}

TEST(region_transfer, a_load_into_a_region_follows_one_stream_and_precedes_another)
{
	struct side_stream before = native()->make_stream(the_device()),
			   after = native()->make_stream(the_device());
	struct setup setup = make_setup(ONE_LANE);
	struct job job = make_load(&setup, SIZE);
	struct pinstage_extent extent =
		range(job.extent.file, 0, make_buffer(ALLOCATED, SIZE), 0, SIZE);
	struct pinstage_transfer *transfer;
	void *data;

	OK(pinstage_buffer_get_host(extent.buffer, &data));
	setup.options.after = before.stream;
	block_stream(&before);
	transfer = start_load(&setup, &extent, 1);
	FAILS(pinstage_transfer_wait(transfer, A_WHILE), ETIMEDOUT);
	CHECK_BYTES(data, make_filled(GUARD, SIZE), SIZE);
	unblock_stream();
	OK(pinstage_transfer_precede(transfer, after.stream, WAIT_LIMIT));
	OK(pinstage_buffer_write(job.extent.buffer, 0, data, SIZE, after.stream));
	native()->finish(&after);
	CHECK_LOADED(job);
}
