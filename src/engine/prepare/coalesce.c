/* SPDX-License-Identifier: MIT */
#include "engine/prepare/coalesce.h"

#include "base/sort.h"
#include "engine/run/queue.h"

#include <stdlib.h>

/* Fewer separate copies than this, or larger ones on average, are made as they are. */
#define MANY_COPIES 32

/* So many small copies are worth the kernel, however large the others are. */
#define VERY_MANY_COPIES 1024

/* Reading through a gap this wide is cheaper than another read, and touches no other page. */
#define GAP_BETWEEN_ITEMS 1024

/* Sorting costs more than it saves where so many items share a read already. */
#define WELL_MERGED 8

/* Each row that is sorted by itself takes the memory of an item. */
#define MAX_SORTED_ROWS (1 << 20)

_Static_assert(sizeof(struct ps_item) <= PS_LARGEST_PERMUTED, "items are permuted");

/* How many reads and copies the items come to, in their present order. */
struct stats {
	uint64_t requests;
	uint64_t copies;
	uint64_t small_copies;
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

static struct stats count_operations(const struct pinstage_transfer *transfer)
{
	const struct ps_item *items = transfer->items;
	bool padded = transfer->options.route == PINSTAGE_ROUTE_DIRECT;
	const struct ps_item *last = NULL;
	uint64_t file_end = 0, memory_end = 0;
	struct stats stats = { 0 };

	for (const struct ps_item *item = items; item < items + transfer->item_count; item++) {
		const struct ps_box *box = &item->box;
		uint64_t gap =
			last && last->file == item->file ? box->file.offset - file_end : UINT64_MAX;
		bool joins = gap <= gap_before(transfer);
		bool packed = last && last->buffer == item->buffer &&
			      box->memory.offset == memory_end && ps_box_straight(box) &&
			      (joins ? !gap : !padded);
		uint64_t copies = padded ? ps_item_ranges(item) : box->planes;

		stats.requests += ps_item_ranges(item) - joins;
		stats.copies += copies - packed;
		if (ps_box_bytes(box) < PS_SMALL_COPY * copies)
			stats.small_copies += copies - packed;
		file_end = ps_box_end(box, &box->file);
		memory_end = ps_box_end(box, &box->memory);
		last = item;
	}
	return stats;
}

static bool are_small(const struct pinstage_transfer *transfer, uint64_t parts)
{
	return parts >= MANY_COPIES && transfer->info.total_bytes / parts < PS_SMALL_COPY;
}

/* Sorts by file, then by offset, which it leaves as the key. False if they were in that order. */
static bool find_order(const struct pinstage_transfer *transfer, struct ps_keyed *order)
{
	const struct ps_item *items = transfer->items;
	uint64_t count = transfer->item_count;
	bool moved;

	for (uint64_t i = 0; i < count; i++)
		order[i] = (struct ps_keyed){ items[i].box.file.offset, i };
	moved = ps_sort(order, order + count, count);
	if (transfer->file_count == 1)
		return moved;
	for (uint64_t i = 0; i < count; i++)
		order[i].key = items[order[i].value].file->buffered.id;
	moved |= ps_sort(order, order + count, count);
	for (uint64_t i = 0; i < count; i++)
		order[i].key = items[order[i].value].box.file.offset;
	return moved;
}

/* Of items that touch, at least half start within twice their mean size of the one before. */
static bool are_dense(const struct pinstage_transfer *transfer, const struct ps_keyed *order)
{
	uint64_t count = transfer->item_count, close = 0;
	uint64_t reach = 2 * transfer->info.total_bytes / count + gap_before(transfer);

	for (uint64_t i = 1; i < count; i++)
		close += order[i].key - order[i - 1].key <= reach;
	return close >= count / 2;
}

bool ps_transfer_may_overlap(const struct pinstage_transfer *transfer)
{
	struct ps_keyed *order = malloc((2 * transfer->item_count + 1) * sizeof(*order));
	bool overlaps = !order;

	if (order)
		find_order(transfer, order);
	for (uint64_t i = 1; !overlaps && i < transfer->item_count; i++) {
		const struct ps_item *last = &transfer->items[order[i - 1].value];

		overlaps = last->file == transfer->items[order[i].value].file &&
			   order[i].key < ps_box_end(&last->box, &last->box.file);
	}
	free(order);
	return overlaps;
}

static bool open_staging(struct pinstage_transfer *transfer)
{
	if (!transfer->scatters && !(transfer->info.fallbacks & PINSTAGE_FALLBACK_KERNEL))
		transfer->scatters = ps_staging_open(transfer->queue, transfer->direction);
	transfer->info.fallbacks |= transfer->scatters ? 0 : PINSTAGE_FALLBACK_KERNEL;
	return transfer->scatters;
}

static void sort_if_it_pays(struct pinstage_transfer *transfer, bool needs_kernel,
			    struct stats *stats)
{
	uint64_t count = transfer->item_count;
	struct ps_keyed *order;

