/* SPDX-License-Identifier: MIT */
#include "engine/run/small_load.h"

/* Copying this much takes about as long as handing it to a lane. */
#define SMALL_LOAD (128 * PS_KIB)

/* A gather of this size would keep only a lane or two busy, and for little longer than a wake-up.
 */
#define SMALL_GATHER (512 * PS_KIB)
#define FEW_ROWS 1024

static uint64_t most_bytes(const struct pinstage_file *file)
{
	if (!file->row_bytes)
		return SMALL_LOAD;
	return ps_min(ps_min(file->row_bytes, SMALL_GATHER) * FEW_ROWS, SMALL_GATHER);
}

/* A catalogue's files, which are held to one version, are those read a small tensor at a time. */
static bool is_small_load(const struct ps_job *job)
{
	const struct ps_item *item = job->items;

	return job->direction == PS_TO_DEVICE && job->item_count == 1 &&
	       job->bytes <= most_bytes(item->file) && !job->options.after && !job->reused &&
	       item->address && item->route == PINSTAGE_ROUTE_BUFFERED &&
	       ps_box_straight(&item->box) && (item->file->flags & PINSTAGE_FILE_SAME_VERSION);
}

void ps_small_load_try(struct pinstage_transfer *transfer)
{
	const struct ps_job *job = transfer->job;
	const struct ps_item *item = job->items;

	if (!is_small_load(job) ||
	    !ps_file_try_read(item->file, item->address + item->box.memory.offset,
			      item->box.file.offset, job->bytes) ||
	    ps_file_check_version(item->file, transfer->launched_at, job->bytes,
				  item->box.file.offset + job->bytes))
		return;
	transfer->info.done_bytes = job->bytes;
	transfer->info.buffered_bytes = job->bytes;
	transfer->progress.unclaimed = 0;
	transfer->progress.unqueued = 0;
	job->groups[item->group].left = 0;
}
