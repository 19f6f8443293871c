/* SPDX-License-Identifier: MIT */
/* These functions ask the kernel about a range of this process's memory. */
#ifndef PS_OS_MAPPING_H
#define PS_OS_MAPPING_H

#include "os/pages.h"

/* This is the part of one mapping that lies in the range. */
struct ps_mapping {
	struct ps_pages pages;
	bool readable;
	bool writable;
	bool shared;
	bool has_inode; /* Shared and hugetlb memory have an inode too. */
	bool on_disk;	/* The mapping is of a file whose pages are written back. */

	/* The rest is set only if pages have been counted. */
	uint64_t page_bytes; /* This is the hugetlb size, or the base size. */
	uint64_t huge_bytes; /* At least so many bytes are on huge pages. */
};

typedef int ps_mapping_visitor(const struct ps_mapping *mapping, void *context);

/*
 * Visits the mappings of a range in order, until a visit gives an error. A hole gives -EFAULT. To
 * count pages, the kernel also walks all mappings at lower addresses.
 */
int ps_mappings_visit(struct ps_pages range, bool count_pages, ps_mapping_visitor *visit,
		      void *context);

/*
 * Returns how much the faulting in of a mapping would allocate or copy, or its whole size if that
 * is unknown.
 */
uint64_t ps_mapping_absent_bytes(const struct ps_mapping *mapping);

#endif
