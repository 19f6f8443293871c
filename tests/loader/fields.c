/* SPDX-License-Identifier: MIT */
/* Where records are in their files, and what arrives of them. */
#include "support/engine/reference_io.h"
#include "support/loader/fixture.h"

#include <inttypes.h>

/* The numbers of records are counted by hand. */
static const struct layout {
	const char *name;
	struct pinstage_field field;
	uint64_t sizes[4], headers[4];
	uint64_t records;
} layouts[] = {
	{ "single bytes", { .record_bytes = 1 }, { 50, 1, 9 }, { 0 }, 60 },
	{ "whole blocks", { .record_bytes = 4096 }, { 300 * KIB, 4096, 8192 }, { 0 }, 78 },
	{ "headers",
	  { .record_bytes = 101 },
	  { 82 + 3030, 4096, 505, 4097 + 1010 },
	  { 82, 4096, 0, 4097 },
	  45 },
	{ "tails",
	  { .flags = PINSTAGE_FIELD_ALLOW_TAIL, .record_bytes = 100 },
	  { 1099, 99, 2001, 107 },
	  { 0, 0, 0, 7 },
	  31 },
	{ "overlapping windows",
	  { .record_bytes = 64, .stride = 2 },
	  { 201, 63, 64, 10 + 67 },
	  { 0, 0, 0, 10 },
	  69 + 0 + 1 + 2 },
	{ "gaps, the last of which may be missing",
	  { .record_bytes = 30, .stride = 2000 },
	  { 40000, 2030, 2029, 5 },
	  { 0, 0, 0, 5 },
	  20 + 2 + 1 },
	{ "a stride as long as the record",
	  { .record_bytes = 7, .stride = 7 },
	  { 76, 6 },
	  { 0 },
	  10 },
	{ "a part in the middle",
	  { .record_bytes = 3073, .part_offset = 5, .part_bytes = 1001 },
	  { 30730, 3 + 3073 },
	  { 0, 3 },
	  11 },
	{ "the rest of each window",
	  { .record_bytes = 10, .stride = 3, .part_offset = 4 },
	  { 100, 9, 12 },
	  { 0 },
	  31 + 0 + 1 },
	{ "records larger than a slot", { .record_bytes = MIB + 1 }, { 2 * MIB + 2 }, { 0 }, 2 },
};

static struct pinstage_field laid_out[COUNT(layouts)];

static void load_each_layout(const struct setup *setup)
{
	for (size_t i = 0; i < 2 * COUNT(layouts); i++) {
		const struct layout *layout = &layouts[i / 2];
		size_t scope = scope_open();
		struct loader_fixture fixture;

		note_case("%s, %s", layout->name, i % 2 ? "shuffled" : "in order");
		fixture = make_loader_fixture(setup, &laid_out[i / 2], 1,
					      LOADER(.flags = i % 2 ? PINSTAGE_LOADER_SHUFFLE : 0,
						     .prefetch = 2,
						     .batch_size = layout->records > 2 ? 37 : 2));
		CHECK_EQ(loader_info(&fixture).records, layout->records);
		check_rest_of_epoch(&fixture, 0, 0);
		scope_close(scope);
	}
}

TEST(loader_fields, records_are_cut_from_files_by_headers_strides_and_parts_on_every_route)
{
	for (size_t i = 0; i < COUNT(layouts); i++) {
		laid_out[i] = layouts[i].field;
		laid_out[i].struct_size = sizeof(laid_out[i]);
		laid_out[i].header_bytes = layouts[i].headers;
		for (size_t file = 0; file < COUNT(layouts[i].sizes); file++)
			if (layouts[i].sizes[file])
				add_file(&laid_out[i], make_sample(layouts[i].sizes[file]));
	}
	for_each_loader_route(load_each_layout);
}

/* The two are divided among their files differently. */
static void load_samples_and_labels(const struct setup *setup)
{
	struct pinstage_field fields[] = { make_field(784, 70), make_field(1, 30) };
	struct loader_fixture fixture;

	note_case("samples and labels");
	add_file(&fields[0], make_sample(784 * 30));
	add_file(&fields[1], make_sample(8 + 69));
	add_file(&fields[1], make_sample(1));
	fields[1].header_bytes = (const uint64_t[]){ 0, 8, 0 };
	fields[1].flags = PINSTAGE_FIELD_HOST_COPY;
	fixture = make_loader_fixture(setup, fields, 2, SHUFFLED(.batch_size = 40, .prefetch = 1));
	check_rest_of_epoch(&fixture, 0, 0);
}

