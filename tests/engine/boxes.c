/* SPDX-License-Identifier: MIT */
/* Lists of boxes, against a reference loop. A case has everything but its bytes from one seed. */
#include "support/engine/scatter.h"
#include "support/memory/pool.h"

#include <inttypes.h>
#include <string.h>

#define PICK(random, array) (array)[below(random, COUNT(array))]

/* Long enough to be mapped, and to hold whole blocks wherever it starts. */
#define LONG_RANGE (260 * KIB)

/* Any run of so many seeds has each engine, route and promise, with a long range and without. */
#define CASES 32

static struct setup choose_setup(uint64_t seed, uint64_t *random)
{
	static const uint64_t budgets[] = { 64 * KIB, 100001, 256 * KIB, MIB, 3 * MIB, 32 * MIB };
	struct pinstage_queue_options options =
		SIZED(pinstage_queue_options, .max_pinned_bytes = PICK(random, budgets),
		      .engine = seed % 2 ? PINSTAGE_ENGINE_URING : PINSTAGE_ENGINE_THREADS);
	struct setup setup;

	options.max_lanes = 1 + (uint32_t)below(random, 4);
	setup = make_setup(options);
	setup.options.route = seed / 2 % 4;
	setup.file_flags = seed / 8 % 2 ? PINSTAGE_FILE_IMMUTABLE : 0;
	note_more(", engine %u, route %u, file flags %" PRIu64, options.engine, setup.options.route,
		  setup.file_flags);
	return setup;
}

static uint64_t random_size(uint64_t *random, uint64_t most)
{
	return 1 + below(random, most >> below(random, 6));
}

/* The first of each is large, and linear. */
static void add_files_and_stores(struct scatter *scatter)
{
	uint64_t *random = &scatter->random;

	scatter_add_file(scatter, 2 * LONG_RANGE + random_size(random, 2 * MIB));
	scatter_add_store(scatter,
			  store_of(alloc_buffer(the_device(), scatter->files->sample->size)));
	for (uint64_t more = below(random, COUNT(scatter->files)); more; more--)
		scatter_add_file(scatter, random_size(random, MIB));
	for (uint64_t more = below(random, 4); more; more--) {
		enum store_kind kind = STORE_LINEAR + below(random, STORE_KINDS - STORE_LINEAR);

		if (below(random, 2))
			scatter_add_store(
				scatter,
				store_of(alloc_buffer(the_device(), random_size(random, MIB))));
		else if (!store_image_type(kind) || has_image_type(store_image_type(kind)))
			scatter_add_shaped(scatter, kind);
	}
}

static void add_long_range(struct scatter *scatter)
{
	uint64_t *random = &scatter->random, unit = below(random, 2) ? 1 : 4 * KIB;
	struct pinstage_extent extent = range(NULL, 0, NULL, 0, LONG_RANGE);

	extent.file_offset = unit * below(random, 9000 / unit);
	extent.buffer_offset = unit * below(random, 9000 / unit);
	extent.length += unit * below(random, LONG_RANGE / 2 / unit);
	scatter_add(scatter, 0, 0, extent);
}

/* Most are of one sort, since that is what a transfer is judged by. */
static void add_extents(struct scatter *scatter)
{
	static const struct mix sorts[] = {
		{ 9, 1, 1, 0 },	    { 300, 1, 1, 0 },	{ 100, 9, 4, 0 },	{ 8, 500, 2, 0 },
		{ 9000, 40, 4, 0 }, { 20000, 3, 1, 0 }, { 900 * KIB, 1, 1, 0 },
	};
	static const uint64_t gaps[] = { 0, 16, 40, 300, 6000 }, counts[] = { 3, 30, 300, 4000 };
	uint64_t *random = &scatter->random;
	const struct mix usual = PICK(random, sorts);
	const uint32_t any = scatter->saving ? PINSTAGE_CONVERT_SWAP64 : LAST_WIDENING;
	const bool converts = below(random, 3);

	scatter->widest_gap = PICK(random, gaps);
	for (uint64_t left = PICK(random, counts); left; left--) {
		struct mix mix = below(random, 16) ? usual : PICK(random, sorts);

		mix.conversion = converts ? any : 0;
		if (below(random, 64))
			scatter_add_random(scatter, mix);
		else
			scatter_add(
				scatter, 0, 0,
				range(NULL, scatter->files->used, NULL, scatter->stores->used, 0));
	}
	if (below(random, 2))
		shuffle_extents(scatter->extents, scatter->count);
}

/* What goes into the first buffer is one group, which is checked while the rest are under way. */
static struct pinstage_transfer *start_in_groups(struct scatter *scatter)
{
	struct pinstage_transfer *transfer;
	bool awaited = false;

	for (struct pinstage_extent *e = scatter->extents; e < scatter->extents + scatter->count;
	     e++) {
		e->group = e->buffer == scatter->stores->store.buffer
				   ? 1
				   : (uint32_t)below(&scatter->random, scatter->count + 1);
		awaited |= e->group == 1;
	}
	transfer = scatter_start(scatter);
	if (awaited) {
		OK(pinstage_transfer_wait_group(transfer, 1, WAIT_LIMIT));
		CHECK_STORE(scatter->stores->store);
	}
	return transfer;
}

static void move_random_boxes(bool saving)
{
	size_t scope = scope_open();
	const uint64_t seed = next_seed();
	const bool has_long_range = seed / 16 % 2;
	uint64_t random = seed;
	struct setup setup = choose_setup(seed, &random);
	struct scatter *scatter = make_seeded_scatter(&setup, saving, 4001, random);
	struct pinstage_transfer_info info;

	add_files_and_stores(scatter);
	if (has_long_range)
		add_long_range(scatter);
	add_extents(scatter);
	if (below(&scatter->random, 8) == 0)
		sample_evict(scatter->files->sample);
	if (saving && below(&scatter->random, 3) == 0)
		setup.options.pool =
			make_pool(64 * KIB + random_size(&scatter->random, 4 * MIB), 0);
	info = scatter_finish(scatter, below(&scatter->random, 3) ? scatter_start(scatter)
								  : start_in_groups(scatter));
	if (has_long_range && setup.options.route == PINSTAGE_ROUTE_DIRECT && scratch_has_direct())
		CHECK(info.direct_bytes);
	if (has_long_range && !saving && setup_maps(&setup))
		CHECK_LE(LONG_RANGE, info.mapped_bytes);
	scope_close(scope);
}

TEST(boxes, random_lists_load_as_a_reference_loop_would_on_every_engine_and_route)
{
	for (int i = 0; i < 3 * CASES; i++)
		move_random_boxes(false);
}

TEST(boxes, random_lists_save_as_a_reference_loop_would_on_every_engine_and_route)
{
	for (int i = 0; i < 2 * CASES; i++)
		move_random_boxes(true);
}

TEST(boxes, a_column_of_big_endian_numbers_arrives_packed_and_swapped)
{
	static const char table[] = "--ab12..cd34..ef56..";
	struct setup setup = make_setup(SMALL_QUEUE);
	struct job job = make_load(&setup, strlen(table));

	sample_write(job.sample, 0, table, strlen(table));
	job.extent.file_offset = 2;
	job.extent.length = 4;
	job.extent.rows = 3;
	job.extent.file_row_stride = 6;
	job.extent.conversion = PINSTAGE_CONVERT_SWAP16;
	finish(start_load(&setup, &job.extent, 1));
	CHECK_BUFFER(job.extent.buffer, 0, "ba21dc43fe65\xee", 13);
}
