/* SPDX-License-Identifier: MIT */
/* A batch is the caller's until it is released, and the work on it is complete. */
#include "support/device/native.h"
#include "support/device/standin.h"
#include "support/loader/fixture.h"

#include <pthread.h>
#include <stdatomic.h>

#define RECORD 1000
#define BATCH UINT64_C(40)
#define BATCH_BYTES (BATCH * RECORD)

static void keep_the_first(const struct loader_fixture *fixture)
{
	struct pinstage_batch *first = own_batch(take(fixture));

	note_case("the first batch is kept");
	check_rest_of_epoch(fixture, 0, BATCH);
	check_batch(fixture, first, 0, 0);
	drop(first);
}

static void keep_them_all(const struct loader_fixture *fixture)
{
	struct pinstage_batch *held[3];
	uint64_t indices[COUNT(held)], random = 1;

	note_case("every batch is kept");
	OK(pinstage_loader_seek(fixture->loader, 0, 0));
	for (size_t i = 0; i < COUNT(held); i++) {
		held[i] = own_batch(take(fixture));
		indices[i] = i;
	}
	for (uint64_t index = COUNT(held); index < 10; index++) {
		size_t chosen = below(&random, COUNT(held));

		FAILS(try_next(fixture, PINSTAGE_FOREVER), ENOBUFS);
		MENTIONS_NUMBER(COUNT(held));
		drop(held[chosen]);
		held[chosen] = own_batch(take(fixture));
		indices[chosen] = index;
		for (size_t i = 0; i < COUNT(held); i++)
			check_batch(fixture, held[i], 0, indices[i] * BATCH);
	}
	check_rest_of_epoch(fixture, 0, 10 * BATCH);
}

static void keep_batches(const struct setup *setup)
{
	struct pinstage_field fields[] = { make_field(RECORD, 10 * BATCH),
					   make_field(4, 10 * BATCH) };
	struct loader_fixture fixture;

	fields[1].flags = PINSTAGE_FIELD_HOST_COPY;
	fixture =
		make_loader_fixture(setup, fields, 2, SHUFFLED(.batch_size = BATCH, .prefetch = 2));
	keep_the_first(&fixture);
	keep_them_all(&fixture);
}

TEST(loader_ring, batches_stay_intact_while_they_are_kept_and_keeping_all_is_an_error)
{
	for_each_loader_route(keep_batches);
}

/* A slow kernel's stand-in: a copy out of the batch that waits on a blocked stream. */
struct slow_work {
	struct side_stream side;
	uint8_t *result;
	const uint8_t *wanted;
};

static void release_behind(struct slow_work *work, const struct loader_fixture *fixture,
			   struct pinstage_batch *batch)
{
	work->wanted = model_pack(fixture->fields, batch_info(batch).records, BATCH).bytes;
	block_stream(&work->side);
	OK(pinstage_buffer_read(field_info(batch, 0).buffer, 0, work->result, BATCH_BYTES,
				work->side.stream));
	OK(pinstage_batch_put(batch, work->side.stream));
}

static void check_work(const struct slow_work *work)
{
	native()->finish(&work->side);
	CHECK_BYTES(work->result, work->wanted, BATCH_BYTES);
}

/* The ring has two batches, so the third can only go where the first is. */
static void wait_for_the_stream(struct slow_work *work, const struct loader_fixture *fixture,
				bool seeking)
{
	struct pinstage_batch *first, *second;

	note_case(seeking ? "with a seek" : "the next batch waits");
	OK(pinstage_loader_seek(fixture->loader, 0, 0));
	first = take(fixture);
	second = own_batch(take(fixture));
	release_behind(work, fixture, first);
	if (seeking)
		OK(pinstage_loader_seek(fixture->loader, 0, 5));
	FAILS(try_next(fixture, A_WHILE), ETIMEDOUT);
	unblock_stream();
	check_next(fixture, 0, (seeking ? 5 : 2) * BATCH, 1);
	check_work(work);
	check_batch(fixture, second, 0, BATCH);
	drop(second);
}

static void never_synchronise(const struct slow_work *work, const struct loader_fixture *fixture)
{
	uint64_t records[10 * BATCH];

	note_case("an epoch with no synchronisation");
	OK(pinstage_loader_seek(fixture->loader, 1, 0));
	for (uint64_t i = 0; i < 10; i++) {
		struct pinstage_batch *batch = take(fixture);

		OK(pinstage_buffer_read(field_info(batch, 0).buffer, 0,
					work->result + i * BATCH_BYTES, BATCH_BYTES,
					work->side.stream));
		OK(pinstage_batch_put(batch, work->side.stream));
	}
	for (uint64_t i = 0; i < COUNT(records); i++)
		records[i] = model_record_at(fixture, 1, i);
	native()->finish(&work->side);
	CHECK_BYTES(work->result, model_pack(fixture->fields, records, COUNT(records)).bytes,
		    10 * BATCH_BYTES);
}

static void *unblock_later(void *opening)
{
	pause_a_while();
	*(atomic_bool *)opening = true;
	unblock_stream();
	return NULL;
}

static void release_the_loader(struct slow_work *work, const struct loader_fixture *fixture)
{
	atomic_bool opening = false;
	pthread_t thread;
	bool waited;

	note_case("the loader is released");
	OK(pinstage_loader_seek(fixture->loader, 2, 0));
	release_behind(work, fixture, take(fixture));
	CHECK_EQ(pthread_create(&thread, NULL, unblock_later, &opening), 0);
	drop(fixture->loader);
	waited = opening;
	CHECK_EQ(pthread_join(thread, NULL), 0);
	CHECK(waited);
	check_work(work);
}

static void release_behind_a_stream(const struct setup *setup)
{
	struct slow_work work = { native()->make_stream(the_device()),
				  make_pinned(10 * BATCH_BYTES), NULL };
	struct pinstage_field field = make_field(RECORD, 10 * BATCH);
	struct loader_fixture fixture =
		make_loader_fixture(setup, &field, 1, SHUFFLED(.batch_size = BATCH, .prefetch = 1));

	never_synchronise(&work, &fixture);
	wait_for_the_stream(&work, &fixture, false);
	wait_for_the_stream(&work, &fixture, true);
	release_the_loader(&work, &fixture);
}

static void fail_to_release(void)
{
	struct side_stream side = native()->make_stream(the_device());
	struct side_stream foreign = native()->make_stream(native()->make_foreign_device());
	struct pinstage_field field = make_field(RECORD, 10 * BATCH);
	struct setup setup = make_setup(ONE_LANE);
	struct loader_fixture fixture =
		make_loader_fixture(&setup, &field, 1, LOADER(.batch_size = BATCH, .prefetch = 1));
	struct pinstage_batch *batch = own_batch(take(&fixture));

	FAILS(pinstage_batch_put(batch, foreign.stream), EXDEV);
	check_rest_of_epoch(&fixture, 0, BATCH);
	if (standin()) {
		standin()->fail("cuEventRecord", 1, STANDIN_FAIL_ONCE);
		FAILS(pinstage_batch_put(batch, side.stream), EIO);
		CHECK(standin()->recover());
		OK(pinstage_loader_seek(fixture.loader, 0, 1));
		check_rest_of_epoch(&fixture, 0, BATCH);
	}
	check_batch(&fixture, batch, 0, 0);
}

TEST(loader_ring, a_batch_is_overwritten_only_after_the_work_that_it_was_released_behind)
{
	fail_to_release();
	for_each_engine_and_route(ONE_LANE, release_behind_a_stream);
}
