/* SPDX-License-Identifier: MIT */
/* Under memory.max, where touching one page too many kills the process. */
#include "guest/memory.h"
#include "support/engine/setup.h"
#include "support/fault/inject.h"
#include "support/harness/usage.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#define LIMIT (96 * MIB)
#define LIMIT_TEXT "96M"

GUEST_TEST(cgroup, too_large_a_region_is_refused_and_one_that_fits_is_not)
{
	set_cgroup("memory.max", LIMIT_TEXT);
	FAILS(try_alloc(LIMIT, UNATTACHED), ENOMEM);
	MENTIONS("cgroup");
	FAILS(try_alloc(LIMIT, REGION_OPTIONS(BOUND_TO(1))), ENOMEM);
	FAILS(try_alloc(LIMIT, REGION_OPTIONS(.pages = PINSTAGE_PAGES_HUGETLB_2M)), ENOMEM);
	OK(try_alloc(LIMIT * 2 / 3, UNATTACHED));
	FAILS(try_alloc(LIMIT / 3, UNATTACHED), ENOMEM);
}

GUEST_TEST(cgroup, the_limit_of_one_above_holds_too)
{
	set_parent_cgroup("memory.max", LIMIT_TEXT);
	set_cgroup("memory.max", "512M");
	FAILS(try_alloc(LIMIT, UNATTACHED), ENOMEM);
}

GUEST_TEST(cgroup, many_small_regions_are_refused_in_the_end)
{
	uint64_t held = 0;
	int err;

	set_cgroup("memory.max", LIMIT_TEXT);
	while (!(err = try_alloc(512 * KIB, UNATTACHED)))
		held += 512 * KIB;
	FAILS(err, ENOMEM);
	CHECK_LE(LIMIT * 2 / 3, held);
}

GUEST_TEST(cgroup, what_the_caller_takes_between_two_small_regions_is_noticed)
{
	uint8_t *data = map_private(LIMIT);

	set_cgroup("memory.max", LIMIT_TEXT);
	OK(try_alloc(PAGE, UNATTACHED));
	memset(data, 1, LIMIT - cgroup_number("memory.current", "") - 3 * MIB);
	FAILS(try_alloc(4 * MIB, UNATTACHED), ENOMEM);
}

GUEST_TEST(cgroup, a_growing_pool_is_refused_in_the_end)
{
	struct pinstage_pool *pool;
	void *block;
	int err;

	set_cgroup("memory.max", LIMIT_TEXT);
	CHECK_LE(pool_info(make_pool_of(UNATTACHED, 0, 0)).max_bytes, LIMIT / 2);
	pool = make_pool_of(UNATTACHED, 4 * LIMIT, 0);
	do
		err = try_block(pool, MIB, &block);
	while (!err);
	FAILS(err, ENOMEM);
	CHECK_LE(LIMIT * 2 / 3, pool_info(pool).used_bytes);
}

struct allocators {
	pthread_barrier_t together;
	uint64_t size;
	_Atomic uint64_t held;
};

static void *take_until_refused(void *argument)
{
	struct allocators *allocators = argument;
	int err;

	pthread_barrier_wait(&allocators->together);
	while (!(err = try_alloc(allocators->size, UNATTACHED)))
		allocators->held += allocators->size;
	FAILS(err, ENOMEM);
	pthread_barrier_wait(&allocators->together);
	scope_close(0);
	return NULL;
}

/* Each of the larger size would fit alone. */
GUEST_TEST(cgroup, threads_that_allocate_at_once_share_the_room)
{
	const uint64_t sizes[] = { LIMIT * 2 / 3, 2 * MIB };
	pthread_t threads[CPUS];

	set_cgroup("memory.max", LIMIT_TEXT);
	for (size_t s = 0; s < COUNT(sizes); s++) {
		struct allocators allocators = { .size = sizes[s] };

		CHECK_EQ(pthread_barrier_init(&allocators.together, NULL, COUNT(threads)), 0);
		for (size_t i = 0; i < COUNT(threads); i++)
			CHECK_EQ(pthread_create(&threads[i], NULL, take_until_refused, &allocators),
				 0);
		for (size_t i = 0; i < COUNT(threads); i++)
			CHECK_EQ(pthread_join(threads[i], NULL), 0);
		pthread_barrier_destroy(&allocators.together);
		CHECK_LE(LIMIT / 2, allocators.held);
	}
}

