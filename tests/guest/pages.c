/* SPDX-License-Identifier: MIT */
/* Base pages, transparent huge pages and hugetlb. */
#include "guest/memory.h"

#include <numaif.h>
#include <string.h>
#include <sys/mman.h>

#define ODD_SIZE (129 * MIB + 512 * KIB)
#define TRANSPARENT .pages = PINSTAGE_PAGES_TRANSPARENT
#define HUGETLB_2M .pages = PINSTAGE_PAGES_HUGETLB_2M
#define HUGETLB_1G .pages = PINSTAGE_PAGES_HUGETLB_1G

static void check_pages(uint64_t size, uint32_t pages, uint64_t huge_bytes, uint64_t fallbacks)
{
	struct pinstage_region *region = alloc_region(size, REGION_OPTIONS(.pages = pages));
	struct page_counts counts = page_counts_of(region);

	CHECK_EQ(counts.bytes, size);
	CHECK_EQ(counts.transparent_bytes, huge_bytes);
	CHECK_EQ(region_info(region).fallbacks, fallbacks);
	drop(region);
}

GUEST_TEST(pages, they_are_base_or_transparent_as_asked)
{
	const char *const modes[] = { "always", "madvise" };

	for (size_t i = 0; i < COUNT(modes); i++) {
		note_case("%s", modes[i]);
		set_transparent_pages(modes[i]);
		check_pages(9 * MIB, PINSTAGE_PAGES_BASE, 0, 0);
		check_pages(9 * MIB, PINSTAGE_PAGES_AUTO, 8 * MIB, 0);
		check_pages(MIB, PINSTAGE_PAGES_TRANSPARENT, 0, 0);
		check_pages(ODD_SIZE, PINSTAGE_PAGES_TRANSPARENT, 128 * MIB, 0);
	}
}

GUEST_TEST(pages, transparent_ones_that_are_turned_off_are_a_fallback_only_if_asked_for)
{
	set_transparent_pages("never");
	check_pages(9 * MIB, PINSTAGE_PAGES_AUTO, 0, 0);
	check_pages(9 * MIB, PINSTAGE_PAGES_TRANSPARENT, 0, PINSTAGE_FALLBACK_PAGES);
	OK(try_alloc(9 * MIB, REGION_OPTIONS(STRICT)));
	CHECK(try_alloc(9 * MIB, REGION_OPTIONS(TRANSPARENT, STRICT)) < 0);
	MENTIONS("huge");
}

/* The node has no pages to spare. */
static void check_hugetlb(struct pinstage_region_options options, uint64_t page, uint64_t bytes)
{
	struct pinstage_region *region = alloc_region(ODD_SIZE, options);
	struct page_counts counts = page_counts_of(region);
	char *data = pinstage_region_data(region);

	CHECK_EQ(counts.kernel_page_bytes, page);
	CHECK_EQ(counts.hugetlb_bytes, bytes);
	CHECK_EQ(counts.node_bytes[options.node], bytes);
	CHECK_EQ(free_hugetlb_pages(options.node, page), 0);
	CHECK_EQ(region_info(region).fallbacks, 0);
	CHECK_EQ(region_info(region).pinned_bytes, bytes);
	CHECK_EQ(region_info(region).locked, 1);
	CHECK_EQ(data[bytes - 1], 0);
	data[bytes - 1] = 1;
	drop(region);
	CHECK_EQ(free_hugetlb_pages(options.node, page), bytes / page);
}

GUEST_TEST(hugetlb, pages_of_2_mib_come_from_the_node_and_go_back)
{
	for (unsigned node = 0; node < NODES; node++)
		set_hugetlb_pages(node, 65);
	for (unsigned node = 0; node < NODES; node++) {
		note_case("node %u", node);
		run_on(3 << FIRST_CPU(1 - node));
		check_hugetlb(REGION_OPTIONS(HUGETLB_2M, BOUND_TO(node)), HUGE_PAGE, 130 * MIB);
		check_hugetlb(REGION_OPTIONS(HUGETLB_2M, PREFERRING(node)), HUGE_PAGE, 130 * MIB);
	}
	CHECK_EQ(page_counts_of(alloc_region(8 * MIB, REGION_OPTIONS(HUGETLB_2M, INTERLEAVED)))
			 .node_bytes[0],
		 4 * MIB);
}

GUEST_TEST(hugetlb, a_page_of_1_gib_is_taken_though_the_node_has_less_free)
{
	CHECK_LE(node_memory(GIGANTIC_NODE, "MemFree:"), GIB);
	check_hugetlb(
		REGION_OPTIONS(HUGETLB_1G, BOUND_TO(GIGANTIC_NODE), .device = open_device_on(0)),
		GIB, GIB);
}

GUEST_TEST(hugetlb, it_is_not_held_to_the_cgroups_limit_on_other_memory)
{
	set_hugetlb_pages(0, 65);
	set_cgroup("memory.max", "64M");
	check_hugetlb(REGION_OPTIONS(HUGETLB_2M, BOUND_TO(0)), HUGE_PAGE, 130 * MIB);
}

static uint64_t unclaimed_pages(void)
{
	return free_hugetlb_pages(0, HUGE_PAGE) + free_hugetlb_pages(1, HUGE_PAGE) +
	       free_hugetlb_pages(GIGANTIC_NODE, GIB) - reserved_hugetlb_pages();
}

