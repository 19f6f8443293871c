/* SPDX-License-Identifier: MIT */
/* Records of varying size. */
#include "support/loader/fixture.h"

#define BODY (256 * KIB) /* of each file, behind its header */
#define RECORDS 120
#define BATCH 8

static struct pinstage_field make_table_field(const struct pinstage_record *table, uint64_t count)
{
	static const uint64_t headers[] = { 82, 0, 4096 };
	struct pinstage_field field =
		FIELD(.header_bytes = headers, .table = table, .table_count = count);

	for (size_t i = 0; i < COUNT(headers); i++)
		add_file(&field, make_sample(headers[i] + BODY));
	return field;
}

static void load_a_short_table(const struct setup *setup)
{
	static const struct pinstage_record table[] = {
		{ 1, 6, 5 }, { 0, 0, 0 }, { 1, 5, 1 }, { 1, 0, 5 }, { 2, BODY, 0 },
	};
	static const uint64_t offsets[] = { 0, 5, 5, 6, 11, 11 };
	struct pinstage_field field = make_table_field(table, COUNT(table));
	struct sample *words = make_sparse_sample(0);
	struct pinstage_batch_field_info info;
	struct loader_fixture fixture;

	note_case("a short table");
	sample_write(words, 0, "world hello", 11);
	field.paths = (const char *[]){ field.paths[0], words->path, field.paths[2] };
	fixture = make_loader_fixture(setup, &field, 1, LOADER(.batch_size = BATCH, .prefetch = 1));
	info = field_info(own_batch(take(&fixture)), 0);
	CHECK_EQ(info.bytes, 11);
	CHECK_BUFFER(info.buffer, 0, "hello world", 11);
	CHECK_BYTES(info.offsets, offsets, sizeof(offsets));
	CHECK_BUFFER(info.offset_buffer, 0, offsets, sizeof(offsets));
}

/*
 * The first batch is empty. One in the middle is far above the average, so that a ring which is
 * sized by that has to grow. Records overlap, and all lengths are even.
 */
static struct pinstage_record *make_table(void)
{
	struct pinstage_record *table = own_memory(RECORDS * sizeof(*table));
	uint64_t random = 1;

	for (uint64_t i = 0; i < RECORDS; i++) {
		table[i].file = below(&random, 3);
		if (i / BATCH == 9)
			table[i].length = BODY - 2 * below(&random, 2);
		else if (i >= BATCH && below(&random, 5))
			table[i].length = 2 * below(&random, 3 * i);
		table[i].offset = below(&random, BODY - table[i].length + 1);
	}
	return table;
}

static void load_a_long_table(const struct setup *setup)
{
	struct pinstage_field fields[3] = { make_table_field(make_table(), RECORDS),
					    make_field(4, RECORDS) };
	struct pinstage_batch *held;
	struct loader_fixture fixture;

	note_case("in order, while a small batch is held");
	fields[2] = fields[0];
	fields[2].flags = PINSTAGE_FIELD_HOST_COPY;
	fields[2].conversion = PINSTAGE_CONVERT_I16_TO_32;
	fixture = make_loader_fixture(setup, fields, 3, LOADER(.batch_size = BATCH, .prefetch = 2));
	check_next(&fixture, 0, 0, 1);
	held = own_batch(take(&fixture));
	check_rest_of_epoch(&fixture, 0, 2 * BATCH);
	check_batch(&fixture, held, 0, BATCH);

	note_case("shuffled, and padded for the last of three ranks");
	fixture = make_loader_fixture(
		setup, fields, 2,
		LOADER(.flags = PINSTAGE_LOADER_SHUFFLE | PINSTAGE_LOADER_PAD_REMAINDER,
		       .batch_size = 35, .rank = 2, .world = 3, .prefetch = 1));
	check_rest_of_epoch(&fixture, 0, 0);

	note_case("the largest record, over and over");
	fixture =
		make_loader_fixture(setup, fields, 1,
				    LOADER(.order = (const uint64_t[]){ 20, 21, 22, 72, 72, 72, 0 },
					   .order_count = 7, .batch_size = 3, .prefetch = 1));
	check_rest_of_epoch(&fixture, 0, 0);
}

static void load_tables(const struct setup *setup)
{
	load_a_short_table(setup);
	load_a_long_table(setup);
}

TEST(loader_tables, records_of_any_length_arrive_packed_with_their_offsets_on_every_route)
{
	for_each_loader_route(load_tables);
}
