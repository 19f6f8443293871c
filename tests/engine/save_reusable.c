/* SPDX-License-Identifier: MIT */
/* The moment at which the source of a save may change, and the pool that brings it forward. */
#include "support/device/native.h"
#include "support/engine/scatter.h"
#include "support/fault/inject.h"
#include "support/files/pipe.h"
#include "support/files/save_target.h"
#include "support/memory/pool.h"

#define SIZE (9 * MIB + 4099)

/* Unless the pool holds all of it, the source is needed until writes have made room. */
static void change_the_source(const struct setup *base, uint64_t pool_bytes, uint32_t route)
{
	size_t scope = scope_open();
	const char *path = make_target();
	struct job job = make_replacement(path, SIZE);
	struct pinstage_transfer *transfer;
	struct setup setup = *base;

	note_case("a pool of %zu bytes, route %u", (size_t)pool_bytes, route);
	setup.options.pool = pool_bytes ? make_pool(pool_bytes, 0) : NULL;
	setup.options.route = route;
	hold_io();
	transfer = start_save(&setup, &job.extent, 1);
	if (pool_bytes)
		CHECK(pool_info(setup.options.pool).used_bytes > 0);
	if (pool_bytes < SIZE) {
		FAILS(pinstage_transfer_wait_reusable(transfer, A_WHILE), ETIMEDOUT);
		resume_io();
	}
	OK(pinstage_transfer_wait_reusable(transfer, WAIT_LIMIT));
	fill_buffer(job.extent.buffer, SIZE - KIB, 0, KIB);
	fill_buffer(job.extent.buffer, 0, 0, SIZE);
	if (pool_bytes > SIZE) {
		FAILS(pinstage_transfer_wait(transfer, 0), ETIMEDOUT);
		FAILS(pinstage_file_commit(job.extent.file, 0), ETIMEDOUT);
		CHECK_UNTOUCHED(path);
		resume_io();
	}
	finish(transfer);
	if (pool_bytes)
		CHECK_EQ(pool_info(setup.options.pool).used_bytes, 0);
	OK(pinstage_transfer_wait_reusable(transfer, 0));
	OK(pinstage_file_commit(job.extent.file, WAIT_LIMIT));
	CHECK_FILE(path, job.bytes, SIZE);
	scope_close(scope);
}

static void change_the_source_with_any_pool(const struct setup *setup)
{
	static const uint64_t pools[] = { 0, 4 * MIB, 16 * MIB };

	for (size_t i = 0; i < COUNT(pools); i++) {
		change_the_source(setup, pools[i], PINSTAGE_ROUTE_AUTO);
		change_the_source(setup, pools[i], PINSTAGE_ROUTE_DIRECT);
	}
}

TEST(reusable, the_source_may_change_at_that_moment_which_a_large_pool_brings_before_any_write)
{
	for_each_engine(SMALL_QUEUE, change_the_source_with_any_pool);
}

static struct pinstage_transfer *_Atomic later_save;
static atomic_uint writes_ahead;

/* The first write waits for the later save, and so does all that its lane would do next. */
static void count_writes_ahead(struct io_request *request)
{
	(void)request;
	EVENTUALLY(later_save);
	writes_ahead += pinstage_transfer_wait_reusable(later_save, 0) != 0;
}

static void share_a_pool(const struct setup *base)
{
	struct job first = make_save(SIZE), second = make_save(SIZE);
	struct pinstage_transfer *earlier;
	struct setup setup = *base;

	setup.options.pool = make_pool(32 * MIB, 0);
	later_save = NULL;
	writes_ahead = 0;
	intercept_io(count_writes_ahead);
	earlier = start_save(&setup, &first.extent, 1);
	later_save = start_save(&setup, &second.extent, 1);
	finish(earlier);
	finish(later_save);
	CHECK_SAVED(first);
	CHECK_SAVED(second);
	/* Each of two slots may start a write before the later save is submitted. */
	CHECK_LE(writes_ahead, 2);
}

TEST(reusable, saves_that_share_a_pool_read_their_sources_before_they_write)
{
	for_each_engine(ONE_LANE, share_a_pool);
}

static void save_boxes_through(const struct setup *base, uint64_t pool_bytes)
{
	size_t scope = scope_open();
	struct setup setup = *base;
	struct pinstage_transfer *transfer;
	struct scatter *scatter;

	setup.options.pool = make_pool(pool_bytes, 0);
	scatter = make_simple_scatter(&setup, true, 2000, 4 * MIB, 2 * MIB);
	note_more(", a pool of %zu bytes", (size_t)pool_bytes);
	scatter_add_file(scatter, 4 * MIB);
	scatter_add_store(scatter, store_of(alloc_buffer(open_device("host"), 2 * MIB)));
	scatter_fill(scatter, (struct mix){ 3000, 4, 2, PINSTAGE_CONVERT_SWAP64 });
	transfer = scatter_start(scatter);
	OK(pinstage_transfer_wait_reusable(transfer, WAIT_LIMIT));
	for (size_t i = 0; i < scatter->store_count; i++)
		scatter->stores[i].store = store_of(scatter->stores[i].store.buffer);
	drop(setup.options.pool);
	scatter_finish(scatter, transfer);
	scope_close(scope);
}

