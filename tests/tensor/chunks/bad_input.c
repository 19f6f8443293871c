/* SPDX-License-Identifier: MIT */
/* A bad table is refused when it is opened, and a bad chunk fails the loads that touch it. */
#include "support/fault/inject.h"
#include "tensor/chunks/fixture.h"

#include <fcntl.h>
#include <unistd.h>

static const struct volume square = { .rank = 2, .shape = { 60, 60 }, .chunk_shape = { 30, 20 } };

/* The table lists the last chunk first, at the start of the file. */
static const struct pinstage_slice in_last_chunk[] = { { 31, 5, 1 }, { 41, 5, 1 } };
static const struct pinstage_slice elsewhere[] = { { 0, 60, 1 }, { 0, 40, 1 } };

static void check_last_chunk_fails(struct stored_table stored, const struct volume *volume,
				   int errnum, const char *cause)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	struct pinstage_tensors *tensors = open_table(stored);

	note_case("%s", cause);
	for (unsigned int i = 0; i < 3; i++) {
		FAILS(try_box(&setup, tensors, i ? in_last_chunk : NULL), errnum);
		MENTIONS(stored.path);
		MENTIONS("chunk (1, 2)");
		MENTIONS(cause);
	}
	check_box(&setup, tensors, volume, elsewhere);
}

TEST(bad_chunks, a_cut_or_damaged_chunk_is_named_and_spares_the_others)
{
	struct stored_table stored = store_table(&square);
	struct pinstage_chunk *chunk = stored.table->chunks, whole = *chunk;

	chunk->length--;
	check_last_chunk_fails(stored, &square, EBADMSG, "zstd data is damaged");
	chunk->length = 0;
	check_last_chunk_fails(stored, &square, EBADMSG, "it is empty");
	*chunk = whole;
	chunk->offset = UINT64_MAX;
	check_last_chunk_fails(stored, &square, ENODATA, "it needs");
	*chunk = whole;
	CHECK_EQ(pwrite(own_descriptor(open(stored.path, O_WRONLY | O_CLOEXEC)), "\0", 1, 0), 1);
	check_last_chunk_fails(stored, &square, EBADMSG, "zstd data is damaged");
}

TEST(bad_chunks, a_chunk_of_another_size_than_its_shape_is_named)
{
	struct volume plain = square;
	struct stored_table stored = store_table(&square);
	struct pinstage_chunk *chunk = stored.table->chunks;

	on_the_host_only();
	chunk->length += chunk[1].length;
	check_last_chunk_fails(stored, &square, EBADMSG, "expands to more than 1200 bytes");
	chunk->length = 100;
	chunk->skipped = 1;
	check_last_chunk_fails(stored, &square, EBADMSG, "expands to 100 bytes");

	plain.uncompressed = true;
	stored = store_table(&plain);
	stored.table->chunks->length = 1198;
	check_last_chunk_fails(stored, &plain, EBADMSG, "has 1198 bytes");
	stored.table->chunks->length = 1202;
	check_last_chunk_fails(stored, &plain, EBADMSG, "1202 bytes");
}

static void fail_read(struct io_request *request)
{
	request->error = EIO;
}

TEST(bad_chunks, an_unreadable_chunk_is_an_error_until_it_can_be_read)
{
	struct pinstage_tensors *tensors = open_table(store_table(&square));
	struct setup setup = make_setup(ONE_LANE);
	size_t scope = scope_open();

	intercept_io(fail_read);
	FAILS(try_box(&setup, tensors, in_last_chunk), EIO);
	MENTIONS("chunk (1, 2)");
	scope_close(scope);
	check_box(&setup, tensors, &square, in_last_chunk);
}

TEST(bad_chunks, a_file_that_has_been_written_is_stale_and_none_takes_a_store)
{
	struct stored_table stored = store_table(&square);
	struct pinstage_tensors *tensors = open_table(stored);
	struct setup setup = make_setup(ONE_LANE);

	on_the_host_only();
	check_box(&setup, tensors, &square, in_last_chunk);
	FAILS(pinstage_tensors_store(setup.queue, tensors,
				     &TARGET(.buffer = make_guarded_buffer(7200)), NULL),
	      ENOTSUP);
	CHECK_EQ(pwrite(own_descriptor(open(stored.path, O_WRONLY | O_CLOEXEC)), "\0", 1, 0), 1);
	FAILS(try_box(&setup, tensors, in_last_chunk), ESTALE);
}

