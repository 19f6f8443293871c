/* SPDX-License-Identifier: MIT */
/* Files that are slow, fail, change under a loader, or are too many to keep open. */
#include "support/fault/inject.h"
#include "support/harness/usage.h"
#include "support/loader/fixture.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define RECORD (4 * KIB)
#define BATCH UINT64_C(4)
#define BATCHES 12
#define BAD_BATCH 8 /* beyond what a loader at the start has prefetched */
#define BAD_OFFSET (BAD_BATCH * BATCH * RECORD)

static void time_out(const struct setup *setup, const struct pinstage_field *field)
{
	struct loader_fixture fixture =
		make_loader_fixture(setup, field, 1, LOADER(.batch_size = BATCH));
	const uint8_t *state = saved_state(&fixture);
	size_t scope = scope_open();

	note_case("reads stall");
	hold_io();
	pause_a_while();
	CHECK_EQ(io_requests_seen(), 0);
	FAILS(try_next(&fixture, 0), ETIMEDOUT);
	EVENTUALLY(io_requests_seen() > 0);
	FAILS(try_next(&fixture, A_WHILE), ETIMEDOUT);
	CHECK_EQ(loader_info(&fixture).taken_batches, 0);
	CHECK_BYTES(saved_state(&fixture), state, PINSTAGE_LOADER_STATE_BYTES);
	resume_io();
	check_rest_of_epoch(&fixture, 0, 0);
	scope_close(scope);
}

/* The loader is just before the batch that fails. */
static void check_error_repeats(const struct loader_fixture *fixture, int errnum, const char *path)
{
	const struct pinstage_loader_info before = loader_info(fixture);
	const uint8_t *state = saved_state(fixture);

	for (int again = 0; again < 2; again++) {
		FAILS(pinstage_loader_seek(fixture->loader, 0, UINT64_MAX), ERANGE);
		FAILS(try_next(fixture, WAIT_LIMIT), errnum);
		MENTIONS(path);
	}
	CHECK_EQ(loader_info(fixture).taken_batches, before.taken_batches);
	CHECK_EQ(loader_info(fixture).batches_left, before.batches_left);
	CHECK_BYTES(saved_state(fixture), state, PINSTAGE_LOADER_STATE_BYTES);
}

static void fail_one_batch(struct io_request *request)
{
	if (request->offset == BAD_OFFSET)
		request->error = EIO;
}

static void meet_a_read_error(const struct setup *setup, const struct pinstage_field *field)
{
	struct loader_fixture fixture =
		make_loader_fixture(setup, field, 1, LOADER(.batch_size = BATCH));
	const uint8_t *state = saved_state(&fixture);
	size_t scope = scope_open();

	note_case("a read fails");
	intercept_io(fail_one_batch);
	check_next(&fixture, 0, 0, BAD_BATCH);
	check_error_repeats(&fixture, EIO, field->paths[0]);
	OK(pinstage_loader_seek(fixture.loader, 0, BAD_BATCH + 1));
	check_rest_of_epoch(&fixture, 0, (BAD_BATCH + 1) * BATCH);
	OK(pinstage_loader_seek(fixture.loader, 0, BAD_BATCH));
	FAILS(try_next(&fixture, WAIT_LIMIT), EIO);
	scope_close(scope);
	FAILS(try_next(&fixture, WAIT_LIMIT), EIO);
	OK(try_restore(&fixture, state));
	check_rest_of_epoch(&fixture, 0, 0);
}

static void meet_bad_reads(const struct setup *setup)
{
	struct pinstage_field field = make_field(RECORD, BATCHES * BATCH);

	time_out(setup, &field);
	meet_a_read_error(setup, &field);
}

TEST(loader_faults, a_batch_that_is_late_or_has_failed_is_not_taken_and_can_be_had_later)
{
	for_each_engine(ONE_LANE, meet_bad_reads);
}

/* Batches before the cut fail too unless they have been read, and none may be wrong. */
static void truncate_under_a_loader(const struct setup *setup, uint64_t size)
{
	struct sample *sample = make_sample(BATCHES * BATCH * RECORD);
	struct pinstage_field field = FIELD(.record_bytes = RECORD);
	struct pinstage_batch *batch;
	struct loader_fixture fixture;
	uint64_t index = 1;

	note_case("cut to %" PRIu64 " bytes", size);
	add_file(&field, sample);
	fixture = make_loader_fixture(setup, &field, 1, LOADER(.batch_size = BATCH, .prefetch = 2));
	check_next(&fixture, 0, 0, 1);
	CHECK_EQ(ftruncate(sample->fd, (off_t)size), 0);
	for (; pinstage_loader_next(fixture.loader, WAIT_LIMIT, &batch) == 0; index++) {
		CHECK(batch && index < BAD_BATCH);
		CHECK_BUFFER(field_info(own_batch(batch), 0).buffer, 0,
			     sample->bytes + index * BATCH * RECORD, BATCH * RECORD);
		drop(batch);
	}
	check_error_repeats(&fixture, ENODATA, sample->path);
}

