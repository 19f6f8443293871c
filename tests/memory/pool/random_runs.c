/* SPDX-License-Identifier: MIT */
/* Seeded runs of gets and puts, beside a reference list of the blocks that are out. */
#include "support/files/sample.h"
#include "support/harness/usage.h"
#include "support/memory/pool.h"

#include <string.h>

#define MAX_OUT 32
#define BUDGET (2 * MIB)
#define MAX_SIZE (512 * KIB)
#define LOOP_GETS 2000

struct block {
	uint8_t *data; /* NULL if it is not out */
	uint64_t bytes;
	uint8_t stamp;
};

struct model {
	struct pinstage_pool *pool;
	struct pinstage_buffer *buffer;
	int64_t mapped_before;
	uint64_t random;
	struct block blocks[MAX_OUT];
	uint64_t used, peak_used, gets, waits;
};

/* Log-uniform, in 64 steps to a doubling. */
static uint64_t random_size(uint64_t *random, uint64_t least, uint64_t most)
{
	const double step = 1.0108892860517005;
	uint64_t doublings = (uint64_t)__builtin_ctzll(most / least);
	double size = (double)least;

	for (uint64_t n = next_random(random) % (64 * doublings); n; n--)
		size *= step;
	return (uint64_t)size;
}

static void count_get(struct model *model, struct block *block, void *data, uint64_t size)
{
	uintptr_t start = (uintptr_t)data, end = start + whole_pages(size);

	CHECK_EQ(start % PAGE, 0);
	for (const struct block *other = model->blocks; other < model->blocks + MAX_OUT; other++)
		CHECK(!other->data || end <= (uintptr_t)other->data ||
		      (uintptr_t)other->data + other->bytes <= start);
	*block = (struct block){ data, end - start, (uint8_t)++model->gets };
	model->used += block->bytes;
	if (model->peak_used < model->used)
		model->peak_used = model->used;
}

static void put(struct model *model, struct block *block)
{
	put_block(model->pool, block->data);
	model->used -= block->bytes;
	*block = (struct block){ 0 };
}

static void get_and_stamp(struct model *model, struct block *block)
{
	uint64_t size = random_size(&model->random, KIB, MAX_SIZE);
	void *data;
	int err = pinstage_pool_get(model->pool, size, 0, &data);

	if (err) {
		FAILS(err, ETIMEDOUT);
		CHECK(model->used > 0);
		model->waits++;
		return;
	}
	count_get(model, block, data, size);
	memset(data, block->stamp, block->bytes);
	/* CUDA refuses a copy that is not inside one region. */
	if (model->gets % 8 == 0)
		OK(pinstage_buffer_write(model->buffer, 0, data, block->bytes, NULL));
}

static void check_and_put(struct model *model, struct block *block)
{
	CHECK_EQ(block->data[0], block->stamp);
	CHECK_BYTES(block->data + 1, block->data, block->bytes - 1);
	put(model, block);
}

static void check_counts(const struct model *model)
{
	struct pinstage_pool_info info = pool_info(model->pool);

	CHECK_EQ(info.used_bytes, model->used);
	CHECK_EQ(info.peak_used_bytes, model->peak_used);
	CHECK_EQ(info.gets, model->gets);
	CHECK_EQ(info.waits, model->waits);
	CHECK_EQ(info.pending_bytes + info.slot_bytes, 0);
	CHECK_EQ(info.held_bytes, usage_now().mapped_bytes - model->mapped_before);
	CHECK_EQ(info.regions == 0, info.held_bytes == 0);
}

