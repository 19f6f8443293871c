/* SPDX-License-Identifier: MIT */
/* What a pool holds, and what happens when it may hold no more. */
#include "support/fault/inject.h"
#include "support/harness/usage.h"
#include "support/memory/pool.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static int64_t peak_resident_bytes(void)
{
	struct rusage usage;

	CHECK_EQ(getrusage(RUSAGE_SELF, &usage), 0);
	return usage.ru_maxrss * (int64_t)KIB;
}

/* Each block outgrows the region of the one before, which must go before the next one comes. */
TEST(pool_budget, the_process_never_maps_locks_or_touches_more_than_the_budget)
{
	const uint64_t budget = 128 * MIB;
	struct pinstage_pool *pool = make_pool(budget + PAGE - 1, PAGE);
	int64_t resident = peak_resident_bytes();
	struct usage before;

	CHECK_EQ(pool_info(pool).max_bytes, budget);
	OK(pinstage_pool_trim(pool, 0));
	before = usage_now();
	for (uint64_t size = budget - 32 * MIB; size <= budget; size += 16 * MIB) {
		uint8_t *block = memset(get_block(pool, size), 0xff, size);

		note_case("%zu bytes", (size_t)size);
		FAILS(try_get_block(pool, budget - size + 1, 0), ETIMEDOUT);
		CHECK_EQ(usage_now().mapped_bytes - before.mapped_bytes,
			 pool_info(pool).held_bytes);
		CHECK_LE(usage_now().locked_bytes - before.locked_bytes, budget);
		put_block(pool, block);
	}
	/* The rest is room for what drivers and sanitizers keep about the pages. */
	CHECK_LE(peak_resident_bytes() - resident, budget + budget / 2);
	CHECK_EQ(pool_info(pool).peak_held_bytes, budget);
}

TEST(pool_budget, it_is_whole_pages_and_by_default_half_of_what_is_available)
{
	struct pinstage_region_options huge =
		SIZED(pinstage_region_options, .pages = PINSTAGE_PAGES_HUGETLB_2M);
	struct pinstage_system_info system = { .struct_size = sizeof(system) };
	struct pinstage_pool *pool;

	require_backend(PINSTAGE_BACKEND_HOST);
	OK(try_pool(NULL, &pool));
	OK(pinstage_system_query(&system));
	/* Other processes change what is available meanwhile. */
	CHECK_LE(system.available_bytes / 4, pool_info(pool).max_bytes);
	CHECK_LE(pool_info(pool).max_bytes, system.memory_bytes / 2);
	CHECK_EQ(pool_info(pool).held_bytes, 0);
	CHECK(strcmp(pool_info(pool).label, "") == 0);

	pool = make_pool_of(huge, 5 * MIB, 0);
	CHECK_EQ(pool_info(pool).max_bytes, 4 * MIB);
	put_block(pool, get_block(pool, 1));
	put_block(pool, get_block(pool, 4 * MIB));
	FAILS(try_pool(&SIZED(pinstage_pool_options, .max_bytes = MIB, .regions = &huge), &pool),
	      EINVAL);

	pool = make_pool(4 * system.memory_bytes, 0);
	FAILS(try_get_block(pool, 2 * system.memory_bytes, PINSTAGE_FOREVER), ENOMEM);
	CHECK_EQ(pool_info(pool).held_bytes, 0);
	note_case("what it could not have is no peak to go by");
	put_block(pool, get_block(pool, 32 * MIB));
	put_block(pool, get_block(pool, 33 * MIB));
	CHECK_EQ(pool_info(pool).held_bytes, 33 * MIB);
}

