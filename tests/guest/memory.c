/* SPDX-License-Identifier: MIT */
#include "guest/memory.h"

#include <inttypes.h>
#include <numaif.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

struct mapping {
	uintptr_t start, end;
	uint64_t kernel_page, transparent, hugetlb, locked;
};

static void read_field(const char *line, const char *key, uint64_t *bytes)
{
	if (strncmp(line, key, strlen(key)) == 0)
		*bytes += strtoull(line + strlen(key), NULL, 10) * KIB;
}

static bool next_mapping(FILE *smaps, struct mapping *mapping)
{
	char line[512], *dash;

	if (!fgets(line, sizeof(line), smaps))
		return false;
	*mapping = (struct mapping){ .start = strtoull(line, &dash, 16) };
	mapping->end = strtoull(dash + 1, NULL, 16);
	while (fgets(line, sizeof(line), smaps) && !strstr(line, "VmFlags:")) {
		read_field(line, "KernelPageSize:", &mapping->kernel_page);
		read_field(line, "AnonHugePages:", &mapping->transparent);
		read_field(line, "Private_Hugetlb:", &mapping->hugetlb);
		read_field(line, "Shared_Hugetlb:", &mapping->hugetlb);
		read_field(line, "Locked:", &mapping->locked);
	}
	return true;
}

/* get_mempolicy() would fault in a page that is missing. */
static void count_nodes(struct page_counts *counts, char *data, uint64_t bytes, uint64_t step)
{
	unsigned char *resident = own_memory(bytes / PAGE);

	CHECK_EQ(mincore(data, bytes, resident), 0);
	CHECK(!memchr(resident, 0, bytes / PAGE));
	drop(resident);
	for (uint64_t at = 0; at < bytes; at += step) {
		uint64_t length = bytes - at < step ? bytes - at : step;
		int node;

		CHECK_EQ(get_mempolicy(&node, NULL, 0, data + at, MPOL_F_NODE | MPOL_F_ADDR), 0);
		CHECK(node >= 0 && node < NODES);
		counts->node_bytes[node] += length;
		counts->bytes += length;
	}
}

static struct page_counts count_pages(uintptr_t start, uintptr_t end, bool only_locked)
{
	FILE *smaps = fopen("/proc/self/smaps", "re");
	struct page_counts counts = { 0 };
	struct mapping mapping;

	CHECK(smaps);
	while (next_mapping(smaps, &mapping)) {
		uintptr_t from = mapping.start > start ? mapping.start : start;
		uintptr_t to = mapping.end < end ? mapping.end : end;
		bool all_huge = mapping.transparent == mapping.end - mapping.start;

		if (from >= to || (only_locked && !mapping.locked))
			continue;
		count_nodes(&counts, (char *)from, to - from,
			    all_huge && from % HUGE_PAGE == 0 ? HUGE_PAGE : mapping.kernel_page);
		counts.transparent_bytes += mapping.transparent;
		counts.hugetlb_bytes += mapping.hugetlb;
		counts.kernel_page_bytes = mapping.kernel_page;
	}
	fclose(smaps);
	return counts;
}

struct page_counts page_counts_of_range(void *data, uint64_t bytes)
{
	struct page_counts counts = count_pages((uintptr_t)data, (uintptr_t)data + bytes, false);

	CHECK_EQ(counts.bytes, bytes);
	return counts;
}

struct page_counts page_counts_of_locked_memory(void)
{
	return count_pages(0, UINTPTR_MAX, true);
}

struct page_counts page_counts_of(struct pinstage_region *region)
{
	struct page_counts kernel =
		page_counts_of_range(pinstage_region_data(region), region_info(region).bytes);
	struct pinstage_page_info info = page_info(region);
	bool mostly_transparent = 2 * kernel.transparent_bytes > kernel.bytes;

	for (unsigned node = 0; node < PINSTAGE_MAX_NODES; node++)
		CHECK_EQ(info.node_bytes[node], node < NODES ? kernel.node_bytes[node] : 0);
	CHECK_EQ(info.unknown_bytes, 0);
	CHECK_EQ(info.huge_bytes, kernel.transparent_bytes + kernel.hugetlb_bytes);
	CHECK_EQ(info.page_bytes, mostly_transparent ? HUGE_PAGE : kernel.kernel_page_bytes);
	return kernel;
}

int try_alloc(uint64_t size, struct pinstage_region_options options)
{
	struct pinstage_region *region;
	int err = pinstage_region_alloc(size, &options, &region);

	if (!err)
		own_region(region);
	return err;
}

void check_placed(struct place place, uint64_t size, struct pinstage_region_options options,
		  unsigned node)
{
	struct pinstage_region *region;
	uint64_t placed, fallbacks;

	check_result(place, pinstage_region_alloc(size, &options, &region), 0);
	placed = page_counts_of(own_region(region)).node_bytes[node];
	fallbacks = region_info(region).fallbacks;
	if (placed != size || fallbacks)
		fail(place, "%" PRIu64 " of %" PRIu64 " bytes are on node %u; fallbacks %#" PRIx64,
		     placed, size, node, fallbacks);
	drop(region);
}

struct held_block {
	struct pinstage_pool *pool;
	void *block;
};

static void put_held_block(void *object)
{
	struct held_block *held_block = object;

	OK(pinstage_pool_put(held_block->pool, held_block->block, NULL));
}

int try_block(struct pinstage_pool *pool, uint64_t size, void **block)
{
	struct held_block *held_block = own_memory(sizeof(*held_block));
	int err = pinstage_pool_get(pool, size, 0, block);

	if (err)
		return err;
	*held_block = (struct held_block){ pool, *block };
	own(held_block, put_held_block);
	return 0;
}

void *new_block(struct pinstage_pool *pool, uint64_t size)
{
	void *block;

	OK(try_block(pool, size, &block));
	return block;
}