static void save_boxes_through_any_pool(const struct setup *setup)
{
	save_boxes_through(setup, PAGE);
	save_boxes_through(setup, MIB);
	save_boxes_through(setup, 16 * MIB);
}

TEST(reusable, scattered_boxes_of_host_and_device_memory_go_through_a_pool_of_any_size)
{
	for_each_engine(SMALL_QUEUE, save_boxes_through_any_pool);
	for_each_engine(SMALLEST_QUEUE, save_boxes_through_any_pool);
}

static void fill_the_disk(struct io_request *request)
{
	request->error = ENOSPC;
}

static void take_no_blocks(const struct setup *setup)
{
	struct pinstage_pool *pool = setup->options.pool;
	struct job load = make_load(setup, 100);
	struct pipe *pipe = make_pipe_to_save();
	struct pinstage_extent piped = range(pipe->file, 0, load.extent.buffer, 0, 100);
	uint8_t *all;

	finish(start_save(setup, &piped, 1));
	CHECK_BYTES(pipe_read(pipe, 100), make_filled(GUARD, 100), 100);
	CHECK_EQ(pool_info(pool).gets, 0);

	all = get_block(pool, pool_info(pool).max_bytes);
	save_and_check(setup, MIB);
	put_block(pool, all);
}

/* Padding may add a small region, but the size of the source is not pinned a second time. */
static void fit_the_reserve(const struct setup *base)
{
	struct setup setup = *base;

	setup.options.pool = make_pool(16 * MIB, 4 * MIB);
	scatter_run(make_even_scatter(&setup, true, 2, 2 * MIB, 1, 1));
	CHECK(pool_info(setup.options.pool).gets > 0);
	CHECK_LE(pool_info(setup.options.pool).peak_held_bytes, 7 * MIB);
}

TEST(reusable, a_pool_is_never_waited_for_and_must_suit_the_device)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	struct job load = make_load(&setup, 100), save = make_save(MIB);
	struct pinstage_transfer *transfer = start_load(&setup, &load.extent, 1);

	FAILS(pinstage_transfer_wait_reusable(NULL, 0), EINVAL);
	FAILS(pinstage_transfer_wait_reusable(transfer, 0), EINVAL);
	OK(pinstage_transfer_wait_reusable(start_save(&setup, &save.extent, 0), WAIT_LIMIT));
	finish(transfer);
	setup.options.pool = make_pool(4 * MIB, 0);
	take_no_blocks(&setup);
	fit_the_reserve(&setup);

	note_case("the writes fail");
	intercept_io(fill_the_disk);
	transfer = start_save(&setup, &save.extent, 1);
	FAILS(pinstage_transfer_wait(transfer, WAIT_LIMIT), ENOSPC);
	OK(pinstage_transfer_wait_reusable(transfer, 0));

	if (on_backend(PINSTAGE_BACKEND_HOST))
		return;
	setup.options.pool = make_pool_of(SIZED(pinstage_region_options, .flags = 0), 4 * MIB, 0);
	FAILS(try_save(&setup, &save.extent, 1), EXDEV);
}

static void pool_behind_a_slow_fill(const struct setup *base)
{
	struct side_stream side = native()->make_stream(the_device());
	struct setup setup = *base;
	struct job job = make_save(SIZE);
	struct pinstage_transfer *transfer;

	setup.options.pool = make_pool(16 * MIB, 16 * MIB);
	setup.options.after = side.stream;
	hold_io();
	block_stream(&side);
	native()->fill(&side, job.extent.buffer, 1);
	transfer = start_save(&setup, &job.extent, 1);
	FAILS(pinstage_transfer_wait_reusable(transfer, A_WHILE), ETIMEDOUT);
	unblock_stream();
	OK(pinstage_transfer_precede(transfer, side.stream, WAIT_LIMIT));
	native()->fill(&side, job.extent.buffer, 2);
	native()->finish(&side);
	resume_io();
	finish(transfer);
	CHECK_SAMPLE(job.sample, 0, make_filled(1, SIZE), SIZE);
}

TEST(reusable, a_pooled_save_fits_between_two_steps_on_a_stream_without_waiting_for_the_disk)
{
	for_each_engine(SMALL_QUEUE, pool_behind_a_slow_fill);
}