static void load_inputs_and_targets(const struct setup *setup)
{
	static const uint16_t tokens[] = { 7, 65535, 0, 32768, 300, 1 };
	static const uint64_t inputs[] = { 7, 65535, 0, 65535, 0, 32768, 0, 32768, 300 },
			      targets[] = { 65535, 0, 32768, 0, 32768, 300, 32768, 300, 1 };
	struct pinstage_field fields[2] = { FIELD(.record_bytes = 8, .stride = 2, .part_bytes = 6,
						  .conversion = PINSTAGE_CONVERT_U16_TO_64) };
	struct sample *sample = make_sparse_sample(0);
	struct pinstage_batch *batch;
	struct loader_fixture fixture;

	note_case("inputs and targets");
	sample_write(sample, 0, tokens, sizeof(tokens));
	add_file(&fields[0], sample);
	fields[1] = fields[0];
	fields[1].part_offset = 2;
	fixture = make_loader_fixture(setup, fields, 2, LOADER(.batch_size = 3, .prefetch = 1));
	batch = own_batch(take(&fixture));
	CHECK_BUFFER(field_info(batch, 0).buffer, 0, inputs, sizeof(inputs));
	CHECK_BUFFER(field_info(batch, 1).buffer, 0, targets, sizeof(targets));
	CHECK_EQ(loader_info(&fixture).taken_bytes, 2 * 3 * 6);
}

/* One field for each conversion, and one with a host copy. An odd header misaligns all.
 */
static void load_every_conversion(const struct setup *setup)
{
	struct pinstage_field fields[2 * (LAST_WIDENING + 1)];
	struct loader_fixture fixture;

	note_case("every conversion");
	fields[0] = FIELD(.record_bytes = 40, .header_bytes = &(const uint64_t){ 3 });
	add_file(&fields[0], make_sample(3 + 40 * 50));
	for (uint32_t i = 1; i < COUNT(fields); i++) {
		fields[i] = fields[0];
		fields[i].conversion = i / 2;
		fields[i].flags = i % 2 ? PINSTAGE_FIELD_HOST_COPY : 0;
	}
	fixture = make_loader_fixture(setup, fields, COUNT(fields),
				      SHUFFLED(.batch_size = 17, .prefetch = 1));
	check_rest_of_epoch(&fixture, 0, 0);
}

static void load_several_fields(const struct setup *setup)
{
	load_samples_and_labels(setup);
	load_inputs_and_targets(setup);
	load_every_conversion(setup);
}

TEST(loader_fields, fields_stay_in_step_with_their_conversions_and_host_copies_on_every_route)
{
	for_each_loader_route(load_several_fields);
}

#define WINDOW 64
#define WINDOWS ((UINT64_C(1) << 32) + (UINT64_C(1) << 31) + 5)
#define WINDOW_BATCH 16

/* The corpus is a hole, but for the windows of the batch that is about to be taken. */
static void load_windows(const struct setup *setup, const struct sample *corpus,
			 struct pinstage_loader_options options, uint64_t index)
{
	struct pinstage_field field = FIELD(.record_bytes = WINDOW, .stride = 2,
					    .conversion = PINSTAGE_CONVERT_U16_TO_64);
	size_t scope = scope_open();
	struct loader_fixture fixture;

	note_case("flags %" PRIu64 ", batch %" PRIu64, options.flags, index);
	add_file(&field, corpus);
	options.flags |= PINSTAGE_LOADER_GROWING;
	fixture = make_loader_fixture(setup, &field, 1, options);
	CHECK_EQ(loader_info(&fixture).records, WINDOWS);
	for (uint64_t i = 0; i < WINDOW_BATCH; i++)
		sample_write(corpus, 2 * model_record_at(&fixture, 0, index * WINDOW_BATCH + i),
			     make_random(WINDOW), WINDOW);
	OK(pinstage_loader_seek(fixture.loader, 0, index));
	check_next(&fixture, 0, index * WINDOW_BATCH, 1);
	scope_close(scope);
}

TEST(loader_fields, a_corpus_has_a_window_at_each_of_more_than_four_billion_tokens)
{
	const uint64_t indices[] = { 0, (UINT64_C(1) << 31) / WINDOW_BATCH - 1,
				     (UINT64_C(1) << 32) / WINDOW_BATCH, WINDOWS / WINDOW_BATCH };
	struct sample *corpus = make_sparse_sample(2 * (WINDOWS - 1) + WINDOW + 1);
	struct setup setup = make_setup(ONE_LANE);

	for (size_t i = 0; i < COUNT(indices); i++) {
		load_windows(&setup, corpus, LOADER(.batch_size = WINDOW_BATCH, .prefetch = 1),
			     indices[i]);
		load_windows(&setup, corpus, SHUFFLED(.batch_size = WINDOW_BATCH, .prefetch = 1),
			     indices[i]);
	}
}
