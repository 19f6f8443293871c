/* SPDX-License-Identifier: MIT */
/* Loaders of several sources. tests/python/batches/test_mix.py has the model of their order. */
#include "support/loader/fixture.h"

#include <string.h>

#define SOURCES 3

static int try_mix(const struct setup *setup, const struct pinstage_field *fields,
		   const uint64_t *shares, struct pinstage_loader_options options)
{
	struct pinstage_loader *loader = NULL;
	int err = pinstage_loader_create_mix(setup->queue, fields, 1, shares, 2, &options, &loader);

	pinstage_loader_release(loader);
	return err;
}

static void check_column(const struct pinstage_batch *batch, const struct pinstage_field *fields,
			 uint64_t column)
{
	struct pinstage_batch_info info = batch_info(batch);
	struct pinstage_batch_field_info got = field_info(batch, column);
	uint8_t *expected = own_memory(got.bytes + 1);
	uint64_t size = 0;

	for (uint64_t i = 0; i < info.count; i++) {
		struct packed record = model_pack(&fields[2 * (uint64_t)info.sources[i] + column],
						  &info.records[i], 1);

		CHECK(size + record.size <= got.bytes);
		if (got.offsets)
			CHECK_EQ(got.offsets[i], size);
		memcpy(expected + size, record.bytes, record.size);
		size += record.size;
	}
	CHECK_EQ(got.bytes, size);
	CHECK_BUFFER(got.buffer, 0, expected, size);
}

/* Each source has 64 bytes of 64-bit numbers, and 64-bit numbers in records of any length. */
static void describe_source(struct pinstage_field *fields, uint64_t stored_bytes,
			    uint32_t conversion, uint64_t records)
{
	struct pinstage_record *table = own_memory(records * sizeof(*table));

	fields[0] = make_field(8 * stored_bytes, records);
	fields[0].conversion = conversion;
	for (uint64_t i = 0; i < records; i++)
		table[i] = (struct pinstage_record){ 0, 3 * i, i % 5 * stored_bytes };
	fields[1] = fields[0];
	fields[1].record_bytes = 0;
	fields[1].table = table;
	fields[1].table_count = records;
}

static void mix_three_sources(const struct setup *setup)
{
	const uint64_t shares[SOURCES] = { 30, 50, 20 };
	struct pinstage_loader_options options =
		SHUFFLED(.batch_size = 32, .route = setup->options.route);
	struct pinstage_field fields[2 * SOURCES];
	struct loader_fixture fixture = { 0 };
	uint64_t counts[SOURCES] = { 0 };

	if (setup->file_flags & PINSTAGE_FILE_IMMUTABLE)
		options.flags |= PINSTAGE_LOADER_IMMUTABLE;
	describe_source(fields, 2, PINSTAGE_CONVERT_U16_TO_64, 100);
	describe_source(fields + 2, 8, 0, 7);
	describe_source(fields + 4, 4, PINSTAGE_CONVERT_U32_TO_64, 20);
	OK(pinstage_loader_create_mix(setup->queue, fields, 2, shares, SOURCES, &options,
				      &fixture.loader));
	own_loader(fixture.loader);
	for (int left = 4; left; left--) {
		struct pinstage_batch *batch = own_batch(take(&fixture));
		struct pinstage_batch_info info = batch_info(batch);

		check_column(batch, fields, 0);
		check_column(batch, fields, 1);
		for (uint64_t i = 0; i < info.count; i++)
			counts[info.sources[i]]++;
		drop(batch);
	}
	for (int i = 0; i < SOURCES; i++)
		CHECK_EQ(counts[i], shares[i]);
}

TEST(loader_mix, sources_that_are_stored_differently_arrive_side_by_side_on_every_route)
{
	for_each_loader_route(mix_three_sources);
}

static void refuse_bad_mixes(const struct setup *setup)
{
	struct pinstage_field fields[] = { make_field(8, 5), make_field(8, 5) };
	const struct pinstage_record odd = { 0, 0, 3 }, even = { 0, 0, 4 };
	const uint64_t shares[] = { 1, 2 };

	OK(try_mix(setup, fields, shares, LOADER(.flags = 0)));
	FAILS(try_mix(setup, fields, NULL, LOADER(.flags = 0)), EINVAL);
	FAILS(try_mix(setup, fields, (uint64_t[]){ 0, 0 }, LOADER(.flags = 0)), EINVAL);
	FAILS(try_mix(setup, fields, (uint64_t[]){ 2, UINT64_MAX }, LOADER(.flags = 0)), EOVERFLOW);
	FAILS(try_mix(setup, fields, shares, LOADER(.order = shares, .order_count = 2)), EINVAL);
	fields[1].flags = PINSTAGE_FIELD_HOST_COPY;
	FAILS(try_mix(setup, fields, shares, LOADER(.flags = 0)), EINVAL);
	fields[1] = make_field(4, 5);
	FAILS(try_mix(setup, fields, shares, LOADER(.flags = 0)), EINVAL);
	fields[1] = FIELD(.paths = fields->paths, .path_count = 1, .table = &odd, .table_count = 1);
	FAILS(try_mix(setup, fields, shares, LOADER(.flags = 0)), EINVAL);
	fields[0] = fields[1];
	fields[0].table = &even;
	OK(try_mix(setup, fields, shares, LOADER(.flags = 0)));
	fields[0].conversion = PINSTAGE_CONVERT_U16_TO_32;
	FAILS(try_mix(setup, fields, shares, LOADER(.flags = 0)), EINVAL);
	fields[1].table_count = 0;
	FAILS(try_mix(setup, fields, shares, LOADER(.flags = 0)), EINVAL);
	OK(try_mix(setup, fields, (uint64_t[]){ 1, 0 }, LOADER(.flags = 0)));
}

TEST(loader_mix, shares_and_sources_that_cannot_mix_are_refused)
{
	on_the_host_only();
	for_each_engine(ONE_LANE, refuse_bad_mixes);
}