static void run_against_the_model(uint64_t seed, uint64_t reserve_bytes)
{
	struct model model = { .buffer = alloc_buffer(the_device(), MAX_SIZE), .random = seed };

	model.mapped_before = usage_now().mapped_bytes;
	model.pool = make_pool(BUDGET, reserve_bytes);
	for (int step = 0; step < 1000; step++) {
		struct block *block = &model.blocks[next_random(&model.random) % MAX_OUT];

		note_case("seed %d, step %d", (int)seed, step);
		if (next_random(&model.random) % 64 == 0)
			OK(pinstage_pool_trim(model.pool, next_random(&model.random) % BUDGET));
		else if (block->data)
			check_and_put(&model, block);
		else
			get_and_stamp(&model, block);
		check_counts(&model);
	}
	for (size_t i = 0; i < MAX_OUT; i++)
		if (model.blocks[i].data)
			check_and_put(&model, &model.blocks[i]);
	check_counts(&model);
	CHECK(model.waits > 0);
	put_block(model.pool, get_block(model.pool, BUDGET));
}

TEST(pool_model, blocks_are_aligned_apart_intact_and_counted_exactly)
{
	for (uint64_t seed = 0; seed < 3; seed++) {
		size_t scope = scope_open();

		run_against_the_model(seed, seed * BUDGET / 2);
		scope_close(scope);
	}
}

static void run_trace(uint64_t seed)
{
	struct model model = { .mapped_before = usage_now().mapped_bytes, .random = seed };
	int64_t peak_mapped = 0;

	model.pool = make_pool(MAX_OUT * 256 * MIB, 0);
	for (int step = 0; step < 200; step++) {
		struct block *block = &model.blocks[next_random(&model.random) % MAX_OUT];
		uint64_t size = random_size(&model.random, 4 * KIB, 256 * MIB);
		int64_t mapped;

		note_case("seed %d, step %d", (int)seed, step);
		if (block->data)
			put(&model, block);
		count_get(&model, block, get_block(model.pool, size), size);
		mapped = usage_now().mapped_bytes - model.mapped_before;
		peak_mapped = mapped > peak_mapped ? mapped : peak_mapped;
	}
	CHECK_LE(peak_mapped, model.peak_used + model.peak_used / 10);
	CHECK_EQ(pool_info(model.pool).peak_held_bytes, peak_mapped);
	for (size_t i = 0; i < MAX_OUT; i++)
		put(&model, &model.blocks[i]);
}

TEST(pool_model, on_traces_from_4_kib_to_256_mib_it_holds_at_most_a_tenth_more_than_is_used)
{
	struct pinstage_system_info system = { .struct_size = sizeof(system) };

	require_backend(PINSTAGE_BACKEND_HOST);
	OK(pinstage_system_query(&system));
	if (system.available_bytes < 4 * GIB)
		skip("needs 4 GiB of memory to be available");
	for (uint64_t seed = 1; seed <= 3; seed++) {
		size_t scope = scope_open();

		run_trace(seed);
		scope_close(scope);
	}
}

static uint64_t misses_in_a_loop(struct pinstage_pool *pool, uint64_t *random, uint64_t least,
				 size_t count)
{
	uint64_t before = pool_info(pool).misses;
	uint8_t *blocks[MAX_OUT] = { NULL };

	for (size_t i = 0; i < LOOP_GETS; i++) {
		put_block(pool, blocks[i % count]);
		blocks[i % count] = get_block(pool, least + next_random(random) % (least / 3));
	}
	for (size_t i = 0; i < count; i++)
		put_block(pool, blocks[i]);
	return pool_info(pool).misses - before;
}

TEST(pool_model, a_loop_of_a_few_blocks_whose_sizes_vary_by_a_third_stops_missing)
{
	const uint64_t sizes[] = { 96 * KIB, 3 * MIB, 24 * MIB };
	uint64_t random = 1;

	require_backend(PINSTAGE_BACKEND_HOST);
	for (size_t i = 0; i < COUNT(sizes); i++) {
		for (size_t count = 1; count <= 4; count++) {
			struct pinstage_pool *pool = make_pool(GIB, 0);

			note_case("%zu blocks from %zu bytes", count, (size_t)sizes[i]);
			misses_in_a_loop(pool, &random, sizes[i], count);
			/* Now and then a block is still larger than any before it. */
			CHECK_LE(misses_in_a_loop(pool, &random, sizes[i], count), LOOP_GETS / 100);
			drop(pool);
		}
	}
}