static void fail_and_time_out(struct pinstage_pool *pool)
{
	int64_t start;

	FAILS(try_get_block(pool, 1, 0), ETIMEDOUT);
	start = now_ns();
	FAILS(try_get_block(pool, 1, A_WHILE), ETIMEDOUT);
	CHECK_LE(A_WHILE, now_ns() - start);
	CHECK_EQ(pool_info(pool).waits, 2);

	FAILS(try_get_block(pool, 0, PINSTAGE_FOREVER), EINVAL);
	FAILS(try_get_block(pool, pool_info(pool).max_bytes + 1, PINSTAGE_FOREVER), ENOMEM);
	FAILS(try_get_block(pool, UINT64_MAX, PINSTAGE_FOREVER), ENOMEM);
	CHECK_EQ(pool_info(pool).waits, 2);
}

TEST(pool_budget, when_it_is_spent_a_get_fails_times_out_or_waits_for_the_puts_that_make_room)
{
	struct pinstage_pool *pool = make_pool(3 * MIB, 0);
	uint8_t *blocks[] = { get_block(pool, MIB), get_block(pool, MIB), get_block(pool, MIB) };
	struct waiter *large, *small[2];

	fail_and_time_out(pool);
	large = start_waiter(pool, 3 * MIB, PINSTAGE_FOREVER);
	small[0] = start_waiter(pool, MIB, INT64_MAX);
	small[1] = start_waiter(pool, MIB, INT64_MIN);
	CHECK(still_waits(small[0]) && still_waits(small[1]));

	note_case("waiters that fit pass one that does not");
	put_block(pool, blocks[0]);
	put_block(pool, blocks[1]);
	blocks[0] = end_waiter(small[0], 0);
	blocks[1] = end_waiter(small[1], 0);
	CHECK(blocks[0] != blocks[1]);

	note_case("three regions make way for one");
	for (size_t i = 0; i < COUNT(blocks); i++) {
		CHECK(still_waits(large));
		put_block(pool, blocks[i]);
	}
	put_block(pool, memset(end_waiter(large, 0), 0xff, 3 * MIB));
	CHECK_EQ(pool_info(pool).waits, 5);
	CHECK_EQ(pool_info(pool).gets, 6);
	CHECK_EQ(pool_info(pool).misses, 4);
}

static void check_trim(struct pinstage_pool *pool, uint64_t keep_bytes, uint64_t regions_left)
{
	int64_t others = usage_now().mapped_bytes - (int64_t)pool_info(pool).held_bytes;

	note_case("keeping %zu bytes", (size_t)keep_bytes);
	OK(pinstage_pool_trim(pool, keep_bytes));
	CHECK_EQ(pool_info(pool).regions, regions_left);
	CHECK_EQ(pool_info(pool).held_bytes, regions_left * MIB);
	CHECK_EQ(usage_now().mapped_bytes - others, regions_left * MIB);
}

TEST(pool_budget, a_trim_releases_idle_regions_and_no_more_than_it_must)
{
	struct pinstage_pool *pool = make_pool(16 * MIB, 0);
	uint8_t *blocks[5];

	for (size_t i = 0; i < COUNT(blocks); i++)
		blocks[i] = memset(get_block(pool, MIB), GUARD, MIB);
	check_trim(pool, 0, 5);
	for (size_t i = 1; i < COUNT(blocks); i++)
		put_block(pool, blocks[i]);
	check_trim(pool, UINT64_MAX, 5);
	check_trim(pool, 5 * MIB, 5);
	check_trim(pool, 4 * MIB - 1, 3);
	check_trim(pool, 0, 1);
	CHECK_BYTES(blocks[0], make_filled(GUARD, MIB), MIB);
	put_block(pool, blocks[0]);
	check_trim(pool, 0, 0);
	CHECK_EQ(pool_info(pool).pinned_bytes, 0);
	CHECK_EQ(pool_info(pool).peak_held_bytes, 5 * MIB);
	CHECK_EQ(pool_info(pool).peak_used_bytes, 5 * MIB);
	put_block(pool, get_block(pool, MIB));
}

