/* SPDX-License-Identifier: MIT */
/* Loaders that cannot be made, and what is said about them. */
#include "support/files/pipe.h"
#include "support/loader/fixture.h"

#include <sys/stat.h>

#define DEFAULTS LOADER(.flags = 0)
#define UNKNOWN_FLAG (UINT64_C(1) << 40)

static void refuse_sizes(const struct setup *setup)
{
	struct pinstage_field fields[2] = { make_field(300, 41), make_field(4, 43) };
	struct pinstage_field field = fields[0];

	note_case("fields of different lengths");
	FAILS(try_loader(setup, fields, 2, DEFAULTS), EINVAL);
	MENTIONS(fields[0].paths[0]);
	MENTIONS(fields[1].paths[0]);
	MENTIONS_NUMBER(41);
	MENTIONS_NUMBER(43);

	note_case("part of a record");
	add_file(&field, make_sample(1234));
	FAILS(try_loader(setup, &field, 1, DEFAULTS), EINVAL);
	MENTIONS(field.paths[1]);
	MENTIONS_NUMBER(1234);
	MENTIONS_NUMBER(300);

	note_case("part of a header");
	field.flags = PINSTAGE_FIELD_ALLOW_TAIL;
	field.header_bytes = (const uint64_t[]){ 0, 1235 };
	FAILS(try_loader(setup, &field, 1, DEFAULTS), EINVAL);
	MENTIONS(field.paths[1]);
	MENTIONS_NUMBER(1234);
	MENTIONS_NUMBER(1235);
}

static void refuse_tables(const struct setup *setup)
{
	static const struct pinstage_record bad[] = {
		{ 0, 600, 301 },      { 0, 901, 0 }, { 0, UINT64_MAX, 2 },
		{ 0, 2, UINT64_MAX }, { 555, 0, 1 },
	};
	struct pinstage_record table[78] = { { 0 } };
	struct pinstage_field field = FIELD(.header_bytes = &(const uint64_t){ 100 },
					    .table = table, .table_count = COUNT(table));

	add_file(&field, make_sample(1000));
	for (size_t i = 0; i < COUNT(bad); i++) {
		note_case("bad entry %zu", i);
		table[77] = bad[i];
		FAILS(try_loader(setup, &field, 1, DEFAULTS), ERANGE);
		MENTIONS_NUMBER(77);
		MENTIONS_NUMBER(bad[i].file ? bad[i].file : bad[i].length);
		if (!bad[i].file)
			MENTIONS(field.paths[0]);
	}
	note_case("an entry that ends with its file");
	table[77] = (struct pinstage_record){ 0, 599, 301 };
	OK(try_loader(setup, &field, 1, DEFAULTS));
	field.conversion = PINSTAGE_CONVERT_U16_TO_32;
	FAILS(try_loader(setup, &field, 1, DEFAULTS), EINVAL);
	MENTIONS_NUMBER(301);
}

static void refuse_path(const struct setup *setup, const char *path, int errnum)
{
	struct pinstage_field field = make_field(1, 1);

	note_case("%s", path);
	field.paths = (const char *[]){ field.paths[0], path };
	field.path_count = 2;
	FAILS(try_loader(setup, &field, 1, DEFAULTS), errnum);
	MENTIONS(path);
}

TEST(loader_refusals, a_data_set_that_does_not_add_up_is_refused_with_the_file_and_the_numbers)
{
	struct setup setup;
	const char *path;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	refuse_sizes(&setup);
	refuse_tables(&setup);
	refuse_path(&setup, make_pipe_to_load()->path, ESPIPE);
	refuse_path(&setup, "/", EISDIR);
	path = make_scratch_path();
	refuse_path(&setup, path, ENOENT);
	/* Nobody writes to it, so a plain open() would block for good. */
	CHECK_EQ(mkfifo(path, 0600), 0);
	refuse_path(&setup, path, ESPIPE);
}