#define SQUARE(...) SIZED(pinstage_chunked_array, .rank = 2, __VA_ARGS__)
#define GOOD .dtype = "U16", .shape = square.shape, .chunk_shape = square.chunk_shape

TEST(bad_chunks, a_bad_table_is_refused_before_any_reading)
{
	const struct pinstage_chunk twice[] = { { .place = 5 }, { .place = 1 }, { .place = 5 } };
	struct stored_table stored = store_table(&square);
	struct pinstage_codec nine[PINSTAGE_MAX_CODECS + 1];
	const struct {
		struct pinstage_chunked_array array;
		int errnum;
		const char *cause;
	} cases[] = {
		{ SQUARE(GOOD, .codecs = &SIZED(pinstage_codec, .name = "szip"), .codec_count = 1),
		  ENOTSUP, "'szip'" },
		{ SQUARE(GOOD, .codecs = nine, .codec_count = COUNT(nine)), ENOTSUP, "8 codecs" },
		{ SQUARE(GOOD, .codec_count = 1), EINVAL, "NULL" },
		{ SQUARE(GOOD, .flags = 4), EINVAL, "flag" },
		{ SQUARE(GOOD, .order = NUMBERS(1, 1)), EINVAL, "order" },
		{ SQUARE(GOOD, .order = NUMBERS(0, 64)), EINVAL, "order" },
		{ SQUARE(GOOD, .header_bytes = UINT64_MAX), EOVERFLOW, "1 TiB" },
		{ SQUARE(GOOD, .chunks = twice, .chunk_count = 3), EINVAL, "place 5" },
		{ SQUARE(GOOD, .chunks = &(struct pinstage_chunk){ .place = 6 }, .chunk_count = 1),
		  ERANGE, "place" },
		{ SQUARE(GOOD, .chunks = &(struct pinstage_chunk){ .file = 1 }, .chunk_count = 1),
		  ERANGE, "file 1" },
		{ SQUARE(.dtype = "Q4_0", .shape = square.shape, .chunk_shape = square.shape),
		  ENOTSUP, "Q4_0" },
		{ SQUARE(.dtype = "U8", .shape = square.shape, .chunk_shape = NUMBERS(1, 0)),
		  EINVAL, "axis 1" },
		{ SQUARE(.dtype = "U8", .shape = square.shape, .chunk_shape = NUMBERS(GIB, GIB)),
		  EOVERFLOW, "1 TiB" },
		{ SQUARE(.dtype = "U8", .shape = NUMBERS(GIB * GIB, GIB),
			 .chunk_shape = square.shape),
		  EOVERFLOW, "overflows" },
	};
	struct pinstage_tensors *tensors;

	on_the_host_only();
	for (size_t i = 0; i < COUNT(nine); i++)
		nine[i] = SIZED(pinstage_codec, .name = "shuffle");
	for (size_t i = 0; i < COUNT(cases); i++) {
		note_case("case %zu", i);
		stored.table->array = cases[i].array;
		FAILS(try_open_table(stored, &tensors), cases[i].errnum);
		MENTIONS(stored.path);
		MENTIONS(cases[i].cause);
	}
}

TEST(bad_chunks, a_vast_chunk_is_filled_if_it_is_absent_and_refused_if_it_is_stored)
{
	struct volume vast = { .rank = 2,
			       .shape = { 2 * MIB, MIB },
			       .chunk_shape = { MIB, MIB / 2 },
			       .absent_every = 1 };
	struct stored_table stored = store_table(&square);
	struct setup setup = make_setup(ONE_LANE);
	struct pinstage_tensors *tensors;

	on_the_host_only();
	stored.table->array.shape = vast.shape;
	stored.table->array.chunk_shape = vast.chunk_shape;
	stored.table->array.chunk_count = 1;
	stored.table->chunks->place = 3;
	tensors = open_table(stored);
	check_box(&setup, tensors, &vast, in_last_chunk);
	FAILS(try_tensor_load(&setup, tensors,
			      &TARGET(.slices = SLICES({ MIB, 1, 1 }, { MIB / 2, 1, 1 }),
				      .buffer = make_guarded_buffer(2)),
			      1),
	      ENOMEM);
	MENTIONS("chunk (1, 1)");
}
