/* SPDX-License-Identifier: MIT */
/* Queues that draw their slots from a pool. */
#include "support/device/native.h"
#include "support/engine/setup.h"
#include "support/harness/usage.h"
#include "support/memory/pool.h"

#include <string.h>

#define BUDGET (8 * MIB)
#define SIZE (2 * MIB + 3)

static uint64_t drawn_by(struct pinstage_queue *queue)
{
	struct pinstage_queue_info info = queue_info(queue);

	return info.slot_bytes * info.slots_per_lane * info.lanes;
}

static void start_every_lane(const struct setup *setup, const struct job *job)
{
	size_t scope = scope_open();

	start_endless_load(setup, job);
	EVENTUALLY(queue_info(setup->queue).lanes == queue_info(setup->queue).max_lanes);
	scope_close(scope);
}

static void load_beside_a_greedy_caller(const struct setup *setup, const struct job *job,
					struct pinstage_pool *pool)
{
	size_t scope = scope_open();
	uint64_t rest = BUDGET - drawn_by(setup->queue);
	uint8_t *block = memset(get_block(pool, rest), GUARD, rest);
	struct pinstage_transfer *endless = start_endless_load(setup, job);

	EVENTUALLY(transfer_info(endless).done_bytes > 8 * SIZE);
	load_and_check(setup, SIZE);
	save_and_check(setup, SIZE);
	CHECK_EQ(queue_info(setup->queue).lanes, 1);
	scope_close(scope);
	CHECK_BYTES(block, make_filled(GUARD, rest), rest);
	put_block(pool, block);
}

static void share_one_budget(enum pinstage_engine engine)
{
	struct job job = make_load(&(struct setup){ 0 }, 16 * MIB);
	int64_t mapped_before = usage_now().mapped_bytes;
	struct pinstage_pool *pool = make_pool(BUDGET, 0);
	struct setup setup = make_setup(
		SIZED(pinstage_queue_options, .engine = engine, .max_lanes = 3, .pool = pool));
	uint64_t drawn = drawn_by(setup.queue);
	struct pinstage_transfer *transfer;

	CHECK_EQ(pool_info(pool).slot_bytes, drawn);
	CHECK_EQ(queue_info(setup.queue).max_lanes, 3);
	FAILS(try_get_block(pool, BUDGET - drawn + 1, PINSTAGE_FOREVER), ENOMEM);
	load_beside_a_greedy_caller(&setup, &job, pool);

	start_every_lane(&setup, &job);
	drawn = drawn_by(setup.queue);
	CHECK_LE(drawn, BUDGET / 2);
	CHECK_EQ(pool_info(pool).slot_bytes, drawn);
	CHECK_EQ(pool_info(pool).used_bytes, drawn);
	CHECK_EQ(usage_now().mapped_bytes - mapped_before, pool_info(pool).held_bytes);

	OK(pinstage_pool_trim(pool, 0));
	fill_buffer(job.extent.buffer, 0, GUARD, job.extent.length);
	transfer = start_load(&setup, &job.extent, 1);
	drop(setup.queue);
	finish(transfer);
	CHECK_LOADED(job);
	CHECK_EQ(pool_info(pool).slot_bytes, drawn);
	drop(transfer);
	CHECK_EQ(pool_info(pool).used_bytes, 0);
	put_block(pool, get_block(pool, BUDGET));
}

TEST(pool_queue, it_works_while_the_caller_holds_all_the_rest_and_grows_once_there_is_room)
{
	for (uint32_t engine = PINSTAGE_ENGINE_URING; engine <= PINSTAGE_ENGINE_THREADS; engine++) {
		size_t scope = scope_open();

		note_case("engine %u", engine);
		share_one_budget(engine);
		scope_close(scope);
	}
}

static int try_queue(struct pinstage_pool *pool)
{
	struct pinstage_queue *queue = NULL;
	int err = pinstage_queue_create(the_device(), &SIZED(pinstage_queue_options, .pool = pool),
					&queue);

	own_queue(queue);
	return err;
}

