/* SPDX-License-Identifier: MIT */
#include "stage/writes.h"

#include "io/output.h"

/* Below these, the page cache takes a save at once, and merges its writes. */
#define LARGE_SAVE (32 * PS_MIB)
#define SHORT_WRITE (256 * PS_KIB)

/* The items from the first on that follow each other in one file, and where they end. */
static const struct ps_item *run_of(const struct ps_item *first, const struct ps_item *past,
				    uint64_t *end)
{
	const struct ps_item *item = first;

	do {
		*end = ps_box_end(&item->box, &item->box.file);
		item++;
	} while (item < past && item->file == first->file && item->box.file.offset == *end);
	return item;
}

static bool is_solid(const struct ps_box *box)
{
	return ps_box_end(box, &box->file) - box->file.offset == ps_box_bytes(box);
}

/* Buffered writes go one at a time, and reach the disk only later. But short ones are merged there.
 */
bool ps_writes_suit_direct(const struct pinstage_transfer *transfer)
{
	const struct ps_item *past = transfer->items + transfer->item_count;
	uint64_t writes = 0, end;

	for (const struct ps_item *item = transfer->items; item < past;
	     item = run_of(item, past, &end))
		writes++;
	for (const struct ps_item *item = transfer->items; item < past; item++)
		writes += is_solid(&item->box) ? 0 : item->box.rows * item->box.planes;
	return transfer->info.total_bytes >= ps_max(LARGE_SAVE, writes * SHORT_WRITE);
}

void ps_writes_reserve(const struct pinstage_transfer *transfer)
{
	const struct ps_item *past = transfer->items + transfer->item_count, *next;
	uint64_t end;

	for (const struct ps_item *item = transfer->items; item < past; item = next) {
		next = run_of(item, past, &end);
		if (item->route != PINSTAGE_ROUTE_BUFFERED && ps_file_is_draft(item->file) &&
		    end - item->box.file.offset >= SHORT_WRITE && is_solid(&item->box))
			ps_output_reserve(item->file, item->box.file.offset, end);
	}
}
