/* SPDX-License-Identifier: MIT */
/* When a pool goes, and that nothing of it stays. */
#include "support/device/native.h"
#include "support/engine/setup.h"
#include "support/fault/inject.h"
#include "support/harness/usage.h"
#include "support/memory/pool.h"

#include <string.h>
#include <sys/wait.h>

#define BUDGET (4 * MIB)

enum holder {
	POOL,
	QUEUE,
	BLOCK,
	HOLDERS,
};

static void release_in_order(const enum holder order[HOLDERS], const uint8_t *bytes)
{
	struct pinstage_pool *pool = make_pool(BUDGET, 0);
	struct setup setup = make_setup(SIZED(pinstage_queue_options, .pool = pool));
	void *holders[] = { pool, setup.queue, memcpy(get_block(pool, MIB), bytes, MIB) };

	for (size_t i = 0; i < HOLDERS; i++) {
		size_t scope = scope_open();

		if (holders[BLOCK])
			CHECK_BYTES(holders[BLOCK], bytes, MIB);
		if (holders[QUEUE])
			load_and_check(&setup, MIB);
		scope_close(scope);
		if (order[i] == BLOCK)
			put_block(pool, holders[BLOCK]);
		else
			drop(holders[order[i]]);
		holders[order[i]] = NULL;
	}
	CHECK_EQ(usage_now().mapped_bytes, 0);
}

TEST(pool_lifetime, it_goes_with_the_last_of_its_owner_blocks_and_queues_and_outlives_its_device)
{
	const enum holder orders[][HOLDERS] = {
		{ POOL, QUEUE, BLOCK }, { POOL, BLOCK, QUEUE }, { QUEUE, POOL, BLOCK },
		{ QUEUE, BLOCK, POOL }, { BLOCK, POOL, QUEUE }, { BLOCK, QUEUE, POOL },
	};
	const uint8_t *bytes = make_random(MIB);
	struct pinstage_pool *pool;
	uint8_t *block;

	for (size_t i = 0; i < COUNT(orders); i++) {
		note_case("order %zu", i);
		release_in_order(orders[i], bytes);
	}

	note_case("without its device");
	pool = make_pool(BUDGET, 0);
	release_the_device();
	block = get_block(pool, MIB);
	drop(pool);
	FAILS(pinstage_pool_put(pool, block + PAGE, NULL), EINVAL);
	put_block(pool, memcpy(block, bytes, MIB));
	CHECK_EQ(usage_now().mapped_bytes, 0);
}

static void use_in_child(struct pinstage_pool *pool, void *block)
{
	struct pinstage_queue *queue;

	FAILS(try_get_block(pool, 1, PINSTAGE_FOREVER), ECHILD);
	FAILS(pinstage_pool_put(pool, block, NULL), ECHILD);
	FAILS(pinstage_pool_trim(pool, 0), ECHILD);
	FAILS(pinstage_pool_query(pool, &SIZED(pinstage_pool_info, .gets = 0)), ECHILD);
	FAILS(pinstage_queue_create(open_device("host"),
				    &SIZED(pinstage_queue_options, .pool = pool), &queue),
	      ECHILD);
	pinstage_pool_release(pool);
	FAILS(try_pool(&SIZED(pinstage_pool_options,
			      .regions = &SIZED(pinstage_region_options, .device = the_device())),
		       &pool),
	      ECHILD);
	OK(try_pool(NULL, &pool));
	put_block(pool, memset(get_block(pool, MIB), 0, MIB));
}

TEST(pool_lifetime, a_child_of_fork_cannot_use_or_release_it_and_can_make_its_own)
{
	struct pinstage_pool *pool = make_pool(MIB, 0);
	uint8_t *block = memset(get_block(pool, MIB), GUARD, MIB);
	struct waiter *waiter = start_waiter(pool, MIB, PINSTAGE_FOREVER);
	pid_t child = fork();
	int status;

	if (child == 0) {
		use_in_child(pool, block);
		_exit(0);
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
	CHECK_BYTES(block, make_filled(GUARD, MIB), MIB);
	put_block(pool, block);
	put_block(pool, end_waiter(waiter, 0));
}

static bool had_memory(int err)
{
	if (err)
		FAILS(err, ENOMEM);
	return !err;
}

/* Enough blocks that whatever keeps track of them has to grow. */
static void use_while_short_of_memory(struct pinstage_pool *pool, struct pinstage_stream *stream)
{
	struct pinstage_queue *queue = NULL;
	void *blocks[40] = { NULL };
	uint64_t used = 0;

	for (size_t i = 0; i < COUNT(blocks); i++) {
		uint64_t size = i < 2 ? MIB : PAGE;

		if (had_memory(pinstage_pool_get(pool, size, 0, &blocks[i])))
			used += size;
	}
	CHECK_EQ(pool_info(pool).used_bytes, used);
	had_memory(pinstage_queue_create(the_device(), &SIZED(pinstage_queue_options, .pool = pool),
					 &queue));
	pinstage_queue_release(queue);
	for (size_t i = 0; i < COUNT(blocks); i++)
		if (i % 16 || !had_memory(pinstage_pool_put(pool, blocks[i], stream)))
			put_block(pool, blocks[i]);
}

/* True if the failing allocation was reached. */
static bool survive_allocation(unsigned nth, struct pinstage_stream *stream)
{
	struct pinstage_region_options regions =
		SIZED(pinstage_region_options, .device = the_device(), .label = "scarce");
	struct pinstage_pool *pool = NULL;
	bool reached;
	void *whole;

	fail_allocation(nth);
	if (had_memory(try_pool(&SIZED(pinstage_pool_options, .max_bytes = BUDGET + 64 * PAGE,
				       .reserve_bytes = 64 * PAGE, .regions = &regions),
				&pool)))
		use_while_short_of_memory(pool, stream);
	reached = allocation_failed();
	if (pool) {
		OK(pinstage_pool_get(pool, pool_info(pool).max_bytes, WAIT_LIMIT, &whole));
		put_block(pool, whole);
		drop(pool);
	}
	return reached;
}

TEST(pool_lifetime, whichever_allocation_fails_no_memory_and_none_of_the_budget_is_lost)
{
	struct pinstage_stream *stream = NULL;
	struct usage before;
	unsigned nth = 0;
	bool reached;

	if (!on_backend(PINSTAGE_BACKEND_HOST))
		stream = native()->make_stream(the_device()).stream;
	/* This fails nothing, and lets drivers start what they keep. */
	survive_allocation(0, stream);
	before = usage_now();
	do {
		note_case("allocation %u", ++nth);
		reached = survive_allocation(nth, stream);
		check_usage_returns(before);
	} while (reached);
	CHECK(nth > 5);
}