static void refuse_fields(const struct setup *setup, const struct pinstage_field *good)
{
	static const struct pinstage_record table = { 0, 0, 1 };
	const struct pinstage_field bad[] = {
		FIELD(.record_bytes = 0),
		FIELD(.record_bytes = 6, .flags = UNKNOWN_FLAG),
		FIELD(.record_bytes = 6, .reserved = 1),
		FIELD(.record_bytes = 6, .part_offset = 7),
		FIELD(.record_bytes = 6, .part_offset = 2, .part_bytes = 5),
		FIELD(.record_bytes = 6, .part_offset = 2, .part_bytes = UINT64_MAX),
		FIELD(.record_bytes = 6, .conversion = PINSTAGE_CONVERT_U32_TO_64),
		FIELD(.record_bytes = 6, .part_bytes = 3, .conversion = PINSTAGE_CONVERT_SWAP16),
		FIELD(.record_bytes = 6, .conversion = 1000),
		FIELD(.record_bytes = 6, .table = &table, .table_count = 1),
		FIELD(.stride = 6, .table = &table, .table_count = 1),
		FIELD(.part_bytes = 1, .table = &table, .table_count = 1),
		FIELD(.table_count = 1),
		{ .record_bytes = 6 },
	};
	struct pinstage_field field;

	for (size_t i = 0; i < COUNT(bad); i++) {
		note_case("bad field %zu", i);
		field = bad[i];
		field.paths = good->paths;
		field.path_count = 1;
		FAILS(try_loader(setup, &field, 1, DEFAULTS), EINVAL);
	}
	note_case("nothing to load from");
	field = *good;
	field.paths = NULL;
	FAILS(try_loader(setup, &field, 1, DEFAULTS), EINVAL);
	field.paths = &(const char *){ NULL };
	FAILS(try_loader(setup, &field, 1, DEFAULTS), EINVAL);
	FAILS(try_loader(setup, good, 0, DEFAULTS), EINVAL);
	FAILS(try_loader(setup, NULL, 1, DEFAULTS), EINVAL);
}

/* The field has 41 records. A number of 0 need not be in the message. */
static void refuse_options(const struct setup *setup, const struct pinstage_field *field)
{
	const struct {
		struct pinstage_loader_options options;
		int errnum;
		uint64_t numbers[2];
	} bad[] = {
		{ LOADER(.rank = 777, .world = 666), EINVAL, { 777, 666 } },
		{ LOADER(.rank = 666, .world = 666), EINVAL, { 666 } },
		{ LOADER(.rank = 1), EINVAL, { 1 } },
		{ LOADER(.flags = PINSTAGE_LOADER_ENDLESS | PINSTAGE_LOADER_DROP_REMAINDER,
			 .batch_size = 21, .world = 2),
		  EINVAL,
		  { 41, 42 } },
		{ LOADER(.order = (const uint64_t[]){ 40, 41 }, .order_count = 2), ERANGE, { 41 } },
		{ LOADER(.order = &(const uint64_t){ 999 }, .order_count = 1),
		  ERANGE,
		  { 999, 41 } },
		{ LOADER(.order_count = 1), EINVAL, { 0 } },
		{ LOADER(.flags = PINSTAGE_LOADER_DROP_REMAINDER | PINSTAGE_LOADER_PAD_REMAINDER),
		  EINVAL,
		  { 0 } },
		{ LOADER(.flags = UNKNOWN_FLAG), EINVAL, { 0 } },
		{ LOADER(.seed = 1), EINVAL, { 0 } },
		{ LOADER(.prefetch = 4097), EINVAL, { 4097, 4096 } },
		{ LOADER(.route = PINSTAGE_ROUTE_MAPPED + 1), EINVAL, { 0 } },
		{ LOADER(.batch_size = UINT64_C(1) << 63, .world = 2), EOVERFLOW, { 0 } },
		{ { .batch_size = 1 }, EINVAL, { 0 } },
	};

	for (size_t i = 0; i < COUNT(bad); i++) {
		note_case("bad options %zu", i);
		FAILS(try_loader(setup, field, 1, bad[i].options), bad[i].errnum);
		for (size_t n = 0; n < 2 && bad[i].numbers[n]; n++)
			MENTIONS_NUMBER(bad[i].numbers[n]);
	}
}

