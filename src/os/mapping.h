/* SPDX-License-Identifier: MIT */
/* What the kernel says about a range of this process's memory. */
#ifndef PS_OS_MAPPING_H
#define PS_OS_MAPPING_H

#include "os/pages.h"

/* The part of one mapping that lies in the range. */
struct ps_mapping {
	struct ps_pages pages;
	bool readable;
	bool writable;
	bool shared;
	bool has_inode; /* as shared and hugetlb memory have too */
	bool on_disk;	/* of a file whose pages are written back */

	/* Only when they have been counted. */
	uint64_t page_bytes; /* hugetlb's, or the base size */
	uint64_t huge_bytes; /* at least so many are on huge pages */
};

typedef int ps_mapping_visitor(const struct ps_mapping *mapping, void *context);

/*
 * Visits the mappings of a range in order, until one gives an error. -EFAULT at a hole. To count
 * pages, the kernel walks all of those that lie at lower addresses too.
 */
int ps_mappings_visit(struct ps_pages range, bool count_pages, ps_mapping_visitor *visit,
		      void *context);

/* Of a mapping, what faulting it in would have to allocate or copy; all of it if that is unknown.
 */
uint64_t ps_mapping_absent_bytes(const struct ps_mapping *mapping);

#endif
