/* SPDX-License-Identifier: MIT */
/* Which node memory goes to, and what happens when that is full. */
#include "guest/memory.h"
#include "support/engine/setup.h"

#include <numaif.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>

#define SIZE (8 * MIB + PAGE)

/* More than node 0 can hold, and much less than the machine can. */
static uint64_t beyond_node_0(void)
{
	return (node_memory(0, "MemFree:") + 32 * MIB) / HUGE_PAGE * HUGE_PAGE;
}

GUEST_TEST(placement, bind_and_prefer_reach_each_node_from_each_node)
{
	for (unsigned from = 0; from <= EMPTY_NODE; from++) {
		run_on(1 << FIRST_CPU(from));
		for (unsigned node = 0; node < NODES; node++) {
			note_case("from node %u to node %u", from, node);
			CHECK_PLACED(SIZE, REGION_OPTIONS(BOUND_TO(node), STRICT), node);
			CHECK_PLACED(SIZE, REGION_OPTIONS(PREFERRING(node), STRICT), node);
			CHECK_PLACED(PAGE, REGION_OPTIONS(BOUND_TO(node)), node);
		}
	}
}

GUEST_TEST(placement, interleave_gives_each_node_half)
{
	const uint32_t pages[] = { PINSTAGE_PAGES_BASE, PINSTAGE_PAGES_TRANSPARENT };

	for (unsigned from = 0; from <= EMPTY_NODE; from++) {
		run_on(1 << FIRST_CPU(from));
		for (size_t i = 0; i < COUNT(pages); i++) {
			struct pinstage_region *region;

			note_case("from node %u, pages %u", from, pages[i]);
			region = alloc_region(
				8 * MIB, REGION_OPTIONS(INTERLEAVED, STRICT, .pages = pages[i]));
			CHECK_EQ(page_counts_of(region).node_bytes[0], 4 * MIB);
			drop(region);
		}
	}
}

static long faults_of_other_threads(void)
{
	struct rusage process, thread;

	CHECK_EQ(getrusage(RUSAGE_SELF, &process), 0);
	CHECK_EQ(getrusage(RUSAGE_THREAD, &thread), 0);
	return process.ru_minflt - thread.ru_minflt;
}

/* Tells whether other threads did part of the work: on a busy host they may start too late. */
static bool place_by_default_from(unsigned node)
{
	long before = faults_of_other_threads();

	run_on(1 << FIRST_CPU(node));
	run_on((1 << CPUS) - 1);
	CHECK_PLACED(256 * MIB, REGION_OPTIONS(STRICT), node);
	return faults_of_other_threads() - before >= 16;
}

/* A real-time thread stays on its CPU. Those that it starts are free to run on any node. */
GUEST_TEST(placement, by_default_it_is_the_callers_node_though_other_threads_populate)
{
	CHECK_EQ(sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK,
				    &(struct sched_param){ .sched_priority = 1 }),
		 0);
	EVENTUALLY(place_by_default_from(0));
	EVENTUALLY(place_by_default_from(1));
}

GUEST_TEST(placement, by_default_a_caller_on_a_node_without_memory_gets_another_nodes)
{
	run_on(1 << FIRST_CPU(EMPTY_NODE));
	CHECK_EQ(page_counts_of(alloc_region(SIZE, REGION_OPTIONS(STRICT))).bytes, SIZE);
}

GUEST_TEST(placement, by_default_the_callers_policy_holds)
{
	for (unsigned node = 0; node < NODES; node++) {
		note_case("node %u", node);
		run_on(3 << FIRST_CPU(1 - node));
		set_policy(MPOL_BIND, 1UL << node);
		CHECK_PLACED(128 * MIB, REGION_OPTIONS(STRICT), node);
		set_policy(MPOL_PREFERRED, 1UL << node);
		CHECK_PLACED(SIZE, REGION_OPTIONS(STRICT), node);
	}
	set_policy(MPOL_INTERLEAVE, 3);
	CHECK_EQ(page_counts_of(alloc_region(8 * MIB, REGION_OPTIONS(STRICT))).node_bytes[0],
		 4 * MIB);
}

GUEST_TEST(placement, a_cpuset_confines_it_and_nodes_outside_are_refused)
{
	for (unsigned node = 0; node < NODES; node++) {
		note_case("node %u", node);
		set_cgroup("cpuset.mems", node ? "1" : "0");
		run_on(3 << FIRST_CPU(1 - node));
		CHECK_PLACED(SIZE, REGION_OPTIONS(STRICT), node);
		CHECK_PLACED(SIZE, REGION_OPTIONS(INTERLEAVED, STRICT), node);
		CHECK_PLACED(SIZE, REGION_OPTIONS(BOUND_TO(node), STRICT), node);
		FAILS(try_alloc(SIZE, REGION_OPTIONS(BOUND_TO(1 - node))), ENODEV);
		MENTIONS_NUMBER(1 - node);
		FAILS(try_alloc(SIZE, REGION_OPTIONS(PREFERRING(1 - node))), ENODEV);
	}
}