static void refuse_unfit_pools(void)
{
	struct pinstage_region_options regions =
		SIZED(pinstage_region_options, .flags = PINSTAGE_REGION_READ_ONLY,
		      .device = the_device());

	FAILS(try_queue(make_pool_of(regions, BUDGET, 0)), EINVAL);
	regions.flags = PINSTAGE_REGION_WRITE_COMBINED;
	if (on_backend(PINSTAGE_BACKEND_CUDA))
		FAILS(try_queue(make_pool_of(regions, BUDGET, 0)), EINVAL);

	regions = SIZED(pinstage_region_options, .device = NULL);
	if (on_backend(PINSTAGE_BACKEND_HOST)) {
		OK(try_queue(make_pool_of(regions, BUDGET, 0)));
		return;
	}
	FAILS(try_queue(make_pool_of(regions, BUDGET, 0)), EXDEV);
	regions.device = native()->make_foreign_device();
	FAILS(try_queue(make_pool_of(regions, BUDGET, 0)), EXDEV);
}

TEST(pool_queue, it_makes_do_with_little_room_and_refuses_a_full_or_unfit_pool)
{
	struct pinstage_pool *pool = make_pool(BUDGET, 0);
	uint8_t *most = get_block(pool, BUDGET - 128 * KIB), *rest = get_block(pool, 128 * KIB);
	struct setup setup;

	FAILS(try_queue(pool), ENOMEM);
	CHECK_EQ(pool_info(pool).slot_bytes, 0);
	put_block(pool, rest);
	setup = make_setup(SIZED(pinstage_queue_options, .pool = pool));
	CHECK_LE(drawn_by(setup.queue), 128 * KIB);
	load_and_check(&setup, SIZE);
	put_block(pool, most);
	refuse_unfit_pools();
}

/* The waiter would be there for good, since queues keep what they draw. */
TEST(pool_queue, a_waiter_is_refused_once_a_queue_leaves_too_little_for_it)
{
	struct pinstage_pool *pool = make_pool(BUDGET, 0);
	uint8_t *block = get_block(pool, MIB);
	struct waiter *waiter = start_waiter(pool, BUDGET, PINSTAGE_FOREVER);
	struct setup setup = make_setup(SIZED(pinstage_queue_options, .pool = pool));

	put_block(pool, block);
	end_waiter(waiter, ENOMEM);

	note_case("the slots that a queue gives back serve a waiter");
	block = get_block(pool, BUDGET - drawn_by(setup.queue));
	waiter = start_waiter(pool, PAGE, PINSTAGE_FOREVER);
	drop(setup.queue);
	put_block(pool, end_waiter(waiter, 0));
	put_block(pool, block);
}

static void load_into(struct setup setup, enum pinstage_route route, uint8_t *block, uint64_t size)
{
	size_t scope = scope_open();
	struct sample *sample = make_sample(size);
	struct pinstage_extent extent = range(open_file(sample->path, 0), 0, NULL, 0, size);
	struct pinstage_transfer_info info;

	OK(pinstage_buffer_wrap_host(NULL, block, size, &extent.buffer));
	own_buffer(extent.buffer);
	setup.options.route = route;
	info = finish(start_load(&setup, &extent, 1));
	CHECK_BYTES(block, sample->bytes, size);
	if (route == PINSTAGE_ROUTE_DIRECT && scratch_has_direct())
		CHECK_EQ(info.direct_bytes, size);
	scope_close(scope);
}

/* The slots can only lie in the part of the reserve that was marked, so using one would show. */
TEST(pool_queue, a_file_is_read_straight_into_a_block)
{
	for (uint32_t engine = PINSTAGE_ENGINE_URING; engine <= PINSTAGE_ENGINE_THREADS; engine++) {
		struct pinstage_pool *pool = make_pool(BUDGET, BUDGET);
		uint8_t *block = get_block(pool, BUDGET / 2), *slots = get_block(pool, BUDGET / 2);
		struct setup setup;

		note_case("engine %u", engine);
		put_block(pool, slots);
		setup = make_setup(SIZED(pinstage_queue_options, .engine = engine, .pool = pool));
		memset(slots, GUARD, BUDGET / 2);
		load_into(setup, PINSTAGE_ROUTE_BUFFERED, block + 1, SIZE);
		load_into(setup, PINSTAGE_ROUTE_DIRECT, block, BUDGET / 2);
		CHECK_BYTES(slots, make_filled(GUARD, BUDGET / 2), BUDGET / 2);
		put_block(pool, block);
	}
}
