/* SPDX-License-Identifier: MIT */
#include "tensor/pack/in_memory.h"

#include "engine/job.h"
#include "memory/region/region.h"
#include "os/limits.h"
#include "source/memory.h"
#include "tensor/save/saving.h"

#include <stdlib.h>

static void release_region(void *region)
{
	pinstage_region_release(region);
}

static int attach_memory(struct pinstage_queue *queue, struct pinstage_file *view, uint64_t bytes)
{
	struct pinstage_region_options options = { .struct_size = sizeof(options),
						   .device = ps_queue_device(queue),
						   .label = "packed weights" };
	struct pinstage_region *region;
	struct pinstage_file *stored;
	int err = pinstage_region_alloc(bytes, &options, &region);

	if (!err)
		err = ps_file_of_pinned(region->data, bytes, release_region, region, &stored);
	if (err)
		return err;
	ps_view_attach(view, stored);
	pinstage_file_release(stored);
	return 0;
}

int ps_pack_into_memory(struct pinstage_queue *queue, const struct ps_pack_range *ranges,
			uint64_t count, struct pinstage_stream *after, uint64_t max_bytes,
			struct pinstage_file **file, uint64_t *host_bytes)
{
	struct pinstage_file *view = NULL;
	struct ps_extents extents = { 0 };
	uint64_t bytes = 0;
	int err = ps_pack_measure(queue, ranges, count, after, &view, &extents);

	if (!err) {
		const struct ps_blocks *blocks = ps_view_blocks(view);

		bytes = ps_round_up(ps_blocks_stored_at(blocks, blocks->count), ps_page_size());
		err = bytes <= max_bytes
			      ? attach_memory(queue, view, bytes)
			      : ps_fail(ENOSPC,
					"the packed weights need %s of host memory; allow more",
					PS_SIZE(bytes));
	}
	if (!err)
		err = ps_save_and_wait(queue, extents.all, extents.count, NULL);
	free(extents.all);
	if (err) {
		pinstage_file_release(view);
		return err;
	}
	view->flags = PINSTAGE_FILE_IMMUTABLE;
	*file = view;
	*host_bytes = bytes;
	return 0;
}