GUEST_TEST(placement, a_node_that_has_no_memory_or_does_not_exist_is_refused)
{
	const uint32_t nodes[] = { EMPTY_NODE, EMPTY_NODE + 1, 64, 1023, 1024, UINT32_MAX };

	CHECK_EQ(node_memory(EMPTY_NODE, "MemTotal:"), 0);
	for (size_t i = 0; i < COUNT(nodes); i++) {
		note_case("node %u", nodes[i]);
		FAILS(try_alloc(SIZE, REGION_OPTIONS(BOUND_TO(nodes[i]))), ENODEV);
		MENTIONS_NUMBER(nodes[i]);
		FAILS(try_alloc(SIZE, REGION_OPTIONS(PREFERRING(nodes[i]))), ENODEV);
	}
}

GUEST_TEST(placement, a_pool_for_each_node_lends_that_nodes_memory)
{
	const uint64_t sizes[] = { PAGE, 100 * PAGE, 6 * MIB };
	struct pinstage_pool *pools[NODES];

	for (unsigned node = 0; node < NODES; node++)
		pools[node] = make_pool_of(REGION_OPTIONS(BOUND_TO(node), STRICT), 32 * MIB, 0);
	for (size_t i = 0; i < NODES * COUNT(sizes); i++) {
		uint64_t size = sizes[i / NODES];
		unsigned node = i % NODES;

		note_case("node %u, %zu bytes", node, (size_t)size);
		run_on(1 << FIRST_CPU(1 - node));
		CHECK_EQ(page_counts_of_range(new_block(pools[node], size), size).node_bytes[node],
			 size);
	}
}

GUEST_TEST(placement, adopted_memory_stays_where_it_is_and_the_report_follows_a_move)
{
	uint8_t *data = map_private(8 * MIB);
	unsigned long node_1 = 1 << 1;
	struct pinstage_region *region;

	run_on(1 << FIRST_CPU(1));
	memset(data, 1, 3 * MIB);
	run_on(1 << FIRST_CPU(0));
	memset(data + 3 * MIB, 1, 5 * MIB);
	OK(pinstage_region_adopt(data, 8 * MIB, &REGION_OPTIONS(.device = open_device_on(1)),
				 &region));
	CHECK_EQ(page_counts_of(own_region(region)).node_bytes[1], 3 * MIB);
	CHECK_EQ(mbind(data, 8 * MIB, MPOL_BIND, &node_1, 64, MPOL_MF_MOVE | MPOL_MF_STRICT), 0);
	CHECK_EQ(page_counts_of(region).node_bytes[1], 8 * MIB);
}

GUEST_TEST(near, a_region_and_a_pool_go_to_the_devices_node_unless_told_otherwise)
{
	for (unsigned node = 0; node < NODES; node++) {
		size_t scope = scope_open();
		struct pinstage_device *device = open_device_on((int)node);
		void *block;

		note_case("node %u", node);
		run_on(3 << FIRST_CPU(1 - node));
		CHECK_PLACED(SIZE, REGION_OPTIONS(.device = device, STRICT), node);
		CHECK_PLACED(SIZE, REGION_OPTIONS(.device = device, BOUND_TO(1 - node)), 1 - node);
		block = new_block(make_pool_of(REGION_OPTIONS(.device = device), 32 * MIB, 0),
				  SIZE);
		CHECK_EQ(page_counts_of_range(block, SIZE).node_bytes[node], SIZE);
		scope_close(scope);
	}
}

GUEST_TEST(near, a_device_without_a_node_leaves_it_on_the_callers)
{
	struct pinstage_device *device = open_device_on(-1);

	for (unsigned node = 0; node < NODES; node++) {
		run_on(1 << FIRST_CPU(node));
		CHECK_PLACED(SIZE, REGION_OPTIONS(.device = device, STRICT), node);
	}
}

GUEST_TEST(near, a_devices_node_that_cannot_be_used_is_a_fallback)
{
	const int nodes[] = { 1, EMPTY_NODE };

	set_cgroup("cpuset.mems", "0");
	for (size_t i = 0; i < COUNT(nodes); i++) {
		size_t scope = scope_open();
		struct pinstage_device *device = open_device_on(nodes[i]);
		struct pinstage_region *region;

		note_case("node %d", nodes[i]);
		region = alloc_region(SIZE, REGION_OPTIONS(.device = device));
		CHECK_EQ(page_counts_of(region).node_bytes[0], SIZE);
		CHECK_EQ(region_info(region).fallbacks, PINSTAGE_FALLBACK_PLACEMENT);
		FAILS(try_alloc(SIZE, REGION_OPTIONS(.device = device, STRICT)), ENODEV);
		CHECK_EQ(queue_info(make_setup_on(device, ONE_LANE).queue).fallbacks,
			 PINSTAGE_FALLBACK_PLACEMENT);
		scope_close(scope);
	}
}

