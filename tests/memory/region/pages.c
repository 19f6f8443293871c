/* SPDX-License-Identifier: MIT */
/* Kinds of pages, placement, and what the system leaves to the process. */
#include "support/fault/inject.h"
#include "support/memory/region.h"

#include <linux/mempolicy.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#define HUGE (2 * MIB)
#define WORD_BITS 64

struct policy {
	int mode;
	uint64_t nodes[PINSTAGE_MAX_NODES / WORD_BITS];
};

/* The first line of a file in /sys/kernel/mm; empty if there is no such file. */
static const char *setting(const char *name)
{
	char path[128], *line = own_memory(128);
	FILE *file;

	snprintf(path, sizeof(path), "/sys/kernel/mm/%s", name);
	file = fopen(path, "re");
	if (!file)
		return line;
	CHECK(fgets(line, 128, file));
	fclose(file);
	return line;
}

static bool has_hugetlb(uint64_t page_bytes)
{
	const char *const names[] = { "nr_hugepages", "nr_overcommit_hugepages" };
	char name[96];

	for (size_t i = 0; i < COUNT(names); i++) {
		snprintf(name, sizeof(name), "hugepages/hugepages-%zukB/%s",
			 (size_t)(page_bytes / KIB), names[i]);
		if (strtoull(setting(name), NULL, 10))
			return true;
	}
	return false;
}

static uint64_t hugetlb_bytes(enum pinstage_pages pages)
{
	if (pages == PINSTAGE_PAGES_HUGETLB_1G)
		return GIB;
	return pages == PINSTAGE_PAGES_HUGETLB_2M ? HUGE : 0;
}

/* Gives the bytes that are on huge pages. */
static uint64_t check_pages(enum pinstage_pages pages, uint64_t size)
{
	size_t scope = scope_open();
	struct pinstage_region *region =
		alloc_region(size, REGION_OPTIONS(.pages = pages, .device = the_device()));
	struct pinstage_region_info info = region_info(region);
	struct smaps smaps = smaps_of(pinstage_region_data(region), info.bytes);
	struct pinstage_page_info found = page_info(region);
	uint64_t huge = smaps.page_bytes > PAGE ? info.bytes : smaps.transparent_huge;
	bool obtained = !hugetlb_bytes(pages) || smaps.page_bytes == hugetlb_bytes(pages);

	if (pages == PINSTAGE_PAGES_TRANSPARENT)
		obtained = huge == size / HUGE * HUGE;
	CHECK_EQ(!(info.fallbacks & PINSTAGE_FALLBACK_PAGES), obtained);
	CHECK_EQ(info.bytes, round_up_to(size, smaps.page_bytes));
	CHECK_EQ(found.huge_bytes, huge);
	CHECK_EQ(found.page_bytes,
		 2 * smaps.transparent_huge > info.bytes ? HUGE : smaps.page_bytes);
	check_locking(region, true);
	check_device_reads(the_device(), region, own_memory(size), size);
	scope_close(scope);
	return huge;
}

static void refuse_strictly(enum pinstage_pages pages)
{
	struct pinstage_region *region;

	FAILS(pinstage_region_alloc(
		      2 * HUGE, &REGION_OPTIONS(.pages = pages, .flags = PINSTAGE_REGION_STRICT),
		      &region),
	      ENOMEM);
	if (hugetlb_bytes(pages) || can_lock(2 * HUGE))
		MENTIONS("huge");
}

/* Whether advice gets a mapping of the test's own any huge pages. */
static bool has_transparent_pages(void)
{
	size_t scope = scope_open();
	uint8_t *memory = map_private(4 * HUGE);
	bool has = madvise(memory, 4 * HUGE, MADV_HUGEPAGE) == 0 &&
		   smaps_of(memset(memory, 1, 4 * HUGE), 4 * HUGE).transparent_huge >= 3 * HUGE;

	scope_close(scope);
	return has;
}

TEST(region_pages, the_pages_reported_are_those_that_the_kernel_gave)
{
	const uint64_t sizes[] = { 4097, HUGE, 3 * HUGE + 4097 };

	if (PAGE != 4096)
		skip("needs base pages of 4 KiB");
	for (int pages = PINSTAGE_PAGES_AUTO; pages <= PINSTAGE_PAGES_HUGETLB_1G; pages++) {
		uint64_t huge = 0;

		for (size_t i = 0; i < COUNT(sizes); i++) {
			note_case("pages %d, %zu bytes", pages, (size_t)sizes[i]);
			huge += check_pages(pages, sizes[i]);
		}
		CHECK(pages == PINSTAGE_PAGES_BASE ? !huge : huge || !has_transparent_pages());
		if (hugetlb_bytes(pages) && !has_hugetlb(hugetlb_bytes(pages)))
			refuse_strictly(pages);
	}

	note_case("without transparent huge pages");
	CHECK_EQ(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), 0);
	CHECK_EQ(check_pages(PINSTAGE_PAGES_AUTO, 2 * HUGE), 0);
	CHECK_EQ(check_pages(PINSTAGE_PAGES_TRANSPARENT, 2 * HUGE), 0);
	refuse_strictly(PINSTAGE_PAGES_TRANSPARENT);
}

