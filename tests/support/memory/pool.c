/* SPDX-License-Identifier: MIT */
#include "support/memory/pool.h"

uint64_t whole_pages(uint64_t bytes)
{
	return (bytes + PAGE - 1) / PAGE * PAGE;
}

static void release_pool(void *pool)
{
	pinstage_pool_release(pool);
}

int try_pool(const struct pinstage_pool_options *options, struct pinstage_pool **pool)
{
	int err = pinstage_pool_create(options, pool);

	if (!err)
		own(*pool, release_pool);
	return err;
}

struct pinstage_pool *make_pool_of(struct pinstage_region_options regions, uint64_t max_bytes,
				   uint64_t reserve_bytes)
{
	struct pinstage_pool *pool;

	OK(try_pool(&SIZED(pinstage_pool_options, .max_bytes = max_bytes,
			   .reserve_bytes = reserve_bytes, .regions = &regions),
		    &pool));
	return pool;
}

struct pinstage_pool *make_pool(uint64_t max_bytes, uint64_t reserve_bytes)
{
	return make_pool_of(SIZED(pinstage_region_options, .device = the_device()), max_bytes,
			    reserve_bytes);
}

struct pinstage_pool_info pool_info(struct pinstage_pool *pool)
{
	struct pinstage_pool_info info = { .struct_size = sizeof(info) };

	OK(pinstage_pool_query(pool, &info));
	CHECK_LE(info.pending_bytes + info.slot_bytes, info.used_bytes);
	CHECK_LE(info.used_bytes, info.held_bytes);
	CHECK_LE(info.pinned_bytes, info.held_bytes);
	CHECK_LE(info.used_bytes, info.peak_used_bytes);
	CHECK_LE(info.held_bytes, info.peak_held_bytes);
	CHECK_LE(info.peak_held_bytes, info.max_bytes);
	CHECK_LE(info.misses, info.gets);
	return info;
}

uint8_t *get_block(struct pinstage_pool *pool, uint64_t size)
{
	void *block;

	OK(pinstage_pool_get(pool, size, 0, &block));
	CHECK(block && (uintptr_t)block % PAGE == 0);
	return block;
}

void put_block(struct pinstage_pool *pool, void *block)
{
	OK(pinstage_pool_put(pool, block, NULL));
}

int try_get_block(struct pinstage_pool *pool, uint64_t size, int64_t timeout_ns)
{
	void *block = &size;
	int err = pinstage_pool_get(pool, size, timeout_ns, &block);

	CHECK(!err || block == &size);
	return err;
}

static void *wait_for_a_block(void *argument)
{
	struct waiter *waiter = argument;

	waiter->result =
		pinstage_pool_get(waiter->pool, waiter->size, waiter->timeout_ns, &waiter->block);
	waiter->done = true;
	return NULL;
}

struct waiter *start_waiter(struct pinstage_pool *pool, uint64_t size, int64_t timeout_ns)
{
	struct waiter *waiter = own_memory(sizeof(*waiter));
	uint64_t waits = pool_info(pool).waits;

	*waiter = (struct waiter){ .pool = pool, .size = size, .timeout_ns = timeout_ns };
	CHECK_EQ(pthread_create(&waiter->thread, NULL, wait_for_a_block, waiter), 0);
	EVENTUALLY(waiter->done || pool_info(pool).waits > waits);
	CHECK(!waiter->done);
	return waiter;
}

bool still_waits(const struct waiter *waiter)
{
	usleep(A_WHILE / 1000);
	return !waiter->done;
}

uint8_t *end_waiter(struct waiter *waiter, int errnum)
{
	EVENTUALLY(waiter->done);
	CHECK_EQ(pthread_join(waiter->thread, NULL), 0);
	CHECK_EQ(waiter->result, -errnum);
	return waiter->block;
}
