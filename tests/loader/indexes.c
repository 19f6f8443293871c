/* SPDX-License-Identifier: MIT */
/* Indexes of records as fields. The Python suite tries the formats with their own writers' files.
 */
#include "support/loader/formats.h"

static void load_each_format(const struct setup *setup)
{
	struct pinstage_loader_options options =
		LOADER(.flags = PINSTAGE_LOADER_ENDLESS, .batch_size = WORD_COUNT, .prefetch = 1,
		       .route = setup->options.route);
	struct word_files files = make_word_files();
	struct pinstage_records *indexes[FORMAT_COUNT];
	struct pinstage_field fields[FORMAT_COUNT];
	struct loader_fixture fixture = { 0 };

	OK(index_word_files(&files, indexes));
	for (size_t i = 0; i < FORMAT_COUNT; i++)
		fields[i] = FIELD(.records = indexes[i]);
	OK(pinstage_loader_create(setup->queue, fields, FORMAT_COUNT, &options, &fixture.loader));
	own_loader(fixture.loader);
	for (size_t i = 0; i < FORMAT_COUNT; i++)
		pinstage_records_release(indexes[i]);
	for (int epoch = 0; epoch < 4; epoch++) {
		struct pinstage_batch *batch = take(&fixture);

		OK(check_words(batch));
		OK(pinstage_batch_put(batch, NULL));
	}
}

TEST(loader_indexes, each_format_arrives_on_every_route_after_its_index_is_released)
{
	for_each_loader_route(load_each_format);
}

static void give_both(const struct setup *setup)
{
	struct word_files files = make_word_files();
	struct pinstage_field field = FIELD(.paths = files.files, .path_count = 1);
	struct pinstage_records *records;

	OK(pinstage_records_create(files.files, 1, &(struct pinstage_record){ 0, 1, 4 }, 1,
				   &records));
	field.records = records;
	CHECK(try_loader(setup, &field, 1, LOADER(.batch_size = 1)) == -EINVAL);
	field = FIELD(.records = records, .record_bytes = 4);
	CHECK(try_loader(setup, &field, 1, LOADER(.batch_size = 1)) == -EINVAL);
	field = FIELD(.records = records);
	OK(try_loader(setup, &field, 1, LOADER(.batch_size = 1)));
	pinstage_records_release(records);
}

TEST(loader_indexes, an_index_excludes_paths_and_sizes)
{
	on_the_host_only();
	for_each_loader_route(give_both);
}
