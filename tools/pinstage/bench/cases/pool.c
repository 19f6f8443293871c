/* SPDX-License-Identifier: MIT */
/* Taking blocks and giving them back. */
#include "bench/cases/case.h"

#include "common/command.h"
#include "common/interrupt.h"
#include "common/units.h"
#include "common/verify/random_data.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define PAIR_BYTES (MIB / 16) /* below glibc's mmap threshold, where malloc is at its best */
#define PAIR_LIVE 4
#define PAIR_SECONDS 0.02

#define TRACE_SEED 1
#define TRACE_LIVE 32
#define TRACE_STEPS 512
#define TRACE_SMALLEST UINT64_C(4096)
#define TRACE_OCTAVES 16

/* The blocks that are in use. They come from the pool, or from malloc if the pool is NULL. */
struct block_set {
	struct pinstage_pool *pool;
	void *blocks[TRACE_LIVE];
};

static int open_pool(const struct fixture *fixture, struct block_set *block_set)
{
	struct pinstage_region_options regions = { .struct_size = sizeof(regions),
						   .device = fixture->device };
	struct pinstage_pool_options options = { .struct_size = sizeof(options),
						 .regions = &regions };

	return pinstage_pool_create(&options, &block_set->pool);
}

/* Ends a run. A machine that has no room for the pool skips the row. */
static int close_pool(struct block_set *block_set, int err, struct sample *sample)
{
	static char reason[512];
	bool no_room = err == -ENOMEM || err == -ETIMEDOUT;
	int status = no_room ? STATUS_OK : check(err);
	struct resource_usage start;

	if (no_room) {
		snprintf(reason, sizeof(reason), "%s", pinstage_last_error());
		sample->skip_reason = reason;
	}
	start = resource_usage_now();
	for (size_t i = 0; block_set->pool && i < TRACE_LIVE; i++)
		pinstage_pool_put(block_set->pool, block_set->blocks[i], NULL);
	pinstage_pool_release(block_set->pool);
	sample->release_seconds = resource_usage_since(start).seconds;
	return status;
}

/* Gives a block back, if there is one, and takes another in its place. */
static inline int replace_block(struct pinstage_pool *pool, void **block, uint64_t bytes)
{
	int err;

	if (!pool) {
		free(*block);
		*block = malloc(bytes);
		/* The compiler must take the block to be used, or it may drop both calls. */
		__asm__ volatile("" : : "r"(*block) : "memory");
		return *block ? 0 : -ENOMEM;
	}
	err = pinstage_pool_put(pool, *block, NULL);
	if (err)
		return err;
	*block = NULL;
	return pinstage_pool_get(pool, bytes, 0, block);
}

static int run_pairs(struct block_set *block_set, uint64_t count)
{
	int err = 0;

	for (uint64_t i = 0; !err && i < count; i++)
		err = replace_block(block_set->pool, &block_set->blocks[i % PAIR_LIVE], PAIR_BYTES);
	return err;
}

/* The count doubles until the cost of reading the clock no longer matters. */
static int time_pairs(struct block_set *block_set, struct sample *sample)
{
	for (uint64_t count = 1024;; count *= 2) {
		struct resource_usage start = resource_usage_now();
		int err = run_pairs(block_set, count);
		double seconds = resource_usage_since(start).seconds;

		sample->cost.seconds = seconds / (double)count;
		if (err || seconds >= PAIR_SECONDS)
			return err;
	}
}

int measure_malloc(const struct fixture *fixture, struct sample *sample)
{
	struct block_set block_set = { 0 };
	int err = time_pairs(&block_set, sample);

	(void)fixture;
	for (size_t i = 0; i < PAIR_LIVE; i++)
		free(block_set.blocks[i]);
	return err ? fail_memory() : STATUS_OK;
}

int measure_pool(const struct fixture *fixture, struct sample *sample)
{
	struct pinstage_pool_info before = { .struct_size = sizeof(before) }, after = before;
	struct block_set block_set = { 0 };
	int status, err = open_pool(fixture, &block_set);

	if (!err)
		err = run_pairs(&block_set, PAIR_LIVE);
	if (!err)
		err = pinstage_pool_query(block_set.pool, &before);
	if (!err)
		err = time_pairs(&block_set, sample);
	if (!err)
		err = pinstage_pool_query(block_set.pool, &after);
	status = close_pool(&block_set, err, sample);
	if (!err && after.misses != before.misses)
		return fail("a warm pool had to make a region; report this as a bug");
	return status;
}

/*
 * Sizes are log-uniform: each octave is as likely, and a size in it is kept with odds of 1 / size.
 */
static uint64_t draw_size(uint64_t *state, uint64_t largest)
{
	for (;;) {
		uint64_t low = TRACE_SMALLEST << random_data_next(state) % TRACE_OCTAVES;
		uint64_t size = low + random_data_next(state) % low;

		if (size <= largest && random_data_next(state) % size < low)
			return size;
	}
}

static int run_trace(struct block_set *block_set, struct trace *trace)
{
	uint64_t sizes[TRACE_LIVE] = { 0 };
	uint64_t state = TRACE_SEED, used = 0;
	int err = 0;

	for (size_t step = 0; !err && !interrupted() && step < TRACE_LIVE + TRACE_STEPS; step++) {
		size_t i = step < TRACE_LIVE ? step : random_data_next(&state) % TRACE_LIVE;

		used -= sizes[i];
		sizes[i] = draw_size(&state, trace->largest_bytes);
		used += sizes[i];
		if (used > trace->peak_used_bytes)
			trace->peak_used_bytes = used;
		err = replace_block(block_set->pool, &block_set->blocks[i], sizes[i]);
	}
	return err;
}

/* The largest block lies within the octaves, and keeps the trace below the fixture's size. */
static uint64_t largest_block(const struct fixture *fixture)
{
	uint64_t bytes = smaller(fixture->bytes / 16, TRACE_SMALLEST << TRACE_OCTAVES);

	return bytes > 2 * TRACE_SMALLEST ? bytes : 2 * TRACE_SMALLEST;
}

int measure_pool_trace(const struct fixture *fixture, struct sample *sample)
{
	struct pinstage_pool_info info = { .struct_size = sizeof(info) };
	struct block_set block_set = { 0 };
	int err = open_pool(fixture, &block_set);
	struct resource_usage start = resource_usage_now();

	sample->trace.largest_bytes = largest_block(fixture);
	if (!err)
		err = run_trace(&block_set, &sample->trace);
	sample->cost = resource_usage_since(start);
	if (!err)
		err = pinstage_pool_query(block_set.pool, &info);
	sample->trace.peak_held_bytes = info.peak_held_bytes;
	sample->trace.miss_share = info.gets ? (double)info.misses / (double)info.gets : 0;
	return close_pool(&block_set, err, sample);
}