static struct policy get_policy(const void *address, unsigned long flags)
{
	struct policy policy = { 0 };

	if (syscall(SYS_get_mempolicy, &policy.mode, policy.nodes, PINSTAGE_MAX_NODES + 1UL,
		    address, flags))
		skip("needs get_mempolicy, which is refused here");
	return policy;
}

static struct policy policy_for(int mode, uint32_t node)
{
	struct policy policy = { .mode = mode };

	policy.nodes[node / WORD_BITS] = UINT64_C(1) << node % WORD_BITS;
	return policy;
}

static uint32_t highest_allowed_node(void)
{
	struct policy allowed = get_policy(NULL, MPOL_F_MEMS_ALLOWED);
	uint32_t node = PINSTAGE_MAX_NODES - 1;

	while (node && !(allowed.nodes[node / WORD_BITS] >> node % WORD_BITS & 1))
		node--;
	return node;
}

static struct pinstage_region *check_placement(struct pinstage_region_options options,
					       struct policy expected)
{
	struct pinstage_region *region = alloc_region(MIB, options);
	uint8_t *data = pinstage_region_data(region);
	struct policy policy = get_policy(data + MIB - 1, MPOL_F_ADDR);
	uint64_t node_bytes[PINSTAGE_MAX_NODES] = { 0 };

	note_case("placement %u", options.placement);
	CHECK(!(region_info(region).fallbacks & PINSTAGE_FALLBACK_PLACEMENT));
	CHECK_EQ(policy.mode, expected.mode);
	CHECK_BYTES(policy.nodes, expected.nodes, sizeof(policy.nodes));
	for (uint64_t offset = 0; offset < MIB; offset += PAGE)
		node_bytes[get_policy(data + offset, MPOL_F_ADDR | MPOL_F_NODE).mode] += PAGE;
	CHECK_BYTES(page_info(region).node_bytes, node_bytes, sizeof(node_bytes));
	return region;
}

TEST(region_pages, each_placement_is_the_kernels_policy_and_the_nodes_reported_are_its_own)
{
	struct policy all = get_policy(NULL, MPOL_F_MEMS_ALLOWED), none = { .mode = MPOL_DEFAULT };
	int32_t near = device_info(the_device()).numa_node;
	uint32_t node = highest_allowed_node();
	struct pinstage_region *region;

	all.mode = MPOL_INTERLEAVE;
	check_placement(UNATTACHED, none);
	check_placement(ATTACHED, near < 0 ? none : policy_for(MPOL_PREFERRED, (uint32_t)near));
	check_placement(REGION_OPTIONS(.placement = PINSTAGE_PLACEMENT_INTERLEAVE), all);
	check_placement(REGION_OPTIONS(.placement = PINSTAGE_PLACEMENT_PREFER, .node = node),
			policy_for(MPOL_PREFERRED, node));
	region = check_placement(REGION_OPTIONS(.placement = PINSTAGE_PLACEMENT_BIND, .node = node),
				 policy_for(MPOL_BIND, node));
	CHECK_EQ(page_info(region).node_bytes[node], MIB);
	FAILS(pinstage_region_alloc(
		      1, &REGION_OPTIONS(.placement = PINSTAGE_PLACEMENT_BIND, .node = node + 1),
		      &region),
	      ENODEV);
	FAILS(pinstage_region_alloc(
		      more_than_the_machine_has(),
		      &REGION_OPTIONS(.placement = PINSTAGE_PLACEMENT_BIND, .node = node), &region),
	      ENOMEM);

	note_case("the kernel does not say");
	refuse_system_call(SYS_move_pages, EPERM);
	refuse_system_call(SYS_get_mempolicy, EPERM);
	CHECK_EQ(page_info(region).node_bytes[node] + page_info(region).unknown_bytes, MIB);
}

static struct pinstage_system_info system_info(void)
{
	struct pinstage_system_info info = { .struct_size = sizeof(info) };

	OK(pinstage_system_query(&info));
	return info;
}

TEST(system, the_report_follows_the_machine_and_the_threads_affinity)
{
	struct pinstage_system_info info = system_info();
	struct sysinfo machine;
	uint32_t allowed;
	cpu_set_t cpus;

	CHECK(sysinfo(&machine) == 0);
	CHECK_EQ(info.memory_bytes, (uint64_t)machine.totalram * machine.mem_unit);
	CHECK(info.available_bytes > 0 && info.available_bytes < info.memory_bytes);
	CHECK(!info.cgroup_memory_bytes || info.available_bytes <= info.cgroup_memory_bytes);
	CHECK_EQ(sched_getaffinity(0, sizeof(cpus), &cpus), 0);
	allowed = (uint32_t)CPU_COUNT(&cpus);
	CHECK_EQ(info.cpus,
		 info.cgroup_cpus && info.cgroup_cpus < allowed ? info.cgroup_cpus : allowed);

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	CHECK_EQ(sched_setaffinity(0, sizeof(cpus), &cpus), 0);
	CHECK_EQ(system_info().cpus, 1);
	CHECK_EQ(info.nodes, highest_allowed_node() + 1);
}