static int threads_at_rest;
static bool helpers_overtook;

static void let_helpers_finish(void)
{
	uint64_t before = cgroup_number("memory.current", "");

	EVENTUALLY(usage_now().threads == threads_at_rest);
	helpers_overtook |= cgroup_number("memory.current", "") > before + LIMIT / 3;
}

/* It is made again if the helper had filled most of it before this thread read the room. */
GUEST_TEST(cgroup, what_helpers_fill_while_the_room_is_read_counts_once)
{
	run_on(3);
	set_cgroup("memory.max", LIMIT_TEXT);
	threads_at_rest = usage_now().threads;
	intercept_memory_readings(let_helpers_finish);
	for (unsigned i = 0; i < 100 && !helpers_overtook; i++)
		drop(alloc_region(LIMIT * 3 / 4, UNATTACHED));
	CHECK(helpers_overtook);
}

static unsigned readings;

static void allocate_during_first_reading(void)
{
	if (++readings == 1)
		alloc_region(LIMIT * 5 / 12, UNATTACHED);
}

GUEST_TEST(cgroup, a_region_that_is_made_while_the_room_is_read_counts_once)
{
	set_cgroup("memory.max", LIMIT_TEXT);
	intercept_memory_readings(allocate_during_first_reading);
	OK(try_alloc(LIMIT / 3, UNATTACHED));
	FAILS(try_alloc(LIMIT / 4, UNATTACHED), ENOMEM);
}

static void lower_limit_at_second_reading(void)
{
	if (++readings == 2)
		set_cgroup("memory.max", "48M");
}

/* With one CPU there are no helpers, which could fill the rest before the limit is read. */
GUEST_TEST(cgroup, a_region_is_given_up_if_the_room_shrinks_while_it_is_filled)
{
	run_on(1);
	set_cgroup("memory.max", LIMIT_TEXT);
	intercept_memory_readings(lower_limit_at_second_reading);
	FAILS(try_alloc(LIMIT * 2 / 3, UNATTACHED), ENOMEM);
	MENTIONS("cgroup");
}

GUEST_TEST(cgroup, adopting_needs_room_only_for_what_is_untouched)
{
	uint8_t *data = map_private(LIMIT);
	struct pinstage_region *region;

	set_cgroup("memory.max", LIMIT_TEXT);
	FAILS(pinstage_region_adopt(data, LIMIT, NULL, &region), ENOMEM);
	memset(data, 1, LIMIT * 2 / 3);
	FAILS(pinstage_region_adopt(data, LIMIT, NULL, &region), ENOMEM);
	OK(pinstage_region_adopt(data, LIMIT * 2 / 3 + MIB, NULL, &region));
	own_region(region);
}

/* Such pages look resident, but all are the kernel's one page of zeros. */
GUEST_TEST(cgroup, adopting_needs_room_for_what_has_only_been_read)
{
	volatile uint8_t *data = map_private(LIMIT);
	struct pinstage_region *region;

	set_cgroup("memory.max", LIMIT_TEXT);
	for (uint64_t at = 0; at < LIMIT; at += PAGE)
		(void)data[at];
	FAILS(pinstage_region_adopt((void *)data, LIMIT, NULL, &region), ENOMEM);
}