static void refuse_null(const struct setup *setup, const struct pinstage_field *field)
{
	struct loader_fixture fixture = make_loader_fixture(setup, field, 1, DEFAULTS);
	struct pinstage_batch *batch = own_batch(take(&fixture));
	struct pinstage_batch_field_info info = { .struct_size = sizeof(info) };
	uint8_t *state = saved_state(&fixture);

	note_case("missing arguments");
	FAILS(pinstage_loader_create(NULL, field, 1, NULL, &fixture.loader), EINVAL);
	FAILS(pinstage_loader_create(setup->queue, field, 1, NULL, NULL), EINVAL);
	FAILS(pinstage_loader_next(NULL, 0, &batch), EINVAL);
	FAILS(pinstage_loader_next(fixture.loader, 0, NULL), EINVAL);
	FAILS(pinstage_loader_seek(NULL, 0, 0), EINVAL);
	FAILS(pinstage_loader_save_state(NULL, state, PINSTAGE_LOADER_STATE_BYTES), EINVAL);
	FAILS(pinstage_loader_save_state(fixture.loader, NULL, sizeof(state)), EINVAL);
	FAILS(pinstage_loader_save_state(fixture.loader, state, PINSTAGE_LOADER_STATE_BYTES - 1),
	      ERANGE);
	FAILS(pinstage_loader_restore_state(NULL, state, PINSTAGE_LOADER_STATE_BYTES), EINVAL);
	FAILS(try_restore(&fixture, NULL), EINVAL);
	FAILS(pinstage_loader_query(NULL, &SIZED(pinstage_loader_info, .records = 0)), EINVAL);
	FAILS(pinstage_loader_query(fixture.loader, NULL), EINVAL);
	FAILS(pinstage_batch_query(NULL, &SIZED(pinstage_batch_info, .count = 0)), EINVAL);
	FAILS(pinstage_batch_query(batch, NULL), EINVAL);
	FAILS(pinstage_batch_query_field(NULL, 0, &info), EINVAL);
	FAILS(pinstage_batch_query_field(batch, 0, NULL), EINVAL);
	FAILS(pinstage_batch_query_field(batch, 1, &info), ERANGE);
	OK(pinstage_batch_put(NULL, NULL));
	pinstage_loader_release(NULL);
	check_rest_of_epoch(&fixture, 0, 1);
}

/* As from a program that was built against a later header. */
static void take_longer_structs(const struct setup *setup, const struct pinstage_field *field)
{
	struct {
		struct pinstage_field field;
		uint64_t more;
	} longer[2] = { { *field, 0 }, { make_field(2, 41), 0 } };
	struct {
		struct pinstage_loader_options options;
		uint64_t more;
	} options = { { .struct_size = sizeof(options) }, 1 };
	struct pinstage_field fields[] = { longer[0].field, longer[1].field };
	struct loader_fixture fixture = { NULL, fields, 2, LOADER(.batch_size = 1, .world = 1),
					  41 };

	note_case("longer structs");
	longer[0].field.struct_size = longer[1].field.struct_size = sizeof(longer[0]);
	OK(pinstage_loader_create(setup->queue, (void *)longer, 2, NULL, &fixture.loader));
	own_loader(fixture.loader);
	check_rest_of_epoch(&fixture, 0, 0);
	FAILS(pinstage_loader_create(setup->queue, field, 1, (void *)&options, &fixture.loader),
	      E2BIG);
	longer[1].more = 1;
	FAILS(try_loader(setup, (void *)longer, 2, DEFAULTS), E2BIG);
	longer[1].field.struct_size = sizeof(*field);
	FAILS(try_loader(setup, (void *)longer, 2, DEFAULTS), EINVAL);
}

TEST(loader_refusals, fields_options_and_arguments_that_make_no_sense_are_refused)
{
	struct pinstage_field field;
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	field = make_field(6, 41);
	refuse_fields(&setup, &field);
	refuse_options(&setup, &field);
	refuse_null(&setup, &field);
	take_longer_structs(&setup, &field);
}
