/* SPDX-License-Identifier: MIT */
/* Which files a field takes for raw records. */
#include "support/tensor/catalogue.h"

#include <inttypes.h>

#define SHARDS 40

static void refuse_at_each_place(const struct setup *setup, const char *path, const char *cause)
{
	struct pinstage_field field = make_named_field(1, 4, SHARDS);
	const char *paths[SHARDS];

	for (uint64_t place = 0; place < SHARDS; place += 13) {
		note_case("%s as shard %" PRIu64, cause, place);
		for (uint64_t i = 0; i < SHARDS; i++)
			paths[i] = i == place ? path : field.paths[i];
		FAILS(try_loader(setup,
				 &FIELD(.paths = paths, .path_count = SHARDS, .record_bytes = 1), 1,
				 LOADER(.prefetch = 1)),
		      EINVAL);
		MENTIONS(path);
		MENTIONS(cause);
	}
}

static void load_raw(const struct setup *setup, struct pinstage_field field)
{
	struct loader_fixture fixture =
		make_loader_fixture(setup, &field, 1, LOADER(.batch_size = 64, .prefetch = 1));

	check_rest_of_epoch(&fixture, 0, 0);
}

TEST(loader_shards, a_file_with_a_header_is_refused_anywhere_unless_its_bytes_are_asked_for)
{
	struct tensor array = TENSOR("", "U8", 8);
	const char *archive = write_blob(make_scratch_path(), make_blob("\x89HDF\r\n\x1a\n..."));
	const char *pointer = write_blob(make_scratch_path(),
					 make_blob("version https://git-lfs.github.com/spec/v1\n"));
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	refuse_at_each_place(&setup, archive, "HDF5");
	MENTIONS("header_bytes");
	refuse_at_each_place(&setup, pointer, "Git LFS");
	refuse_at_each_place(&setup, write_npy(make_scratch_path(), &array), ".npy file");
	load_raw(&setup, FIELD(.paths = &archive, .path_count = 1, .record_bytes = 1,
			       .header_bytes = NUMBERS(0)));
}

TEST(loader_shards, a_file_without_a_header_is_raw_whatever_its_name)
{
	const char *path = write_blob(make_named_path("tokens.npy"), make_blob("<twelve b's>"));
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	load_raw(&setup, FIELD(.paths = STRINGS(path, path), .path_count = 2, .record_bytes = 4));
}

TEST(loader_shards, an_empty_file_is_refused_unless_a_table_says_which_records_there_are)
{
	const char *empty = write_blob(make_scratch_path(), make_blob(""));
	const char *const *paths =
		STRINGS(write_blob(make_scratch_path(), make_blob("four")), empty);
	const struct pinstage_record table[] = { { 0, 1, 3 }, { 1, 0, 0 } };
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	refuse_at_each_place(&setup, empty, "is empty");
	FAILS(try_loader(&setup,
			 &FIELD(.paths = paths, .path_count = 2, .record_bytes = 1,
				.header_bytes = NUMBERS(0, 0)),
			 1, LOADER(.prefetch = 1)),
	      EINVAL);
	MENTIONS(empty);
	load_raw(&setup, FIELD(.paths = paths, .path_count = 2, .table = table, .table_count = 2));
}

TEST(loader_shards, a_growing_file_gives_what_it_held_when_the_loader_was_made)
{
	struct pinstage_field field = FIELD(.record_bytes = 8);
	struct sample *sample = make_sample(80);
	struct setup setup;
	struct loader_fixture fixture;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	add_file(&field, sample);
	FAILS(try_loader(&setup, &field, 1,
			 LOADER(.flags = PINSTAGE_LOADER_GROWING | PINSTAGE_LOADER_IMMUTABLE)),
	      EINVAL);
	fixture = make_loader_fixture(&setup, &field, 1,
				      LOADER(.flags = PINSTAGE_LOADER_GROWING, .batch_size = 3,
					     .route = PINSTAGE_ROUTE_MAPPED));
	CHECK(loader_info(&fixture).fallbacks & PINSTAGE_FALLBACK_MAPPED);
	sample_write(sample, 80, make_random(16), 16);
	check_rest_of_epoch(&fixture, 0, 0);
}
