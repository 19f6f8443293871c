/* SPDX-License-Identifier: MIT */
#include "engine/prepare/save_layout.h"

#include "engine/prepare/coalesce.h"
#include "source/output.h"

/* Below these, the page cache takes a save at once, and merges its writes. */
#define LARGE_SAVE (32 * PS_MIB)
#define SHORT_WRITE (256 * PS_KIB)

static bool is_solid(const struct ps_box *box)
{
	return ps_box_end(box, &box->file) - box->file.offset == ps_box_bytes(box);
}

/* Passes the first item and the solid ones that follow it in its file, and says where they end. */
static const struct ps_item *run_of(const struct ps_item *first, const struct ps_item *past,
				    uint64_t *end)
{
	const struct ps_item *item = first;

	do {
		*end = ps_box_end(&item->box, &item->box.file);
		item++;
	} while (item < past && item->file == first->file && item->box.file.offset == *end &&
		 is_solid(&first->box) && is_solid(&item->box));
	return item;
}

/* Of items that overlap, one's buffered end could put a stale page over the other's block. */
bool ps_save_suits_direct(const struct ps_job *job)
{
	const struct ps_item *past = job->items + job->item_count;
	uint64_t total = job->bytes, writes = 0, end;

	if (total < LARGE_SAVE)
		return false;
	for (const struct ps_item *item = job->items; item < past; item = run_of(item, past, &end))
		writes += is_solid(&item->box) ? 1 : item->box.rows * item->box.planes;
	return writes <= total / SHORT_WRITE && !ps_job_may_overlap(job);
}

void ps_save_reserve_space(const struct ps_job *job)
{
	const struct ps_item *past = job->items + job->item_count, *next;
	uint64_t end;

	for (const struct ps_item *item = job->items; item < past; item = next) {
		next = run_of(item, past, &end);
		if (item->route != PINSTAGE_ROUTE_BUFFERED && ps_file_is_atomic(item->file) &&
		    end - item->box.file.offset >= SHORT_WRITE && is_solid(&item->box))
			item->file->source->output->reserve(item->file, item->box.file.offset, end);
	}
}