/* The size is as it was, but the pages that were pinned are no longer the file's. */
static void rewrite_a_pinned_file(const struct setup *setup)
{
	struct sample *sample = make_sample(BATCHES * BATCH * RECORD);
	struct pinstage_field field = FIELD(.record_bytes = RECORD);
	struct loader_fixture fixture;

	note_case("cut and written again");
	/* A file's clock is coarse, so two writes in a row could have the same time. */
	CHECK_EQ(futimens(sample->fd, (struct timespec[2]){ { .tv_sec = 1 }, { .tv_sec = 1 } }), 0);
	add_file(&field, sample);
	fixture = make_loader_fixture(setup, &field, 1, LOADER(.batch_size = BATCH, .prefetch = 2));
	CHECK_EQ(ftruncate(sample->fd, 0), 0);
	sample_write(sample, 0, make_random(sample->size), sample->size);
	check_error_repeats(&fixture, ESTALE, sample->path);
}

static void truncate_files(const struct setup *setup)
{
	/* That would break the promise. */
	if (setup->file_flags & PINSTAGE_FILE_IMMUTABLE)
		return;
	truncate_under_a_loader(setup, 0);
	truncate_under_a_loader(setup, BAD_OFFSET);
	truncate_under_a_loader(setup, BAD_OFFSET + BATCH * RECORD - 1);
	if (setup_maps(setup))
		rewrite_a_pinned_file(setup);
}

TEST(loader_faults, a_file_that_is_truncated_gives_an_error_and_never_zeros_pinned_or_not)
{
	for_each_loader_route(truncate_files);
}

#define SPARE_DESCRIPTORS 48
#define MANY_FILES 300

static void restore_limit(void *limit)
{
	CHECK_EQ(setrlimit(RLIMIT_NOFILE, limit), 0);
}

static void limit_descriptors(void)
{
	struct rlimit *before = own_memory(sizeof(*before)), lowered;

	CHECK_EQ(getrlimit(RLIMIT_NOFILE, before), 0);
	lowered = *before;
	lowered.rlim_cur = (rlim_t)usage_now().descriptors + SPARE_DESCRIPTORS;
	CHECK_LE(lowered.rlim_cur, MANY_FILES - 1);
	CHECK_EQ(setrlimit(RLIMIT_NOFILE, &lowered), 0);
	own(before, restore_limit);
}

static struct pinstage_field many;

static void load_many_files(const struct setup *setup)
{
	static const uint64_t batch_sizes[] = { 7, MANY_FILES };
	const int before = usage_now().descriptors;

	limit_descriptors();
	for (size_t i = 0; i < COUNT(batch_sizes); i++) {
		struct loader_fixture fixture = make_loader_fixture(
			setup, &many, 1, SHUFFLED(.batch_size = batch_sizes[i], .prefetch = 8));

		note_case("batches of %" PRIu64, batch_sizes[i]);
		check_rest_of_epoch(&fixture, 0, 0);
		if (on_backend(PINSTAGE_BACKEND_HOST))
			CHECK_LE(usage_now().descriptors - before,
				 (before + SPARE_DESCRIPTORS) / 2);
		drop(fixture.loader);
	}
}

/* Files that stay open are as they were. The others are opened by name, and recognised. */
static void replace_a_file(const struct setup *setup)
{
	const uint64_t index = MANY_FILES / 2;
	const char *path = many.paths[index], *aside = make_scratch_path();
	const uint8_t *old_bytes = model_pack(&many, &index, 1).bytes;
	struct pinstage_field one = many;
	struct loader_fixture fixture, open_fixture;

	one.paths = &path;
	one.path_count = 1;
	limit_descriptors();
	fixture = make_loader_fixture(setup, &many, 1, LOADER(.prefetch = 1));
	open_fixture = make_loader_fixture(setup, &one, 1, LOADER(.prefetch = 1));

	note_case("a file is removed");
	CHECK_EQ(rename(path, aside), 0);
	OK(pinstage_loader_seek(fixture.loader, 0, index));
	check_error_repeats(&fixture, ESTALE, path);

	note_case("a file is replaced");
	CHECK_EQ(rename(make_named_field(8, 1, 1).paths[0], path), 0);
	OK(pinstage_loader_seek(fixture.loader, 0, index));
	check_error_repeats(&fixture, ESTALE, path);
	CHECK_BUFFER(field_info(own_batch(take(&open_fixture)), 0).buffer, 0, old_bytes, 8);
}

TEST(loader_faults, there_may_be_more_files_than_descriptors_and_none_is_taken_for_another)
{
	struct setup setup = make_setup(ONE_LANE);

	many = make_named_field(8, 1, MANY_FILES);
	for_each_loader_route(load_many_files);
	note_setup("auto", "auto");
	replace_a_file(&setup);
}
