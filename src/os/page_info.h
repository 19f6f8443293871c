/* SPDX-License-Identifier: MIT */
/* These functions find the size and the node of a range's pages. */
#ifndef PS_OS_PAGE_INFO_H
#define PS_OS_PAGE_INFO_H

#include <pinstage/region.h>

/*
 * The first function sets page_bytes and huge_bytes, and the second sets the rest. The caller
 * zeroes the report.
 */
int ps_page_info_sizes(const char *data, uint64_t bytes, struct pinstage_page_info *info);
void ps_page_info_nodes(const char *data, uint64_t bytes, struct pinstage_page_info *info);

#endif
