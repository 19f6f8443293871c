/* SPDX-License-Identifier: MIT */
/* The size and the node of a range's pages. */
#ifndef PS_OS_PAGE_INFO_H
#define PS_OS_PAGE_INFO_H

#include <pinstage/region.h>

/* The first sets page_bytes and huge_bytes, the second the rest. Both start from zero. */
int ps_page_info_sizes(const char *data, uint64_t bytes, struct pinstage_page_info *info);
void ps_page_info_nodes(const char *data, uint64_t bytes, struct pinstage_page_info *info);

#endif
