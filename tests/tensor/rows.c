/* SPDX-License-Identifier: MIT */
/* These tests gather and store rows of raw arrays, against a loop over the rows. */
#include "support/fault/inject.h"
#include "support/memory/mappings.h"
#include "support/tensor/catalogue.h"

#include <inttypes.h>
#include <string.h>
#include <sys/syscall.h>

#define ROWS 500
#define HEADER 13

struct table {
	struct sample *sample;
	struct pinstage_tensors *tensors;
	uint64_t width;
};

static struct table make_table(const struct setup *setup, uint64_t width)
{
	struct table table = { .sample = make_sample(HEADER + ROWS * width + 1), .width = width };
	struct pinstage_raw_array array = SIZED(pinstage_raw_array, .dtype = "U8", .rank = 2,
						.shape = NUMBERS(ROWS, width), .offset = HEADER);
	struct pinstage_tensors_options options =
		SIZED(pinstage_tensors_options, .flags = setup->file_flags & PINSTAGE_FILE_IMMUTABLE
								 ? PINSTAGE_TENSORS_IMMUTABLE
								 : 0);

	OK(pinstage_tensors_open_raw(table.sample->path, &array, &options, &table.tensors));
	own_tensors(table.tensors);
	return table;
}

/* The target's buffer is guarded, and has one byte more than the rows need. */
static struct pinstage_tensor_target random_rows(const struct table *table, uint64_t count)
{
	int64_t *ids = own_memory(count * sizeof(*ids));
	uint64_t random = count + table->width;

	note_more(", %" PRIu64 " rows of %" PRIu64, count, table->width);
	for (uint64_t i = 0; i < count; i++)
		ids[i] = (int64_t)below(&random, 2 * (uint64_t)ROWS) - ROWS;
	return TARGET(.buffer = make_guarded_buffer(count * table->width + 1), .ids = ids,
		      .id_count = count);
}

static uint8_t *row_of(const struct table *table, int64_t id)
{
	return table->sample->bytes + HEADER + (uint64_t)(id + ROWS) % ROWS * table->width;
}

static void check_gather(const struct setup *setup, const struct table *table, uint64_t count)
{
	struct pinstage_tensor_target target = random_rows(table, count);
	uint8_t *expected = make_filled(GUARD, count * table->width + 1);

	for (uint64_t i = 0; i < count; i++)
		memcpy(expected + i * table->width, row_of(table, target.ids[i]), table->width);
	OK(try_tensor_load(setup, table->tensors, &target, 1));
	CHECK_BUFFER(target.buffer, 0, expected, count * table->width + 1);
}

static void gather_short_and_long_rows(const struct setup *setup)
{
	static const uint64_t widths[] = { 1, 301, 9001 }, counts[] = { 20000, 5000, 200 };

	for (size_t i = 0; i < COUNT(widths); i++) {
		struct table table = make_table(setup, widths[i]);

		check_gather(setup, &table, 3);
		check_gather(setup, &table, counts[i]);
	}
}

TEST(tensor_rows, a_gather_gives_the_rows_of_its_ids)
{
	for_each_engine_and_route(SMALL_QUEUE, gather_short_and_long_rows);
}

TEST(tensor_rows, a_gather_copies_cached_rows_without_a_read_for_each)
{
	struct setup setup = make_setup(ONE_LANE);
	struct table table = make_table(&setup, 100);
	const struct sample *sample = table.sample;

	if (!lock_memory(map_memory(sample->size, PROT_READ, MAP_SHARED, sample->fd), sample->size))
		skip("needs lockable memory, to keep a file cached");
	intercept_io(NULL);
	check_gather(&setup, &table, 2000);
	CHECK_LE(io_requests_seen(), 10);
}

TEST(tensor_rows, a_gather_reads_its_rows_where_the_kernel_refuses_to_copy_them)
{
	struct setup setup;
	struct table table;

	on_the_host_only();
	refuse_system_call(SYS_process_vm_writev, EPERM);
	setup = make_setup(ONE_LANE);
	table = make_table(&setup, 100);
	intercept_io(NULL);
	check_gather(&setup, &table, 2000);
	CHECK_LE(1900, io_requests_seen());
}

static void fail_read(struct io_request *request)
{
	request->error = EIO;
}

TEST(tensor_rows, a_gather_of_uncached_rows_is_right_or_names_its_file)
{
	struct setup setup = make_setup(ONE_LANE);
	struct table table = make_table(&setup, 9001);
	struct pinstage_tensor_target target = random_rows(&table, 100);

	sample_evict(table.sample);
	check_gather(&setup, &table, 100);
	intercept_io(fail_read);
	FAILS(try_tensor_load(&setup, table.tensors, &target, 1), EIO);
	MENTIONS(table.sample->path);
}

static void store_and_gather(const struct setup *setup)
{
	struct table table = make_table(setup, 301);
	struct pinstage_tensor_target target = random_rows(&table, 700);
	const uint8_t *rows = make_random(700 * table.width);

	target.buffer = make_buffer_holding(rows, 700 * table.width);
	for (uint64_t i = 0; i < target.id_count; i++)
		memcpy(row_of(&table, target.ids[i]), rows + i * table.width, table.width);
	OK(pinstage_tensors_store(setup->queue, table.tensors, &target, NULL));
	OK(pinstage_tensors_sync(table.tensors, 0));
	CHECK_SAMPLE(table.sample, 0, table.sample->bytes, table.sample->size);
	check_gather(setup, &table, 100);

	sample_write(table.sample, 70000, "x", 1);
	FAILS(pinstage_tensors_store(setup->queue, table.tensors, &target, NULL), ESTALE);
	FAILS(try_tensor_load(setup, table.tensors, &target, 1), ESTALE);
}

TEST(tensor_rows, a_store_keeps_the_last_row_of_each_id_and_its_catalogue_fresh)
{
	for_each_engine(SMALL_QUEUE, store_and_gather);
}

TEST(tensor_rows, bad_rows_are_refused_and_nothing_is_stored)
{
	struct setup setup = make_setup(ONE_LANE);
	struct table table = make_table(&setup, 4);
	struct pinstage_buffer *buffer = make_guarded_buffer(8);
	const struct {
		struct pinstage_tensor_target target;
		int errnum;
	} cases[] = {
		{ TARGET(.buffer = buffer, .ids = (int64_t[]){ 0, ROWS }, .id_count = 2), ERANGE },
		{ TARGET(.buffer = buffer, .ids = (int64_t[]){ INT64_MIN }, .id_count = 1),
		  ERANGE },
		{ TARGET(.buffer = buffer, .ids = (int64_t[]){ 5, 1, 3 }, .id_count = 3), ERANGE },
		{ TARGET(.buffer = buffer, .ids = (int64_t[]){ 0 }, .id_count = 1, .id_axis = 2),
		  EINVAL },
		{ TARGET(.buffer = buffer, .id_count = 1), EINVAL },
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		note_case("case %zu", i);
		FAILS(try_tensor_load(&setup, table.tensors, &cases[i].target, 1), cases[i].errnum);
		FAILS(pinstage_tensors_store(setup.queue, table.tensors, &cases[i].target, NULL),
		      cases[i].errnum);
	}
	FAILS(pinstage_tensors_store(setup.queue, table.tensors,
				     &TARGET(.buffer = buffer, .cast = "F16"), NULL),
	      EINVAL);
	CHECK_FILLED(buffer, 0, GUARD, 8);
	CHECK_SAMPLE(table.sample, 0, table.sample->bytes, table.sample->size);
}
