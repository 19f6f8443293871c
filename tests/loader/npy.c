/* SPDX-License-Identifier: MIT */
/* Fields whose files are NumPy's. */
#include "support/tensor/catalogue.h"

#include <string.h>

#define SHARDS 3

static const uint64_t shard_rows[SHARDS] = { 23, 0, 17 };

/* The same records, as the library is told them and as the model is. */
struct shards {
	struct pinstage_field told, spelt_out;
};

/* The second and third have other versions, longer headers, and bytes after their arrays. */
static struct shards make_shards(const char *descr, const char *row_shape, uint64_t row_bytes)
{
	struct shards shards = { FIELD(.flags = 0), FIELD(.record_bytes = row_bytes) };

	for (unsigned i = 0; i < SHARDS; i++) {
		const uint64_t size = shard_rows[i] * row_bytes;
		const char *header =
			formatted("{'descr': %s, 'fortran_order': False, 'shape': (%zu,%s)}%*s",
				  descr, (size_t)shard_rows[i], row_shape, (int)(7 * i), "");
		const struct blob *file = frame_npy(i + 1, header, size + 100 * i);
		struct sample *whole = make_sparse_sample(0), *array = make_sparse_sample(0);

		sample_write(whole, 0, file->bytes, file->size);
		sample_write(array, 0, file->bytes + file->size - size - 100 * i, size);
		add_file(&shards.told, whole);
		add_file(&shards.spelt_out, array);
	}
	return shards;
}

static struct loader_fixture fixture_of(const struct setup *setup, const struct shards *shards)
{
	struct loader_fixture fixture = { NULL, &shards->spelt_out, 1,
					  SHUFFLED(.batch_size = 16, .prefetch = 1, .world = 1,
						   .route = setup->options.route),
					  model_records(&shards->spelt_out) };

	if (setup->file_flags & PINSTAGE_FILE_IMMUTABLE)
		fixture.options.flags |= PINSTAGE_LOADER_IMMUTABLE;
	OK(pinstage_loader_create(setup->queue, &shards->told, 1, &fixture.options,
				  &fixture.loader));
	own_loader(fixture.loader);
	CHECK_EQ(loader_info(&fixture).records, fixture.length);
	return fixture;
}

static struct pinstage_loader_field_info record_info(const struct loader_fixture *fixture,
						     uint64_t field)
{
	struct pinstage_loader_field_info info = { .struct_size = sizeof(info) };

	OK(pinstage_loader_query_field(fixture->loader, field, &info));
	return info;
}

static const struct layout {
	const char *descr, *row_shape;
	uint64_t row_bytes;
	struct pinstage_field field; /* its sizes, flags and conversion */
	uint32_t swap;
	/* What a record is said to be. */
	const char *dtype;
	uint64_t bytes, rank, shape[2];
} layouts[] = {
	{ "'<f4'", "3, 5", 60, { 0 }, 0, "F32", 60, 2, { 3, 5 } },
	{ "'<i8'", "", 8, { .flags = PINSTAGE_FIELD_HOST_COPY }, 0, "I64", 8, 0, { 0 } },
	{ "'>f8'", "7", 56, { 0 }, PINSTAGE_CONVERT_SWAP64, "F64", 56, 1, { 7 } },
	{ "'>c8'", "2", 16, { 0 }, PINSTAGE_CONVERT_SWAP32, "C64", 16, 1, { 2 } },
	{ "'|S5'", "2", 10, { 0 }, 0, "|S5", 10, 1, { 2 } },
	{ "'|u1'",
	  "2,3",
	  6,
	  { .conversion = PINSTAGE_CONVERT_U8_TO_32 },
	  0,
	  "U32",
	  24,
	  2,
	  { 2, 3 } },
	{ "'<i2'", "", 2, { .conversion = PINSTAGE_CONVERT_I16_TO_64 }, 0, "I64", 8, 0, { 0 } },
	{ "'<f4'", "3, 5", 60, { .record_bytes = 20 }, 0, "F32", 20, 1, { 5 } },
	{ "'<f4'", "3, 5", 60, { .record_bytes = 16, .stride = 60 }, 0, "F32", 16, 1, { 4 } },
	{ "'<f4'", "3, 5", 60, { .record_bytes = 120, .stride = 60 }, 0, "F32", 120, 1, { 30 } },
	{ "'<f4'", "3, 5", 60, { .part_offset = 8, .part_bytes = 12 }, 0, "F32", 12, 1, { 3 } },
	{ "'<u2'",
	  "",
	  2,
	  { .record_bytes = 10,
	    .stride = 2,
	    .part_offset = 2,
	    .conversion = PINSTAGE_CONVERT_U16_TO_64 },
	  0,
	  "U64",
	  32,
	  1,
	  { 4 } },
};

