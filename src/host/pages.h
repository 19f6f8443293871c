/* SPDX-License-Identifier: MIT */
/* Mappings of anonymous memory and of files. */
#ifndef PS_HOST_PAGES_H
#define PS_HOST_PAGES_H

#include <stdint.h>

#define PS_HUGE_PAGE (UINT64_C(2) << 20)

struct ps_pages {
	char *data;
	uint64_t bytes; /* a whole number of base pages */
};

/* Zeroed and untouched, and aligned for huge pages if it can hold one. */
int ps_pages_reserve(struct ps_pages *pages, uint64_t bytes);

/* Keeps the pages from children of fork(). Copy-on-write would part us from those that DMA fills.
 */
int ps_pages_withhold(const struct ps_pages *pages);

/* Faults in anonymous pages that have not been written yet. */
void ps_pages_populate(char *data, uint64_t bytes);

int ps_pages_lock(const struct ps_pages *pages);

/* Read-only and shared. The offset is a multiple of the page size. */
int ps_pages_map_file(struct ps_pages *pages, int fd, uint64_t offset, uint64_t bytes);

/* Faults in the pages of a file. Where touching one would raise SIGBUS, this is an error. */
int ps_pages_read_in(const struct ps_pages *pages);

void ps_pages_unmap(struct ps_pages *pages);

#endif
