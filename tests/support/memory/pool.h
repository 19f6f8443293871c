/* SPDX-License-Identifier: MIT */
/* What the tests of pools share. Pools are owned by the scope; blocks must be put. */
#ifndef TESTS_SUPPORT_MEMORY_POOL_H
#define TESTS_SUPPORT_MEMORY_POOL_H

#include "support/device/objects.h"
#include "support/harness/scope.h"
#include "support/memory/mappings.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

uint64_t whole_pages(uint64_t bytes);

int try_pool(const struct pinstage_pool_options *options, struct pinstage_pool **pool);
struct pinstage_pool *make_pool_of(struct pinstage_region_options regions, uint64_t max_bytes,
				   uint64_t reserve_bytes);

/* On the device under test. */
struct pinstage_pool *make_pool(uint64_t max_bytes, uint64_t reserve_bytes);

/* Also checks that the counts agree with each other and with the budget. */
struct pinstage_pool_info pool_info(struct pinstage_pool *pool);

/* These two must succeed at once. */
uint8_t *get_block(struct pinstage_pool *pool, uint64_t size);
void put_block(struct pinstage_pool *pool, void *block);

/* The result of a get that is expected to fail, and so to leave its out-pointer alone. */
int try_get_block(struct pinstage_pool *pool, uint64_t size, int64_t timeout_ns);

/* A get on another thread. */
struct waiter {
	struct pinstage_pool *pool;
	uint64_t size;
	int64_t timeout_ns;
	pthread_t thread;
	atomic_bool done;
	int result;
	void *block;
};

/* Returns once the get has found the budget spent. Owned by the scope, and must be ended. */
struct waiter *start_waiter(struct pinstage_pool *pool, uint64_t size, int64_t timeout_ns);
bool still_waits(const struct waiter *waiter);

/* Waits for the get, checks that it gave -errnum, and gives its block. */
uint8_t *end_waiter(struct waiter *waiter, int errnum);

#endif
