/* SPDX-License-Identifier: MIT */
/* Saves that go past the page cache. */
#include "support/engine/scatter.h"
#include "support/fault/inject.h"
#include "support/files/save_target.h"
#include "support/memory/pool.h"

#include <sys/stat.h>

#define BLOCK (4 * KIB)
#define LARGE (32 * MIB)

static uint64_t in_whole_blocks(uint64_t offset, uint64_t length)
{
	uint64_t start = round_up_to(offset, BLOCK), end = (offset + length) / BLOCK * BLOCK;

	return end > start ? end - start : 0;
}

static void save_at_every_alignment(const struct setup *setup, struct pinstage_buffer *buffer)
{
	static const uint64_t offsets[] = { 0, 1, 82, 512, 4095, 4096 };
	static const uint64_t lengths[] = { 1, 4095, 4096, 4097, 3 * BLOCK, 600 * KIB + 3 };
	struct store store = store_of(buffer);

	for (size_t i = 0; i < COUNT(offsets) * COUNT(lengths); i++) {
		uint64_t offset = offsets[i / COUNT(lengths)], length = lengths[i % COUNT(lengths)];
		size_t scope = scope_open();
		struct scatter *scatter = make_scatter(setup, true, 1);
		struct pinstage_transfer_info info;

		note_more(", %zu bytes at %zu%s", (size_t)length, (size_t)offset,
			  setup->options.pool ? ", pooled" : "");
		scatter_add_file(scatter, offset + length + i % 5 * 1500);
		scatter_add_store(scatter, store);
		scatter_add(scatter, 0, 0,
			    range(NULL, offset, NULL, i % 7 < 3 ? offset : i, length));
		info = scatter_run(scatter);
		CHECK_LE(in_whole_blocks(offset, length), info.direct_bytes);
		CHECK_EQ(info.fallbacks, 0);
		scope_close(scope);
	}
}

static void save_from_everywhere(const struct setup *base)
{
	struct setup setup = *base;

	setup.options.route = PINSTAGE_ROUTE_DIRECT;
	save_at_every_alignment(&setup, alloc_buffer(the_device(), MIB));
	save_at_every_alignment(&setup, alloc_buffer(open_device("host"), MIB));
	setup.options.pool = make_pool(MIB, 0);
	save_at_every_alignment(&setup, alloc_buffer(the_device(), MIB));
}

TEST(save_direct, whole_blocks_go_direct_and_the_bytes_around_them_stay_at_every_alignment)
{
	require_direct();
	for_each_engine(ONE_LANE, save_from_everywhere);
}

static struct pinstage_transfer_info replace_with(const struct setup *setup, uint64_t size)
{
	size_t scope = scope_open();
	const char *path = make_target();
	struct job job = make_replacement(path, size);
	struct pinstage_transfer_info info = replace(setup, path, &job);

	scope_close(scope);
	return info;
}

static void choose_by_size(const struct setup *setup)
{
	struct pinstage_transfer_info info = replace_with(setup, LARGE + 5);

	CHECK_EQ(info.direct_bytes, LARGE);
	CHECK_EQ(info.fallbacks, 0);
	CHECK_EQ(replace_with(setup, 2 * MIB).direct_bytes, 0);
}

/* All of a large buffer, and then an extent of it that starts so far before the end of that. */
static struct pinstage_transfer_info save_with_a_tail(const struct setup *setup, const char *path,
						      uint64_t overlap, uint64_t row_stride)
{
	struct job job = make_replacement(path, LARGE);
	struct pinstage_extent extents[] = { job.extent, job.extent };
	struct pinstage_transfer_info info;

	extents[1].file_offset = LARGE - overlap;
	extents[1].length = MIB;
	extents[1].rows = 2;
	extents[1].file_row_stride = row_stride;
	info = finish(start_save(setup, extents, COUNT(extents)));
	OK(pinstage_file_commit(job.extent.file, WAIT_LIMIT));
	return info;
}

static void mind_gaps_and_overlaps(const struct setup *setup)
{
	const char *path = make_target();
	struct stat status;

	CHECK_EQ(save_with_a_tail(setup, path, 1, MIB).direct_bytes, 0);
	CHECK_EQ(save_with_a_tail(setup, path, 0, 8 * LARGE).direct_bytes, LARGE + 2 * MIB);
	CHECK_EQ(stat(path, &status), 0);
	CHECK_EQ(status.st_size, 9 * LARGE + MIB);
	CHECK_LE((uint64_t)status.st_blocks * 512, 2 * LARGE);
}

static void save_despite_failing_direct_writes(const struct setup *base)
{
	struct pinstage_queue_options strict = ONE_LANE;
	struct setup setup = *base;
	struct pinstage_transfer_info info;
	struct job job = make_save(2 * MIB);

	setup.options.route = PINSTAGE_ROUTE_DIRECT;
	intercept_io(misalign);
	info = replace_with(&setup, 2 * MIB);
	CHECK_EQ(info.direct_bytes, 0);
	CHECK_EQ(info.fallbacks, PINSTAGE_FALLBACK_DIRECT);

	strict.flags = PINSTAGE_QUEUE_STRICT;
	setup.queue = make_setup(strict).queue;
	FAILS(try_save(&setup, &job.extent, 1), ENOTSUP);
	MENTIONS(job.sample->path);
}

TEST(save_direct, a_large_save_to_a_created_file_goes_direct_and_a_refusal_is_reported)
{
	struct setup setup;

	require_direct();
	setup = make_setup(DEFAULT_QUEUE);
	CHECK_EQ(save_and_check(&setup, LARGE).direct_bytes, 0);
	mind_gaps_and_overlaps(&setup);
	for_each_engine(DEFAULT_QUEUE, choose_by_size);
	for_each_engine(ONE_LANE, save_despite_failing_direct_writes);
}