GUEST_TEST(cgroup, too_large_a_range_of_a_file_is_refused)
{
	struct pinstage_file *file = open_file(make_sparse_sample(LIMIT)->path, 0);
	struct pinstage_region *region;

	set_cgroup("memory.max", LIMIT_TEXT);
	FAILS(pinstage_region_map_file(file, 0, LIMIT, NULL, &region), ENOMEM);
	OK(pinstage_region_map_file(file, 0, LIMIT / 8, NULL, &region));
	own_region(region);
}

static void *map_disk(void)
{
	int disk = own_descriptor(open(DISK, O_RDWR));
	void *data = mmap(NULL, LIMIT, PROT_READ | PROT_WRITE, MAP_SHARED, disk, 0);

	CHECK(data != MAP_FAILED);
	return data;
}

/* Those that are cached count as available, and must not count as present too. */
GUEST_TEST(cgroup, adopting_needs_room_for_all_the_pages_of_a_disk)
{
	volatile uint8_t *data = map_disk();
	struct pinstage_region *region;

	set_cgroup("memory.max", LIMIT_TEXT);
	for (uint64_t at = 0; at < LIMIT / 2; at += PAGE)
		(void)data[at];
	FAILS(pinstage_region_adopt((void *)data, PAGE, NULL, &region), EACCES);
	FAILS(pinstage_region_adopt((void *)data, LIMIT,
				    &REGION_OPTIONS(.flags = PINSTAGE_REGION_READ_ONLY), &region),
	      ENOMEM);
	CHECK_EQ(munmap((void *)data, LIMIT), 0);
}

/* A driver may have pinned it, and the kernel would still call it available. */
GUEST_TEST(cgroup, page_cache_that_cannot_be_locked_keeps_its_room)
{
	struct pinstage_file *disk = open_file(DISK, 0);
	struct pinstage_region *first, *second;

	set_cgroup("memory.max", LIMIT_TEXT);
	refuse_system_call(SYS_mlock, EPERM);
	first = map_region(disk, 0, LIMIT / 2, UNATTACHED);
	FAILS(pinstage_region_map_file(disk, LIMIT, LIMIT / 2, NULL, &second), ENOMEM);
	drop(first);
	map_region(disk, LIMIT, LIMIT / 2, UNATTACHED);
}

GUEST_TEST(cgroup, a_queue_starts_only_the_lanes_that_fit)
{
	struct pinstage_device *device = open_device_on(0);
	struct pinstage_extent extents[16] = { range(
		open_file(make_sparse_sample(16 * MIB)->path, 0), 0, alloc_buffer(device, 16 * MIB),
		0, 16 * MIB) };
	struct setup setup;

	for (size_t i = 1; i < COUNT(extents); i++)
		extents[i] = extents[0];
	set_cgroup("memory.max", "64M");
	setup = make_setup_on(device, SIZED(pinstage_queue_options, .max_lanes = 32));
	OK(pinstage_transfer_wait(start_load(&setup, extents, COUNT(extents)), PINSTAGE_FOREVER));
	CHECK(queue_info(setup.queue).fallbacks & PINSTAGE_FALLBACK_LANES);
}

GUEST_TEST(cgroup, its_page_cache_gives_way)
{
	set_cgroup("memory.max", LIMIT_TEXT);
	fill_page_cache(1, node_memory(1, "MemFree:") - LIMIT * 2 / 3);
	EVENTUALLY(cgroup_number("memory.stat", "\nfile ") >= LIMIT / 2);
	OK(try_alloc(LIMIT * 2 / 3, UNATTACHED));
}

static struct pinstage_system_info system_now(void)
{
	struct pinstage_system_info info = { .struct_size = sizeof(info) };

	OK(pinstage_system_query(&info));
	return info;
}

