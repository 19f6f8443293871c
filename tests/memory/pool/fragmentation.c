/* SPDX-License-Identifier: MIT */
/* A pool's own way of cutting its regions must not keep the budget from its caller. */
#include "support/engine/setup.h"
#include "support/memory/pool.h"

#include <string.h>

static void lend_what_a_larger_region_has_to_spare(void)
{
	struct pinstage_pool *pool = make_pool(64 * MIB, 0);
	uint8_t *blocks[3] = { get_block(pool, 32 * MIB), get_block(pool, 32 * MIB) };

	put_block(pool, blocks[0]);
	put_block(pool, blocks[1]);
	blocks[0] = memset(get_block(pool, 31 * MIB), GUARD, 31 * MIB);
	blocks[1] = memset(get_block(pool, 17 * MIB), GUARD, 17 * MIB);
	blocks[2] = memset(get_block(pool, 15 * MIB), 0, 15 * MIB);
	CHECK_BYTES(blocks[0], make_filled(GUARD, 31 * MIB), 31 * MIB);
	CHECK_BYTES(blocks[1], make_filled(GUARD, 17 * MIB), 17 * MIB);
	for (size_t i = 0; i < COUNT(blocks); i++)
		put_block(pool, blocks[i]);
	put_block(pool, get_block(pool, 64 * MIB));
}

static void keep_a_small_block_out_of_most_of_the_budget(void)
{
	struct pinstage_pool *pool = make_pool(32 * MIB, 0);
	uint8_t *small;

	put_block(pool, get_block(pool, 24 * MIB));
	small = get_block(pool, 1);
	put_block(pool, get_block(pool, 25 * MIB));
	put_block(pool, small);
}

static void make_queue_on(struct pinstage_pool *pool)
{
	make_setup(SIZED(pinstage_queue_options, .max_pinned_bytes = 8 * MIB, .max_lanes = 1,
			 .pool = pool));
	CHECK_EQ(pool_info(pool).slot_bytes, 8 * MIB);
}

static void keep_slots_from_dividing_the_reserve(void)
{
	struct pinstage_pool *pool = make_pool(32 * MIB, 32 * MIB);
	uint8_t *block = get_block(pool, 12 * MIB);

	make_queue_on(pool);
	put_block(pool, block);
	put_block(pool, get_block(pool, 24 * MIB));
}

TEST(pool_fragmentation, what_is_not_in_use_can_be_had)
{
	lend_what_a_larger_region_has_to_spare();
	keep_a_small_block_out_of_most_of_the_budget();
	keep_slots_from_dividing_the_reserve();
}

TEST(pool_fragmentation, slots_do_not_cost_the_pool_a_reserve_that_can_hold_them)
{
	struct pinstage_pool *pool = make_pool(36 * MIB, 12 * MIB);
	uint8_t *first, *second;

	/* This leaves 9 MiB beside a block, which fits the slots better than the reserve does. */
	first = get_block(pool, 12 * MIB);
	put_block(pool, get_block(pool, 24 * MIB));
	second = get_block(pool, 15 * MIB);
	put_block(pool, first);
	make_queue_on(pool);
	CHECK_EQ(pool_info(pool).held_bytes, 36 * MIB);
	CHECK_EQ(pool_info(pool).regions, 2);
	put_block(pool, second);
}

struct race {
	struct pinstage_pool *pool;
	pthread_barrier_t together;
};

static void *get_a_page(void *argument)
{
	struct race *race = argument;

	pthread_barrier_wait(&race->together);
	put_block(race->pool, get_block(race->pool, 1));
	return NULL;
}

TEST(pool_fragmentation, a_region_that_another_thread_is_making_does_not_spend_the_budget)
{
	struct race race = { .pool = make_pool(2 * MIB, 0) };
	pthread_t threads[4];

	CHECK_EQ(pthread_barrier_init(&race.together, NULL, COUNT(threads)), 0);
	for (int round = 0; round < 50; round++) {
		for (size_t i = 0; i < COUNT(threads); i++)
			CHECK_EQ(pthread_create(&threads[i], NULL, get_a_page, &race), 0);
		for (size_t i = 0; i < COUNT(threads); i++)
			CHECK_EQ(pthread_join(threads[i], NULL), 0);
		OK(pinstage_pool_trim(race.pool, 0));
	}
	pthread_barrier_destroy(&race.together);
}
