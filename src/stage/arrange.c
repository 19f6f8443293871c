/* SPDX-License-Identifier: MIT */
#include "stage/arrange.h"

#include "base/sort.h"
#include "stage/queue.h"

#include <stdlib.h>

/* Fewer separate copies than this, or larger ones on average, are made as they are. */
#define MANY_COPIES 32

/* Reading through a gap this wide is cheaper than another read, and touches no other page. */
#define GAP_BETWEEN_ITEMS 1024

/* How many reads and copies the items come to, in some order. */
struct tally {
	uint64_t requests;
	uint64_t copies;
};

struct ps_item *ps_items_alloc(uint64_t count)
{
	struct ps_item *items = malloc((count + 1) * sizeof(*items));

	if (items)
		ps_pages_prefer_huge(items, count * sizeof(*items));
	return items;
}

static uint64_t gap_before(const struct pinstage_transfer *transfer)
{
	return transfer->direction == PS_TO_DEVICE ? GAP_BETWEEN_ITEMS : 0;
}

static struct tally tally_of(const struct pinstage_transfer *transfer, const struct ps_item *items)
{
	bool padded = transfer->options.route == PINSTAGE_ROUTE_DIRECT;
	const struct ps_item *last = NULL;
	uint64_t file_end = 0, memory_end = 0;
	struct tally tally = { 0 };

	for (const struct ps_item *item = items; item < items + transfer->item_count; item++) {
		const struct ps_box *box = &item->box;
		uint64_t gap =
			last && last->file == item->file ? box->file.offset - file_end : UINT64_MAX;
		bool joins = gap <= gap_before(transfer);
		bool packed = last && last->buffer == item->buffer &&
			      box->memory.offset == memory_end && ps_box_straight(box) &&
			      (joins ? !gap : !padded);

		tally.requests += ps_item_ranges(item) - joins;
		tally.copies += (padded ? ps_item_ranges(item) : box->planes) - packed;
		file_end = ps_box_end(box, &box->file);
		memory_end = ps_box_end(box, &box->memory);
		last = item;
	}
	return tally;
}

static bool are_small(const struct pinstage_transfer *transfer, uint64_t parts)
{
	return parts >= MANY_COPIES && transfer->info.total_bytes / parts < PS_SMALL_COPY;
}

/* NULL if they are in order, or there is no memory. */
static struct ps_item *sorted_items(const struct pinstage_transfer *transfer)
{
	const struct ps_item *items = transfer->items;
	uint64_t count = transfer->item_count;
	struct ps_keyed *order = malloc(2 * count * sizeof(*order));
	struct ps_item *sorted = NULL;
	bool moved;

	if (!order)
		return NULL;
	ps_pages_prefer_huge(order, 2 * count * sizeof(*order));
	for (uint64_t i = 0; i < count; i++)
		order[i] = (struct ps_keyed){ items[i].box.file.offset, i };
	moved = ps_sort(order, order + count, count);
	if (transfer->file_count > 1) {
		for (uint64_t i = 0; i < count; i++)
			order[i].key = items[order[i].value].file->buffered.id;
		moved |= ps_sort(order, order + count, count);
	}
	if (moved)
		sorted = ps_items_alloc(count);
	for (uint64_t i = 0; sorted && i < count; i++)
		sorted[i] = items[order[i].value];
	free(order);
	return sorted;
}

static bool open_depot(struct pinstage_transfer *transfer)
{
	if (!transfer->scatters && !(transfer->info.fallbacks & PINSTAGE_FALLBACK_KERNEL))
		transfer->scatters = ps_depot_open(transfer->queue, transfer->direction);
	transfer->info.fallbacks |= transfer->scatters ? 0 : PINSTAGE_FALLBACK_KERNEL;
	return transfer->scatters;
}

/* Whoever waits for groups has put the first ones first. */
static void sort_if_it_pays(struct pinstage_transfer *transfer, bool needs_kernel,
			    struct tally *tally)
{
	struct ps_item *sorted;
	struct tally then;

	if (transfer->grouped || !are_small(transfer, transfer->item_count) ||
	    tally->requests < MANY_COPIES)
		return;
	sorted = sorted_items(transfer);
	if (!sorted)
		return;
	then = tally_of(transfer, sorted);
	if (then.requests > tally->requests / 2 || (needs_kernel && !open_depot(transfer))) {
		free(sorted);
		return;
	}
	free(transfer->items);
	transfer->items = sorted;
	*tally = then;
}

void ps_transfer_arrange(struct pinstage_transfer *transfer)
{
	uint64_t count = transfer->item_count, for_kernel = 0, on_host = 0;
	struct ps_item *item;
	struct tally tally;

	if (transfer->serial)
		return;
	for (item = transfer->items; item < transfer->items + count; item++) {
		on_host += item->on_host;
		for_kernel += !item->on_host &&
			      ps_kernel_may_use(&item->buffer->memory, transfer->direction);
	}
	tally = tally_of(transfer, transfer->items);
	if (on_host + for_kernel == count)
		sort_if_it_pays(transfer, for_kernel, &tally);
	if (!are_small(transfer, tally.copies) || (for_kernel && !open_depot(transfer)) ||
	    tally.requests > count / 2)
		return;

	/* Neighbours in a file are read together, into a slot, and parted from there. */
	for (item = transfer->items; item < transfer->items + count; item++) {
		if (ps_box_straight(&item->box))
			item->gap = gap_before(transfer);
		item->address = NULL;
	}
}
