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

/* Blocks that are out: of a pool, or with a NULL pool of malloc. */
struct holder {
	struct pinstage_pool *pool;
	void *blocks[TRACE_LIVE];
};

static int open_pool(const struct rig *rig, struct holder *holder)
{
	struct pinstage_region_options regions = { .struct_size = sizeof(regions),
						   .device = rig->device };
	struct pinstage_pool_options options = { .struct_size = sizeof(options),
						 .regions = &regions };

	return pinstage_pool_create(&options, &holder->pool);
}

/* Ends a trial. A machine that has no room for it skips the row. */
static int close_pool(struct holder *holder, int err, struct trial *trial)
{
	static char reason[512];
	bool no_room = err == -ENOMEM || err == -ETIMEDOUT;
	int status = no_room ? STATUS_OK : check(err);
	struct meter start;

	if (no_room) {
		snprintf(reason, sizeof(reason), "%s", pinstage_last_error());
		trial->impossible = reason;
	}
	start = meter_now();
	for (size_t i = 0; holder->pool && i < TRACE_LIVE; i++)
		pinstage_pool_put(holder->pool, holder->blocks[i], NULL);
	pinstage_pool_release(holder->pool);
	trial->release_seconds = meter_since(start).seconds;
	return status;
}

/* Gives a block back, if there is one, and takes another in its place. */
static inline int replace(struct pinstage_pool *pool, void **block, uint64_t bytes)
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

static int run_pairs(struct holder *holder, uint64_t count)
{
	int err = 0;

	for (uint64_t i = 0; !err && i < count; i++)
		err = replace(holder->pool, &holder->blocks[i % PAIR_LIVE], PAIR_BYTES);
	return err;
}

/* The count doubles until reading the clock is lost in it. */
static int time_pairs(struct holder *holder, struct trial *trial)
{
	for (uint64_t count = 1024;; count *= 2) {
		struct meter start = meter_now();
		int err = run_pairs(holder, count);
		double seconds = meter_since(start).seconds;

		trial->cost.seconds = seconds / (double)count;
		if (err || seconds >= PAIR_SECONDS)
			return err;
	}
}

int try_malloc(const struct rig *rig, struct trial *trial)
{
	struct holder holder = { 0 };
	int err = time_pairs(&holder, trial);

	(void)rig;
	for (size_t i = 0; i < PAIR_LIVE; i++)
		free(holder.blocks[i]);
	return err ? fail_memory() : STATUS_OK;
}

int try_pool(const struct rig *rig, struct trial *trial)
{
	struct pinstage_pool_info before = { .struct_size = sizeof(before) }, after = before;
	struct holder holder = { 0 };
	int status, err = open_pool(rig, &holder);

	if (!err)
		err = run_pairs(&holder, PAIR_LIVE);
	if (!err)
		err = pinstage_pool_query(holder.pool, &before);
	if (!err)
		err = time_pairs(&holder, trial);
	if (!err)
		err = pinstage_pool_query(holder.pool, &after);
	status = close_pool(&holder, err, trial);
	if (!err && after.misses != before.misses)
		return fail("a warm pool had to make a region; report this as a bug");
	return status;
}

/* Log-uniform: any octave alike, and within it a size is kept with odds that fall as 1 / size. */
static uint64_t draw_size(uint64_t *state, uint64_t largest)
{
	for (;;) {
		uint64_t low = TRACE_SMALLEST << noise_next(state) % TRACE_OCTAVES;
		uint64_t size = low + noise_next(state) % low;

		if (size <= largest && noise_next(state) % size < low)
			return size;
	}
}

static int run_trace(struct holder *holder, struct trace *trace)
{
	uint64_t sizes[TRACE_LIVE] = { 0 };
	uint64_t state = TRACE_SEED, used = 0;
	int err = 0;

	for (size_t step = 0; !err && !interrupted() && step < TRACE_LIVE + TRACE_STEPS; step++) {
		size_t i = step < TRACE_LIVE ? step : noise_next(&state) % TRACE_LIVE;

		used -= sizes[i];
		sizes[i] = draw_size(&state, trace->largest_bytes);
		used += sizes[i];
		if (used > trace->peak_used_bytes)
			trace->peak_used_bytes = used;
		err = replace(holder->pool, &holder->blocks[i], sizes[i]);
	}
	return err;
}

/* Within the octaves that there are, and such that the whole trace needs less than the rig. */
static uint64_t largest_block(const struct rig *rig)
{
	uint64_t bytes = smaller(rig->bytes / 16, TRACE_SMALLEST << TRACE_OCTAVES);

	return bytes > 2 * TRACE_SMALLEST ? bytes : 2 * TRACE_SMALLEST;
}

int try_pool_trace(const struct rig *rig, struct trial *trial)
{
	struct pinstage_pool_info info = { .struct_size = sizeof(info) };
	struct holder holder = { 0 };
	int err = open_pool(rig, &holder);
	struct meter start = meter_now();

	trial->trace.largest_bytes = largest_block(rig);
	if (!err)
		err = run_trace(&holder, &trial->trace);
	trial->cost = meter_since(start);
	if (!err)
		err = pinstage_pool_query(holder.pool, &info);
	trial->trace.peak_held_bytes = info.peak_held_bytes;
	trial->trace.miss_share = info.gets ? (double)info.misses / (double)info.gets : 0;
	return close_pool(&holder, err, trial);
}
