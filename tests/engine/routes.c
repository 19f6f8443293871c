/* SPDX-License-Identifier: MIT */
/* Which way the bytes go, and what is reported when that way is shut. */
#include "support/engine/setup.h"
#include "support/fault/inject.h"
#include "support/harness/scope.h"

#include <sys/sysinfo.h>

#define SIZE (4 * MIB)

static struct pinstage_queue_options strict_queue(void)
{
	struct pinstage_queue_options options = SMALL_QUEUE;

	options.flags = PINSTAGE_QUEUE_STRICT;
	return options;
}

static void check_report(const struct setup *setup)
{
	struct pinstage_transfer_info info = load_and_check(setup, SIZE);
	bool mapped = setup_maps(setup);

	CHECK_EQ(info.mapped_bytes, mapped ? SIZE : 0);
	CHECK_EQ(queue_info(setup->queue).peak_mapped_bytes > 0, mapped);
	if (setup->options.route == PINSTAGE_ROUTE_DIRECT) {
		CHECK(info.direct_bytes == SIZE || !scratch_has_direct());
		CHECK_EQ(info.fallbacks, info.direct_bytes == SIZE ? 0 : PINSTAGE_FALLBACK_DIRECT);
		return;
	}
	CHECK_EQ(info.direct_bytes, 0);
	CHECK_EQ(info.fallbacks, setup->options.route == PINSTAGE_ROUTE_MAPPED && !mapped
					 ? PINSTAGE_FALLBACK_MAPPED
					 : 0);
}

TEST(routes, the_report_names_the_route_that_was_taken)
{
	for_each_engine_and_route(SMALL_QUEUE, check_report);
}

static void load_what_cannot_be_mapped(const struct setup *setup)
{
	struct pinstage_extent extents[2];
	struct pinstage_transfer_info info;

	if (!setup_maps(setup))
		return;
	extents[0] = extents[1] = make_load(setup, SIZE).extent;
	extents[0].conversion = PINSTAGE_CONVERT_SWAP32;
	extents[1].length = MIB;
	extents[1].rows = 2;
	extents[1].file_row_stride = 2 * MIB;
	for (size_t i = 0; i < COUNT(extents); i++) {
		info = finish(start_load(setup, &extents[i], 1));
		CHECK_EQ(info.mapped_bytes, 0);
		CHECK_EQ(info.fallbacks, PINSTAGE_FALLBACK_MAPPED);
	}
	/* The driver may copy a little with the CPU, which a truncation would kill. */
	info = load_and_check(setup, 256 * KIB - 1);
	CHECK_EQ(info.mapped_bytes, setup->file_flags ? info.total_bytes : 0);
	CHECK_EQ(load_and_check(setup, 256 * KIB).mapped_bytes, 256 * KIB);
}

TEST(routes, conversions_boxes_and_small_ranges_of_mutable_files_are_not_mapped)
{
	if (on_backend(PINSTAGE_BACKEND_OPENCL) && on_real_gpu())
		skip("needs the mapped route, which OpenCL GPUs do not have");
	for_each_engine_and_route(SMALL_QUEUE, load_what_cannot_be_mapped);
}

static void load_a_cold_file(const struct setup *setup)
{
	struct job job = make_load(setup, SIZE);

	sample_evict(job.sample);
	if (sample_cached_bytes(job.sample))
		skip("needs a filesystem whose cache can be emptied");
	finish(start_load(setup, &job.extent, 1));
	CHECK_LOADED(job);
	/* The file's identity takes a few pages, and the kernel may reclaim a page at any time. */
	if (setup->options.route == PINSTAGE_ROUTE_DIRECT)
		CHECK_LE(sample_cached_bytes(job.sample), 32 * KIB);
	else
		CHECK_LE(SIZE / 2, sample_cached_bytes(job.sample));
}

TEST(routes, a_cold_file_is_cached_afterwards_unless_it_was_read_directly)
{
	require_direct();
	for_each_engine_and_route(SMALL_QUEUE, load_a_cold_file);
}

/* How the first bytes go of a cold file of twice the machine's memory. */
static struct pinstage_transfer_info begin_uncacheable_load(uint32_t processes)
{
	const uint64_t slab = 16 * MIB;
	struct setup setup =
		make_setup(SIZED(pinstage_queue_options, .max_lanes = 2, .processes = processes));
	struct pinstage_buffer *buffer = alloc_buffer(the_device(), slab);
	struct pinstage_transfer *transfer;
	struct pinstage_extent *extents;
	struct pinstage_file *file;
	struct sysinfo system;
	uint64_t count;

	CHECK(sysinfo(&system) == 0);
	count = 2 * (uint64_t)system.totalram * system.mem_unit / slab;
	file = open_file(make_sparse_sample(count * slab)->path, 0);
	extents = own_memory(count * sizeof(*extents));
	for (uint64_t i = 0; i < count; i++)
		extents[i] = range(file, i * slab, buffer, 0, slab);
	transfer = start_load(&setup, extents, count);
	EVENTUALLY(transfer_info(transfer).done_bytes >= slab);
	pinstage_transfer_cancel(transfer);
	FAILS(pinstage_transfer_wait(transfer, WAIT_LIMIT), ECANCELED);
	return transfer_info(transfer);
}

TEST(routes, a_cold_load_too_big_to_cache_is_direct_unless_processes_share_it)
{
	require_direct();
	CHECK_EQ(begin_uncacheable_load(1).buffered_bytes, 0);
	CHECK_EQ(begin_uncacheable_load(2).direct_bytes, 0);
}

static void load_despite_failing_direct_reads(const struct setup *base)
{
	struct setup setup = *base;
	struct pinstage_transfer_info info;

	setup.options.route = PINSTAGE_ROUTE_DIRECT;
	intercept_io(misalign);
	info = load_and_check(&setup, SIZE);
	CHECK_EQ(info.buffered_bytes, SIZE);
	CHECK_EQ(info.fallbacks, PINSTAGE_FALLBACK_DIRECT);
}

TEST(routes, reads_are_buffered_and_reported_where_o_direct_opens_but_does_not_read)
{
	require_direct();
	for_each_engine(SMALL_QUEUE, load_despite_failing_direct_reads);
}

static void insist_on_routes(const struct setup *base)
{
	struct setup setup = *base;
	struct job job = make_load(&setup, SIZE);

	setup.options.route = PINSTAGE_ROUTE_MAPPED;
	FAILS(try_load(&setup, &job.extent, 1), setup_maps(&setup) ? 0 : ENOTSUP);
	setup.options.route = PINSTAGE_ROUTE_DIRECT;
	CHECK_EQ(load_and_check(&setup, SIZE).direct_bytes, SIZE);

	intercept_io(misalign);
	FAILS(try_load(&setup, &job.extent, 1), ENOTSUP);
	MENTIONS(job.sample->path);
	setup.options.route = PINSTAGE_ROUTE_AUTO;
	load_and_check(&setup, SIZE);
}

TEST(routes, a_strict_queue_fails_where_a_route_asked_for_by_name_is_refused)
{
	require_direct();
	require_io_uring();
	for_each_engine(strict_queue(), insist_on_routes);
}
