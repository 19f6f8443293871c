/* SPDX-License-Identifier: MIT */
/* Mappings of anonymous memory and of files. */
#ifndef PS_HOST_PAGES_H
#define PS_HOST_PAGES_H

#include <stdbool.h>
#include <stdint.h>

#define PS_HUGE_PAGE (UINT64_C(2) << 20)

struct ps_pages {
	char *data;
	uint64_t bytes; /* a whole number of base pages */
};

/* Zeroed and untouched, and aligned for huge pages if it can hold one. */
int ps_pages_reserve(struct ps_pages *pages, uint64_t bytes);

/*
 * Reserves, places on a node (or PS_NO_NODE), populates and locks. What is refused is added to
 * *fallbacks as PINSTAGE_FALLBACK_* bits, or is an error if strict.
 */
int ps_pages_pin(struct ps_pages *pages, uint64_t bytes, int node, bool strict,
		 uint64_t *fallbacks);

/* Read-only and shared, with every page read in. The offset is a multiple of the page size. */
int ps_pages_map_file(struct ps_pages *pages, int fd, uint64_t offset, uint64_t bytes);

void ps_pages_unmap(struct ps_pages *pages);

#endif