static void load_layout(const struct setup *setup, const struct layout *layout)
{
	struct shards shards = make_shards(layout->descr, layout->row_shape, layout->row_bytes);
	struct pinstage_field field = layout->field;
	struct pinstage_loader_field_info info;
	struct loader_fixture fixture;

	field.struct_size = sizeof(field);
	field.path_count = SHARDS;
	field.paths = shards.told.paths;
	shards.told = field;
	field.paths = shards.spelt_out.paths;
	field.record_bytes = field.record_bytes ? field.record_bytes : layout->row_bytes;
	field.conversion = layout->swap ? layout->swap : field.conversion;
	shards.spelt_out = field;

	fixture = fixture_of(setup, &shards);
	info = record_info(&fixture, 0);
	CHECK_TEXT(info.dtype, layout->dtype);
	CHECK_EQ(info.bytes, layout->bytes);
	CHECK_EQ(info.rank, layout->rank);
	CHECK_BYTES(info.shape, layout->shape, layout->rank * sizeof(uint64_t));
	check_rest_of_epoch(&fixture, 0, 0);
}

static void load_each_layout(const struct setup *setup)
{
	for (size_t i = 0; i < COUNT(layouts); i++) {
		size_t scope = scope_open();

		note_case("layout %zu", i);
		load_layout(setup, &layouts[i]);
		scope_close(scope);
	}
}

TEST(loader_npy, header_type_and_record_shape_come_from_the_files_on_every_route)
{
	for_each_loader_route(load_each_layout);
}

TEST(loader_npy, a_table_or_header_bytes_make_the_files_plain_bytes_of_no_type)
{
	struct tensor array = TENSOR("", "F32", 8, 4);
	const char *path = write_npy(make_scratch_path(), &array);
	const struct pinstage_record table[] = { { 0, 0, 6 }, { 0, 100, 50 } };
	struct pinstage_field fields[3] = {
		FIELD(.paths = &path, .path_count = 1, .record_bytes = 128,
		      .header_bytes = NUMBERS(0)),
		FIELD(.paths = &path, .path_count = 1, .table = table, .table_count = 2),
	};
	struct pinstage_loader_field_info info;
	struct setup setup;
	struct loader_fixture fixture;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	fields[2] = make_field(3, 2);
	fields[2].conversion = PINSTAGE_CONVERT_U8_TO_16;
	fixture = make_loader_fixture(&setup, fields, 3, LOADER(.batch_size = 2, .prefetch = 1));
	check_rest_of_epoch(&fixture, 0, 0);
	for (uint64_t i = 0; i < 3; i++) {
		info = record_info(&fixture, i);
		CHECK_EQ(info.bytes, NUMBERS(128, 0, 6)[i]);
		CHECK(!info.dtype && !info.rank && !info.shape);
	}
	FAILS(pinstage_loader_query_field(fixture.loader, 3, &info), ERANGE);
	FAILS(pinstage_loader_query_field(fixture.loader, 0, NULL), EINVAL);
	FAILS(pinstage_loader_query_field(NULL, 0, &info), EINVAL);
	FAILS(pinstage_loader_query_field(fixture.loader, 0,
					  &(struct pinstage_loader_field_info){ 0 }),
	      EINVAL);
}

#define ARRAY(descr, shape) "{'descr': " descr ", 'fortran_order': False, 'shape': " shape "}"
#define SOUND ARRAY("'<u2'", "(4, 6)")