/* The region is on node 0, no larger than was asked, and keeps no hugetlb page. */
static void check_falls_back(struct pinstage_region_options options)
{
	uint64_t size = 9 * MIB, unclaimed = unclaimed_pages();
	struct pinstage_region *region = alloc_region(size, options);
	struct page_counts counts = page_counts_of(region);

	CHECK_EQ(region_info(region).fallbacks, PINSTAGE_FALLBACK_PAGES);
	CHECK_EQ(counts.bytes, size);
	CHECK_EQ(counts.node_bytes[0], size);
	CHECK_EQ(counts.transparent_bytes, 8 * MIB);
	memset(pinstage_region_data(region), 1, size);

	options.flags |= PINSTAGE_REGION_STRICT;
	FAILS(try_alloc(size, options), ENOMEM);
	MENTIONS("huge");
	CHECK_EQ(unclaimed_pages(), unclaimed);
	drop(region);
}

GUEST_TEST(hugetlb, too_few_pages_are_a_fallback)
{
	run_on(3 << FIRST_CPU(0));
	check_falls_back(REGION_OPTIONS(HUGETLB_2M));
	set_hugetlb_pages(0, 4);
	check_falls_back(REGION_OPTIONS(HUGETLB_2M));
}

GUEST_TEST(hugetlb, pages_on_the_wrong_node_are_a_fallback)
{
	set_hugetlb_pages(0, 2);
	set_hugetlb_pages(1, 8);
	note_case("the region is bound");
	check_falls_back(REGION_OPTIONS(HUGETLB_2M, BOUND_TO(0)));
	check_falls_back(REGION_OPTIONS(HUGETLB_1G, BOUND_TO(0)));

	note_case("the caller is bound");
	set_policy(MPOL_BIND, 1 << 0);
	check_falls_back(REGION_OPTIONS(HUGETLB_2M));

	note_case("in a cpuset");
	set_policy(MPOL_DEFAULT, 0);
	set_cgroup("cpuset.mems", "0");
	check_falls_back(REGION_OPTIONS(HUGETLB_2M));
}

GUEST_TEST(hugetlb, pages_beyond_the_cgroups_limit_are_a_fallback)
{
	const char *const limits[] = { "hugetlb.2MB.max", "hugetlb.2MB.rsvd.max" };

	run_on(3 << FIRST_CPU(0));
	set_hugetlb_pages(0, 8);
	for (size_t i = 0; i < COUNT(limits); i++) {
		note_case("%s", limits[i]);
		set_cgroup(limits[i], "4M");
		CHECK_PLACED(4 * MIB, REGION_OPTIONS(HUGETLB_2M, STRICT), 0);
		check_falls_back(REGION_OPTIONS(HUGETLB_2M));
		set_cgroup(limits[i], "max");
	}
	set_cgroup("hugetlb.1GB.max", "0");
	check_falls_back(REGION_OPTIONS(HUGETLB_1G));
}

GUEST_TEST(hugetlb, adopting_takes_the_pages_that_there_are_and_fails_without)
{
	uint8_t *data = map_memory(132 * MIB, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_HUGETLB | MAP_NORESERVE, -1);
	struct pinstage_region *region;

	set_hugetlb_pages(0, 65);
	set_cgroup("memory.max", "64M");
	OK(pinstage_region_adopt(data, 130 * MIB, NULL, &region));
	CHECK_EQ(page_counts_of(own_region(region)).hugetlb_bytes, 130 * MIB);
	FAILS(pinstage_region_adopt(data + 130 * MIB, HUGE_PAGE, NULL, &region), EFAULT);
}

static void check_pool(uint32_t pages, uint64_t page, uint64_t budget)
{
	const uint64_t sizes[] = { ODD_SIZE, PAGE, PAGE, 3 * MIB };
	struct pinstage_pool *pool = make_pool_of(
		REGION_OPTIONS(.pages = pages, BOUND_TO(GIGANTIC_NODE), STRICT), budget, 0);
	size_t scope = scope_open();

	for (size_t i = 0; i < COUNT(sizes); i++) {
		uint64_t taken;

		note_case("block %zu", i);
		CHECK_EQ(
			page_counts_of_range(new_block(pool, sizes[i]), sizes[i]).kernel_page_bytes,
			page);
		taken = budget - free_hugetlb_pages(GIGANTIC_NODE, page) * page;
		CHECK_EQ(pool_info(pool).held_bytes, taken);
		if (i == 0)
			CHECK_LE(taken, ODD_SIZE + page);
	}
	scope_close(scope);
	OK(pinstage_pool_trim(pool, 0));
	CHECK_EQ(free_hugetlb_pages(GIGANTIC_NODE, page), budget / page);
}

GUEST_TEST(hugetlb, a_pool_holds_whole_pages_of_2_mib_and_gives_them_back)
{
	set_hugetlb_pages(GIGANTIC_NODE, 72);
	check_pool(PINSTAGE_PAGES_HUGETLB_2M, HUGE_PAGE, 72 * HUGE_PAGE);
}

GUEST_TEST(hugetlb, a_pools_blocks_share_a_page_of_1_gib)
{
	check_pool(PINSTAGE_PAGES_HUGETLB_1G, GIB, GIB);
}

GUEST_TEST(hugetlb, a_pool_that_outgrows_them_falls_back_or_if_strict_fails)
{
	struct pinstage_pool *pool = make_pool_of(REGION_OPTIONS(HUGETLB_2M), 64 * MIB, 0);
	void *block;

	set_hugetlb_pages(0, 4);
	CHECK_EQ(page_counts_of_range(new_block(pool, 8 * MIB), 8 * MIB).hugetlb_bytes, 8 * MIB);
	CHECK_EQ(pool_info(pool).fallbacks, 0);
	CHECK_EQ(page_counts_of_range(new_block(pool, 8 * MIB), 8 * MIB).hugetlb_bytes, 0);
	CHECK_EQ(pool_info(pool).fallbacks, PINSTAGE_FALLBACK_PAGES);
	FAILS(try_block(make_pool_of(REGION_OPTIONS(HUGETLB_2M, STRICT), 64 * MIB, 0), MIB, &block),
	      ENOMEM);
}