static void start_every_lane(const struct setup *setup, struct pinstage_device *device)
{
	size_t scope = scope_open();
	struct job job = { .extent = range(open_file(make_sparse_sample(16 * MIB)->path, 0), 0,
					   alloc_buffer(device, 16 * MIB), 0, 16 * MIB) };

	start_endless_load(setup, &job);
	EVENTUALLY(queue_info(setup->queue).lanes == queue_info(setup->queue).max_lanes);
	scope_close(scope);
}

GUEST_TEST(near, the_slots_of_every_lane_are_on_the_devices_node)
{
	for (unsigned node = 0; node < NODES; node++) {
		size_t scope = scope_open();
		struct pinstage_device *device = open_device_on((int)node);
		struct page_counts slots;
		struct setup setup;

		note_case("node %u", node);
		run_on(3 << FIRST_CPU(1 - node));
		setup = make_setup_on(device, SMALL_QUEUE);
		start_every_lane(&setup, device);
		slots = page_counts_of_locked_memory();
		CHECK_LE(2 * MIB, slots.bytes);
		CHECK_EQ(slots.bytes, queue_info(setup.queue).pinned_bytes);
		CHECK_EQ(slots.node_bytes[node], slots.bytes);
		CHECK_EQ(queue_info(setup.queue).fallbacks, 0);
		scope_close(scope);
	}
}

GUEST_TEST(full_node, prefer_and_the_default_spill_to_the_other)
{
	const struct pinstage_region_options options[] = { REGION_OPTIONS(PREFERRING(0)),
							   UNATTACHED };

	run_on(3 << FIRST_CPU(0));
	for (size_t i = 0; i < COUNT(options); i++) {
		uint64_t size = beyond_node_0();
		struct pinstage_region *region = alloc_region(size, options[i]);
		struct page_counts counts = page_counts_of(region);

		note_case("placement %u", options[i].placement);
		CHECK_LE(size / 2, counts.node_bytes[0]);
		CHECK_LE(16 * MIB, counts.node_bytes[1]);
		drop(region);
	}
}

/* One region that is too large, then small ones until they are. */
static void exhaust_node_0(struct pinstage_region_options options)
{
	uint64_t size = beyond_node_0(), held = 0;
	int err;

	FAILS(try_alloc(size, options), ENOMEM);
	MENTIONS("node");
	while (!(err = try_alloc(4 * MIB, options)))
		held += 4 * MIB;
	FAILS(err, ENOMEM);
	CHECK_LE(size / 2, held);
	CHECK_EQ(page_counts_of_locked_memory().node_bytes[0], held);
}

GUEST_TEST(full_node, bind_is_refused)
{
	exhaust_node_0(REGION_OPTIONS(BOUND_TO(0)));
	CHECK_PLACED(64 * MIB, REGION_OPTIONS(BOUND_TO(1)), 1);
}

GUEST_TEST(full_node, the_default_is_refused_if_the_callers_policy_binds)
{
	set_policy(MPOL_BIND, 1 << 0);
	exhaust_node_0(UNATTACHED);
}

GUEST_TEST(full_node, the_default_is_refused_if_a_cpuset_binds)
{
	set_cgroup("cpuset.mems", "0");
	FAILS(try_alloc(beyond_node_0(), REGION_OPTIONS(PREFERRING(0))), ENOMEM);
	FAILS(try_alloc(beyond_node_0(), REGION_OPTIONS(INTERLEAVED)), ENOMEM);
	exhaust_node_0(UNATTACHED);
}

GUEST_TEST(full_node, adopting_is_refused_if_the_memorys_own_policy_binds)
{
	uint64_t size = beyond_node_0();
	uint8_t *data = map_private(size);
	unsigned long node_0 = 1 << 0;
	struct pinstage_region *region;

	CHECK_EQ(mbind(data, size, MPOL_BIND, &node_0, 64, 0), 0);
	FAILS(pinstage_region_adopt(data, size, NULL, &region), ENOMEM);
}

GUEST_TEST(full_node, page_cache_gives_way_to_whatever_binds)
{
	const uint64_t size = 64 * MIB;

	fill_page_cache(0, size * 3 / 4);
	alloc_region(size, REGION_OPTIONS(BOUND_TO(0), STRICT));

	set_policy(MPOL_BIND, 1 << 0);
	CHECK_LE(node_memory(0, "MemFree:"), size);
	alloc_region(size, REGION_OPTIONS(STRICT));

	set_policy(MPOL_DEFAULT, 0);
	set_cgroup("cpuset.mems", "0");
	CHECK_LE(node_memory(0, "MemFree:"), size);
	alloc_region(size, REGION_OPTIONS(STRICT));
	CHECK_EQ(page_counts_of_locked_memory().node_bytes[0], 3 * size);
}
