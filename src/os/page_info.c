/* SPDX-License-Identifier: MIT */
#include "os/page_info.h"

#include "base/arith.h"
#include "os/limits.h"
#include "os/mapping.h"
#include "os/node.h"
#include "os/sysfs.h"

#include <numaif.h>

#define BATCH 512

static int count_huge(const struct ps_mapping *mapping, void *context)
{
	struct pinstage_page_info *info = context;

	info->huge_bytes += mapping->huge_bytes;
	info->page_bytes = ps_max(info->page_bytes, mapping->page_bytes);
	return 0;
}

int ps_page_info_sizes(const char *data, uint64_t bytes, struct pinstage_page_info *info)
{
	int err = ps_mappings_visit(ps_pages_around(data, bytes), true, count_huge, info);

	info->huge_bytes = ps_min(info->huge_bytes, bytes);
	if (info->huge_bytes <= bytes / 2)
		info->page_bytes = ps_page_size();
	else if (info->page_bytes == ps_page_size() &&
		 !ps_sysfs_number("/sys/kernel/mm/transparent_hugepage", "hpage_pmd_size", "", 0,
				  &info->page_bytes))
		info->page_bytes = PS_HUGE_PAGE;
	return err;
}

/* With no nodes to move them to, move_pages() only says where pages are. Containers refuse it. */
void ps_page_info_nodes(const char *data, uint64_t bytes, struct pinstage_page_info *info)
{
	uintptr_t at = (uintptr_t)data, end = at + bytes;
	uint64_t page = ps_page_size();
	int sole = ps_node_sole();

	if (sole != PS_NO_NODE) {
		info->node_bytes[sole] = bytes;
		return;
	}
	while (at < end) {
		uintptr_t first = ps_round_down(at, page);
		uint64_t count = ps_min(ps_divide_up(end - first, page), BATCH);
		void *pages[BATCH];
		int nodes[BATCH];

		for (uint64_t i = 0; i < count; i++)
			pages[i] = (void *)(first + i * page);
		if (move_pages(0, count, pages, NULL, nodes, 0))
			break;
		for (uint64_t i = 0; i < count; i++) {
			uint64_t share = ps_min(first + (i + 1) * page, end) - at;

			if (nodes[i] >= 0 && nodes[i] < PINSTAGE_MAX_NODES)
				info->node_bytes[nodes[i]] += share;
			else
				info->unknown_bytes += share;
			at += share;
		}
	}
	info->unknown_bytes += end - at;
}
