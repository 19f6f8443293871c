/* SPDX-License-Identifier: MIT */
#include "engine/prepare/coalesce.h"

#include "base/sort.h"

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

/* The items come to so many reads and copies, in their present order. */
struct operations {
	uint64_t requests;
	uint64_t copies;
	uint64_t small_copies;
};

static uint64_t gap_before(const struct ps_job *job)
{
	return job->direction == PS_TO_DEVICE ? GAP_BETWEEN_ITEMS : 0;
}

static struct operations count_operations(const struct ps_job *job)
{
	const struct ps_item *items = job->items;
	bool padded = job->options.route == PINSTAGE_ROUTE_DIRECT;
	const struct ps_item *last = NULL;
	uint64_t file_end = 0, memory_end = 0;
	struct operations operations = { 0 };

	for (const struct ps_item *item = items; item < items + job->item_count; item++) {
		const struct ps_box *box = &item->box;
		uint64_t gap =
			last && last->file == item->file ? box->file.offset - file_end : UINT64_MAX;
		bool joins = gap <= gap_before(job);
		bool packed = last && last->buffer == item->buffer &&
			      box->memory.offset == memory_end && ps_box_straight(box) &&
			      (joins ? !gap : !padded);
		uint64_t copies = padded ? ps_item_ranges(item) : box->planes;

		operations.requests += ps_item_ranges(item) - joins;
		operations.copies += copies - packed;
		if (ps_box_bytes(box) < PS_SMALL_COPY * copies)
			operations.small_copies += copies - packed;
		file_end = ps_box_end(box, &box->file);
		memory_end = ps_box_end(box, &box->memory);
		last = item;
	}
	return operations;
}

static bool are_small(const struct ps_job *job, uint64_t parts)
{
	return parts >= MANY_COPIES && job->bytes / parts < PS_SMALL_COPY;
}

/*
 * Sorts by file and then by offset, and leaves the offset as the key. Returns false if the items
 * were in that order.
 */
static bool find_order(const struct ps_job *job, struct ps_keyed *order)
{
	const struct ps_item *items = job->items;
	uint64_t count = job->item_count;
	bool moved;

	for (uint64_t i = 0; i < count; i++)
		order[i] = (struct ps_keyed){ items[i].box.file.offset, i };
	moved = ps_sort(order, order + count, count);
	if (job->held.file_count == 1)
		return moved;
	for (uint64_t i = 0; i < count; i++)
		order[i].key = items[order[i].value].file->id;
	moved |= ps_sort(order, order + count, count);
	for (uint64_t i = 0; i < count; i++)
		order[i].key = items[order[i].value].box.file.offset;
	return moved;
}

/* Of items that touch, at least half start within twice their mean size of the one before. */
static bool are_dense(const struct ps_job *job, const struct ps_keyed *order)
{
	uint64_t count = job->item_count, close = 0;
	uint64_t reach = 2 * job->bytes / count + gap_before(job);

	for (uint64_t i = 1; i < count; i++)
		close += order[i].key - order[i - 1].key <= reach;
	return close >= count / 2;
}

bool ps_job_may_overlap(const struct ps_job *job)
{
	struct ps_keyed *order = malloc((2 * job->item_count + 1) * sizeof(*order));
	bool overlaps = !order;

	if (order)
		find_order(job, order);
	for (uint64_t i = 1; !overlaps && i < job->item_count; i++) {
		const struct ps_item *last = &job->items[order[i - 1].value];

		overlaps = last->file == job->items[order[i].value].file &&
			   order[i].key < ps_box_end(&last->box, &last->box.file);
	}
	free(order);
	return overlaps;
}

static bool prepare_scatter(struct ps_job *job)
{
	if (!job->scatters && !(job->fallbacks & PINSTAGE_FALLBACK_KERNEL))
		job->scatters = ps_link_prepare_scatter(job->queue.link, job->direction);
	job->fallbacks |= job->scatters ? 0 : PINSTAGE_FALLBACK_KERNEL;
	return job->scatters;
}

static void sort_if_it_pays(struct ps_job *job, bool needs_kernel, struct operations *operations)
{
	uint64_t count = job->item_count;
	struct ps_keyed *order;

	/* Whoever waits for groups has put the first ones first. */
	if (job->grouped || !are_small(job, count) || !are_small(job, operations->requests) ||
	    operations->requests < count / WELL_MERGED)
		return;
	order = malloc(2 * count * sizeof(*order));
	if (!order)
		return;
	ps_pages_prefer_huge(order, 2 * count * sizeof(*order));
	if (find_order(job, order) && are_dense(job, order) &&
	    (!needs_kernel || prepare_scatter(job))) {
		ps_permute(job->items, sizeof(*job->items), order, count);
		*operations = count_operations(job);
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
static void split_into_rows(struct ps_job *job)
{
	const struct ps_item *item, *past = job->items + job->item_count;
	struct ps_item *rows, *next;
	uint64_t count = 0;

	for (item = job->items; item < past; item++)
		count += item->box.rows * item->box.planes;
	if (count == job->item_count || count > MAX_SORTED_ROWS || !ps_job_may_overlap(job))
		return;
	rows = ps_items_alloc(count);
	if (!rows)
		return;
	for (item = job->items, next = rows; item < past; item++)
		next = list_rows(item, next);
	free(job->items);
	job->items = rows;
	job->item_count = count;
}

static void sort_by_offset(struct ps_job *job)
{
	struct ps_keyed *order;

	split_into_rows(job);
	if (job->item_count < 2)
		return;
	order = malloc(2 * job->item_count * sizeof(*order));
	if (order && find_order(job, order))
		ps_permute(job->items, sizeof(*job->items), order, job->item_count);
	free(order);
}

void ps_job_coalesce(struct ps_job *job)
{
	uint64_t count = job->item_count, for_kernel = 0, on_host = 0;
	struct ps_item *item;
	struct operations operations;

	if (job->in_order && !job->sequential)
		sort_by_offset(job);
	if (ps_job_is_serial(job))
		return;
	for (item = job->items; item < job->items + count; item++) {
		on_host += item->on_host;
		for_kernel +=
			!item->on_host && ps_kernel_may_use(&item->buffer->memory, job->direction);
	}
	operations = count_operations(job);
	if (on_host + for_kernel == count)
		sort_if_it_pays(job, for_kernel, &operations);
	/* A piece that is decoded on the device has crossed whole, with any plain ranges in it. */
	if (for_kernel && (job->decodes_on_device || operations.small_copies >= VERY_MANY_COPIES))
		prepare_scatter(job);
	if (!are_small(job, operations.copies) || (for_kernel && !prepare_scatter(job)) ||
	    operations.requests > count / 2)
		return;

	/* Neighbours in a file are read together, into a slot, and parted from there. */
	for (item = job->items; item < job->items + count; item++) {
		if (ps_box_straight(&item->box))
			item->gap = gap_before(job);
		item->address = NULL;
	}
}