	/* Whoever waits for groups has put the first ones first. */
	if (transfer->grouped || !are_small(transfer, count) ||
	    !are_small(transfer, stats->requests) || stats->requests < count / WELL_MERGED)
		return;
	order = malloc(2 * count * sizeof(*order));
	if (!order)
		return;
	ps_pages_prefer_huge(order, 2 * count * sizeof(*order));
	if (find_order(transfer, order) && are_dense(transfer, order) &&
	    (!needs_kernel || open_staging(transfer))) {
		ps_permute(transfer->items, sizeof(*transfer->items), order, count);
		*stats = count_operations(transfer);
	}
	free(order);
}

static struct ps_item *list_rows(const struct ps_item *item, struct ps_item *row)
{
	for (uint64_t nth = 0; nth < ps_box_bytes(&item->box); nth += item->box.length, row++) {
		struct ps_run run = ps_box_run(&item->box, nth);

		*row = *item;
		row->box = (struct ps_box){ .length = run.length,
					    .file.offset = run.file_offset,
					    .memory.offset = run.memory_offset };
		ps_box_normalise(&row->box);
	}
	return row;
}

/* Boxes that lie side by side in a file can be written in its order only row by row. */
static void split_into_rows(struct pinstage_transfer *transfer)
{
	const struct ps_item *item, *past = transfer->items + transfer->item_count;
	struct ps_item *rows, *next;
	uint64_t count = 0;

	for (item = transfer->items; item < past; item++)
		count += item->box.rows * item->box.planes;
	if (count == transfer->item_count || count > MAX_SORTED_ROWS ||
	    !ps_transfer_may_overlap(transfer))
		return;
	rows = ps_items_alloc(count);
	if (!rows)
		return;
	for (item = transfer->items, next = rows; item < past; item++)
		next = list_rows(item, next);
	free(transfer->items);
	transfer->items = rows;
	transfer->item_count = count;
}

static void sort_by_offset(struct pinstage_transfer *transfer)
{
	struct ps_keyed *order;

	split_into_rows(transfer);
	order = malloc(2 * transfer->item_count * sizeof(*order));
	if (order && find_order(transfer, order))
		ps_permute(transfer->items, sizeof(*transfer->items), order, transfer->item_count);
	free(order);
}

void ps_transfer_coalesce(struct pinstage_transfer *transfer)
{
	uint64_t count = transfer->item_count, for_kernel = 0, on_host = 0;
	struct ps_item *item;
	struct stats stats;

	if (transfer->in_order && !transfer->sequential)
		sort_by_offset(transfer);
	if (transfer->serial)
		return;
	for (item = transfer->items; item < transfer->items + count; item++) {
		on_host += item->on_host;
		for_kernel += !item->on_host &&
			      ps_kernel_may_use(&item->buffer->memory, transfer->direction);
	}
	stats = count_operations(transfer);
	if (on_host + for_kernel == count)
		sort_if_it_pays(transfer, for_kernel, &stats);
	if (for_kernel && stats.small_copies >= VERY_MANY_COPIES)
		open_staging(transfer);
	if (!are_small(transfer, stats.copies) || (for_kernel && !open_staging(transfer)) ||
	    stats.requests > count / 2)
		return;

	/* Neighbours in a file are read together, into a slot, and parted from there. */
	for (item = transfer->items; item < transfer->items + count; item++) {
		if (ps_box_straight(&item->box))
			item->gap = gap_before(transfer);
		item->address = NULL;
	}
}