static const struct {
	const char *headers[2]; /* "" for a file that is not NumPy's */
	struct pinstage_field field;
	int errnum;
	const char *cause;
} refusals[] = {
	{ { SOUND, ARRAY("'<i2'", "(4, 6)") }, { 0 }, EINVAL, "" },
	{ { SOUND, ARRAY("'<u2'", "(4, 5)") }, { 0 }, EINVAL, "" },
	{ { SOUND, ARRAY("'<u2'", "(4, 6, 1)") }, { 0 }, EINVAL, "" },
	{ { SOUND, "" }, { .record_bytes = 12 }, EINVAL, "" },
	{ { "", SOUND }, { .record_bytes = 1 }, EINVAL, "" },
	{ { "" }, { 0 }, EINVAL, "record_bytes" },
	{ { ARRAY("'<u2'", "()") }, { 0 }, EINVAL, "" },
	{ { ARRAY("'<u2'", "(4, 0)") }, { 0 }, EINVAL, "" },
	{ { SOUND }, { .record_bytes = 10 }, EINVAL, "" },
	{ { SOUND }, { .record_bytes = 8 }, EINVAL, "straddle" },
	{ { SOUND }, { .record_bytes = 16 }, EINVAL, "straddle" },
	{ { SOUND }, { .stride = 2 }, EINVAL, "straddle" },
	{ { SOUND }, { .record_bytes = 6, .stride = 4 }, EINVAL, "straddle" },
	{ { SOUND }, { .record_bytes = 14, .stride = 12, .part_bytes = 2 }, EINVAL, "straddle" },
	{ { SOUND },
	  { .record_bytes = 24, .part_offset = 8, .part_bytes = 8 },
	  EINVAL,
	  "straddle" },
	{ { SOUND }, { .record_bytes = 3 }, EINVAL, "element" },
	{ { SOUND }, { .stride = 3 }, EINVAL, "element" },
	{ { SOUND }, { .part_offset = 1, .part_bytes = 2 }, EINVAL, "element" },
	{ { SOUND }, { .part_bytes = 1 }, EINVAL, "element" },
	{ { SOUND }, { .part_offset = 10, .part_bytes = 4 }, EINVAL, "" },
	{ { SOUND }, { .conversion = PINSTAGE_CONVERT_U8_TO_32 }, EINVAL, "U16" },
	{ { SOUND }, { .conversion = PINSTAGE_CONVERT_I16_TO_32 }, EINVAL, "U16" },
	{ { SOUND }, { .conversion = PINSTAGE_CONVERT_SWAP16 }, EINVAL, "U16" },
	{ { ARRAY("'>u2'", "(4, 6)") },
	  { .conversion = PINSTAGE_CONVERT_U16_TO_32 },
	  ENOTSUP,
	  "byte order" },
	{ { ARRAY("[('a', '>u2'), ('b', '|u1')]", "(4,)") }, { 0 }, ENOTSUP, "big-endian" },
	{ { "{'descr': '<u2', 'fortran_order': True, 'shape': (4, 6)}" },
	  { 0 },
	  ENOTSUP,
	  "Fortran" },
	{ { ARRAY("'|O'", "(4,)") }, { 0 }, ENOTSUP, "pickle" },
	{ { SOUND, ARRAY("'<u2'", "(5, 6)") }, { 0 }, ENODATA, "download" },
	{ { SOUND, "{'descr'" }, { 0 }, EBADMSG, "header" },
};

TEST(loader_npy, arrays_that_disagree_with_each_other_or_the_field_are_refused_with_the_cause)
{
	const char *first = make_scratch_path(), *bytes = make_scratch_path();
	const char *array = make_named_path("second.npy");
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	for (size_t i = 0; i < COUNT(refusals); i++) {
		const char *const *headers = refusals[i].headers;
		const char *paths[] = { first, headers[1] && *headers[1] ? array : bytes };
		struct pinstage_field field = refusals[i].field;
		size_t scope = scope_open();

		note_case("case %zu", i);
		field.struct_size = sizeof(field);
		field.paths = paths;
		field.path_count = headers[1] ? 2 : 1;
		for (uint64_t n = 0; n < field.path_count; n++)
			write_blob(paths[n], *headers[n] ? frame_npy(1, headers[n], 48)
							 : make_blob("twelve bytes"));
		FAILS(try_loader(&setup, &field, 1, LOADER(.batch_size = 2)), refusals[i].errnum);
		MENTIONS(refusals[i].cause);
		if (headers[1])
			MENTIONS(paths[1]);
		scope_close(scope);
	}
}