/* The blocks fill it to the last page, and join up again in whichever order they come back. */
static void share_the_reserve(struct pinstage_pool *pool, uint64_t reserve)
{
	const uint64_t sizes[] = { 1, reserve / 2, PAGE + 1, reserve / 2 - 3 * PAGE };
	const size_t order[] = { 2, 0, 3, 1 };
	struct pinstage_pool_info before = pool_info(pool);
	uint8_t *blocks[COUNT(sizes)];

	for (size_t i = 0; i < COUNT(sizes); i++)
		blocks[i] = get_block(pool, sizes[i]);
	CHECK_EQ(pool_info(pool).used_bytes - before.used_bytes, reserve);
	for (size_t i = 0; i < COUNT(sizes); i++)
		put_block(pool, blocks[order[i]]);
	put_block(pool, get_block(pool, reserve));
	CHECK_EQ(pool_info(pool).misses, before.misses);
}

TEST(pool_budget, a_reserve_serves_all_sizes_and_goes_only_for_a_trim_or_for_its_budget)
{
	struct pinstage_pool *pool = make_pool(16 * MIB, 4 * MIB);
	uint8_t *block;

	CHECK_EQ(usage_now().mapped_bytes, 4 * MIB);
	CHECK_EQ(pool_info(pool).regions, 1);
	CHECK_EQ(pool_info(pool).used_bytes + pool_info(pool).gets, 0);
	share_the_reserve(pool, 4 * MIB);

	note_case("larger blocks that the budget holds beside it");
	put_block(pool, get_block(pool, 5 * MIB));
	block = get_block(pool, 12 * MIB);
	CHECK_EQ(pool_info(pool).held_bytes, 16 * MIB);
	share_the_reserve(pool, 4 * MIB);
	put_block(pool, block);

	note_case("a block that needs its part of the budget");
	block = get_block(pool, 4 * MIB);
	FAILS(try_get_block(pool, 13 * MIB, 0), ETIMEDOUT);
	put_block(pool, block);
	put_block(pool, get_block(pool, 13 * MIB));
	CHECK_EQ(pool_info(pool).regions, 1);

	note_case("a trim");
	pool = make_pool(16 * MIB, 4 * MIB);
	OK(pinstage_pool_trim(pool, 0));
	CHECK_EQ(pool_info(pool).held_bytes, 0);
}

TEST(pool_budget, its_regions_follow_the_options_and_it_reports_what_they_got)
{
	char label[] = "activations";
	struct pinstage_region_options regions =
		SIZED(pinstage_region_options, .device = the_device(), .label = label);
	struct pinstage_pool *pool = make_pool_of(regions, 2 * MIB, 0);
	bool driver_pins = on_backend(PINSTAGE_BACKEND_CUDA), first_is_pinned;
	uint8_t *first = get_block(pool, MIB), *second;

	memset(label, 'x', strlen(label));
	CHECK(strcmp(pool_info(pool).label, "activations") == 0);
	FAILS(try_get_block(pool, MIB + 1, 0), ETIMEDOUT);
	MENTIONS("activations");
	first_is_pinned = driver_pins || !(pool_info(pool).fallbacks & PINSTAGE_FALLBACK_LOCK);
	CHECK_EQ(pool_info(pool).pinned_bytes, first_is_pinned * MIB);

	refuse_system_call(SYS_mlock, EPERM);
	refuse_system_call(SYS_mlock2, EPERM);
	second = get_block(pool, MIB);
	CHECK_EQ(pool_info(pool).pinned_bytes, (first_is_pinned + driver_pins) * MIB);
	put_block(pool, first);
	put_block(pool, second);
	OK(pinstage_pool_trim(pool, 0));
	CHECK(pool_info(pool).fallbacks & PINSTAGE_FALLBACK_LOCK);

	note_case("strict");
	regions = SIZED(pinstage_region_options, .flags = PINSTAGE_REGION_STRICT);
	pool = make_pool_of(regions, MIB, 0);
	FAILS(try_get_block(pool, MIB, PINSTAGE_FOREVER), EPERM);
	CHECK_EQ(pool_info(pool).held_bytes + pool_info(pool).gets, 0);
	FAILS(try_pool(&SIZED(pinstage_pool_options, .reserve_bytes = MIB, .regions = &regions),
		       &pool),
	      EPERM);
}
