/* SPDX-License-Identifier: MIT */
/* These functions map anonymous memory and files. */
#ifndef PS_OS_PAGES_H
#define PS_OS_PAGES_H

#include <pinstage/region.h>
#include <stdbool.h>

#define PS_HUGE_PAGE (UINT64_C(2) << 20)

struct ps_pages {
	char *data;
	uint64_t bytes; /* The size is a whole number of pages. */
};

static inline bool ps_pages_are_hugetlb(enum pinstage_pages kind)
{
	return kind == PINSTAGE_PAGES_HUGETLB_2M || kind == PINSTAGE_PAGES_HUGETLB_1G;
}

/* Returns the size that a mapping of this kind is rounded to. */
uint64_t ps_pages_unit(enum pinstage_pages kind);

/* Returns the base pages that a range touches. */
struct ps_pages ps_pages_around(const void *data, uint64_t bytes);

/* Maps pages that are zeroed and untouched, and aligned for huge pages if they can hold one. */
int ps_pages_reserve(struct ps_pages *pages, uint64_t bytes, enum pinstage_pages kind);

/*
 * Asks for huge pages under a large heap block that is about to be filled, since its faults would
 * cost more than the filling.
 */
void ps_pages_prefer_huge(void *data, uint64_t bytes);

/*
 * Keeps pages from children of fork(). Copy-on-write would part the parent from the pages that DMA
 * fills.
 */
int ps_pages_withhold(const struct ps_pages *pages);

/*
 * Keeps the place of withheld pages empty in a child, so that an old pointer cannot reach new
 * memory.
 */
void ps_pages_bar(const struct ps_pages *pages);

int ps_pages_lock(const struct ps_pages *pages);

/* Maps a range of a file, shared and for reading. The offset is a multiple of the page size. */
int ps_pages_map_file(struct ps_pages *pages, int fd, uint64_t offset, uint64_t bytes);

/* Unmaps the pages, if there are any, and leaves the struct empty. */
void ps_pages_unmap(struct ps_pages *pages);

/* Moves a mapping, which may be empty, to an address, in place of whatever is there. */
bool ps_pages_move(struct ps_pages *pages, void *address);

#endif
