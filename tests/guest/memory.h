/* SPDX-License-Identifier: MIT */
/* Regions and pools, which the scope owns, and what the kernel says of their pages. */
#ifndef TESTS_GUEST_MEMORY_H
#define TESTS_GUEST_MEMORY_H

#include "guest/machine.h"
#include "support/memory/pool.h"
#include "support/memory/region.h"

struct page_counts {
	uint64_t bytes;
	uint64_t node_bytes[NODES];
	/* These count the whole of each mapping that the memory is part of. */
	uint64_t transparent_bytes;
	uint64_t hugetlb_bytes;
	uint64_t kernel_page_bytes;
};

/* By get_mempolicy() and smaps. Fails if a page is not in memory. */
struct page_counts page_counts_of_range(void *data, uint64_t bytes);
struct page_counts page_counts_of_locked_memory(void);

/* Also checks that pinstage_region_query_pages() says the same. */
struct page_counts page_counts_of(struct pinstage_region *region);

#define BOUND_TO(number) .placement = PINSTAGE_PLACEMENT_BIND, .node = (number)
#define PREFERRING(number) .placement = PINSTAGE_PLACEMENT_PREFER, .node = (number)
#define INTERLEAVED .placement = PINSTAGE_PLACEMENT_INTERLEAVE
#define STRICT .flags = PINSTAGE_REGION_STRICT

int try_alloc(uint64_t size, struct pinstage_region_options options);

/* A new region lies wholly on the node and reports no fallback. It is released again. */
#define CHECK_PLACED(size, options, node) check_placed(HERE(#options), size, options, node)
void check_placed(struct place place, uint64_t size, struct pinstage_region_options options,
		  unsigned node);

/* Neither waits, and the scope puts the block. */
int try_block(struct pinstage_pool *pool, uint64_t size, void **block);
void *new_block(struct pinstage_pool *pool, uint64_t size);

#endif