GUEST_TEST(cgroup, the_systems_report_follows_its_limits)
{
	struct pinstage_system_info info = system_now();
	struct sysinfo machine;

	CHECK_EQ(sysinfo(&machine), 0);
	CHECK_EQ(info.memory_bytes, machine.totalram * machine.mem_unit);
	CHECK_LE(node_memory(1, "MemFree:"), info.available_bytes);
	CHECK_LE(info.available_bytes, info.memory_bytes - GIB);
	CHECK_EQ(info.cgroup_memory_bytes, 0);
	CHECK_EQ(info.cgroup_cpus, 0);
	CHECK_EQ(info.cpus, CPUS);
	CHECK_EQ(info.nodes, NODES);

	set_cgroup("cpuset.mems", "0");
	CHECK_EQ(system_now().nodes, 1);
	CHECK_LE(system_now().available_bytes, node_memory(0, "MemTotal:"));

	set_parent_cgroup("memory.max", LIMIT_TEXT);
	set_cgroup("memory.max", "128M");
	set_cgroup("cpu.max", "250000 100000");
	info = system_now();
	CHECK_EQ(info.cgroup_memory_bytes, LIMIT);
	CHECK_LE(info.available_bytes, LIMIT);
	CHECK_LE(LIMIT * 2 / 3, info.available_bytes);
	CHECK_EQ(info.cgroup_cpus, 3);
	CHECK_EQ(info.cpus, 3);
}

GUEST_TEST(cgroup, nothing_is_pinned_into_the_throttling_of_memory_high)
{
	struct pinstage_buffer *buffer;

	set_parent_cgroup("memory.high", LIMIT_TEXT);
	CHECK_EQ(system_now().cgroup_high_bytes, LIMIT);
	FAILS(try_alloc(LIMIT, UNATTACHED), ENOMEM);
	MENTIONS("memory.high");
	FAILS(pinstage_buffer_alloc(open_device("host"), LIMIT, &buffer), ENOMEM);
	OK(try_alloc(LIMIT * 2 / 3, UNATTACHED));
	set_cgroup("memory.high", "72M");
	FAILS(try_alloc(12 * MIB, UNATTACHED), ENOMEM);
	CHECK_EQ(cgroup_number("memory.events", "high "), 0);
}

/* The kernel remembers each missing name in a dentry, which is charged to the cgroup. */
GUEST_TEST(cgroup, reclaimable_slab_counts_as_free)
{
	uint64_t before, slab;
	char path[64];

	set_cgroup("memory.max", LIMIT_TEXT);
	before = system_now().available_bytes;
	for (unsigned i = 0; i < 40000; i++) {
		snprintf(path, sizeof(path), "/sys/kernel/missing-%u", i);
		CHECK(access(path, F_OK));
	}
	EVENTUALLY((slab = cgroup_number("memory.stat", "slab_reclaimable ")) >= 4 * MIB);
	EVENTUALLY(system_now().available_bytes >= before - slab / 2);
}

GUEST_TEST(cgroup, the_limit_is_seen_without_a_free_descriptor)
{
	int last = own_descriptor(open("/dev/null", O_RDONLY | O_CLOEXEC));
	struct rlimit before;
	int fitting, too_large;

	set_cgroup("memory.max", LIMIT_TEXT);
	CHECK_EQ(getrlimit(RLIMIT_NOFILE, &before), 0);
	CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ (rlim_t)last + 1, before.rlim_max }),
		 0);
	fitting = try_alloc(MIB, UNATTACHED);
	too_large = try_alloc(LIMIT, UNATTACHED);
	CHECK_EQ(setrlimit(RLIMIT_NOFILE, &before), 0);
	OK(fitting);
	FAILS(too_large, ENOMEM);
	MENTIONS("cgroup");
}

GUEST_TEST(cgroup, many_small_host_buffers_are_refused_in_the_end)
{
	struct pinstage_device *host = open_device("host");
	struct pinstage_buffer *buffer;
	void *data;
	int err;

	set_cgroup("memory.max", LIMIT_TEXT);
	while (!(err = pinstage_buffer_alloc(host, MIB, &buffer))) {
		OK(pinstage_buffer_get_host(own_buffer(buffer), &data));
		memset(data, 1, MIB);
	}
	FAILS(err, ENOMEM);
}
