/* SPDX-License-Identifier: MIT */
#include "common/array/slice.h"

#include "common/array/list_scanner.h"
#include "common/command.h"

#include <inttypes.h>
#include <string.h>

/* A message names the tensor or the shape that is cut, in three pieces. */
#define SUBJECT "%s%.200s%s"
#define SUBJECT_OF(tensor) \
	(tensor) ? "tensor '" : "the shape", (tensor) ? (tensor) : "", (tensor) ? "'" : ""

static bool take_item(const char **text, struct slice_item *item)
{
	bool has_start;

	*item = (struct slice_item){ .step = 1, .text = *text + strspn(*text, " ") };
	has_start = take_integer(text, &item->start);
	if (take_word(text, ":")) {
		item->kind = ITEM_RANGE;
		item->has_stop = take_integer(text, &item->stop);
		if (take_word(text, ":"))
			take_integer(text, &item->step);
	} else if (!has_start) {
		item->kind = ITEM_ELLIPSIS;
		if (!take_word(text, "..."))
			return false;
	} else if (take_word(text, "/")) {
		item->kind = ITEM_PART;
		if (!take_integer(text, &item->parts))
			return false;
	}
	item->length = (int)(*text - item->text);
	return take_separator(text);
}

static int add_item(struct slice *slice, const struct slice_item *item)
{
	if (item->step != 1)
		return fail_usage("--slice: %.*s has a step, and only a solid box can be loaded; "
				  "drop the step",
				  item->length, item->text);
	if (item->kind == ITEM_PART && (item->start < 0 || item->start >= item->parts))
		return fail_usage("--slice: %.*s is no part of an axis; write K/N, with K from 0 "
				  "to N - 1",
				  item->length, item->text);
	if (slice->count == PINSTAGE_TENSOR_MAX_RANK)
		return fail_usage("--slice has more than %d dimensions, which no array has",
				  PINSTAGE_TENSOR_MAX_RANK);
	slice->items[slice->count++] = *item;
	return STATUS_OK;
}

int slice_parse(struct slice *slice, const char *text)
{
	bool has_ellipsis = false;
	struct slice_item item;
	int status = STATUS_OK;

	*slice = (struct slice){ .text = text };
	do {
		if (!take_item(&text, &item) || (item.kind == ITEM_ELLIPSIS && has_ellipsis))
			return fail_usage("--slice cannot be '%s'; give a range, an index or a "
					  "part for each axis, as in 10:20,-1,0/4",
					  slice->text);
		if (item.kind == ITEM_ELLIPSIS)
			has_ellipsis = true;
		else
			status = add_item(slice, &item);
		if (!has_ellipsis)
			slice->leading = slice->count;
	} while (!status && !at_end(text));
	return status;
}

/* Returns false if the index is outside the axis. The axis's end counts as inside. */
static bool resolve_index(int64_t index, uint64_t size, uint64_t *at)
{
	uint64_t distance = index < 0 ? -(uint64_t)index : (uint64_t)index;

	*at = index < 0 ? size - distance : distance;
	return distance <= size;
}

static int cut_range(struct axis *axis, unsigned int number, const struct slice_item *item,
		     const char *tensor)
{
	uint64_t stop = axis->size;

	axis->dropped = item->kind == ITEM_INDEX;
	if (!resolve_index(item->start, axis->size, &axis->start) ||
	    (item->has_stop && !resolve_index(item->stop, axis->size, &stop)) ||
	    (axis->dropped && axis->start == axis->size))
		return fail_usage("--slice: %.*s is outside axis %u of " SUBJECT
				  ", whose size is %" PRIu64 "; the slowest axis comes first",
				  item->length, item->text, number, SUBJECT_OF(tensor), axis->size);
	if (stop < axis->start)
		return fail_usage("--slice: %.*s ends before it starts, on axis %u of " SUBJECT
				  ", whose size is %" PRIu64 "; write START:STOP",
				  item->length, item->text, number, SUBJECT_OF(tensor), axis->size);
	axis->count = axis->dropped ? 1 : stop - axis->start;
	return STATUS_OK;
}

static int cut_part(struct axis *axis, unsigned int number, const struct slice_item *item,
		    const char *tensor)
{
	if (axis->size % (uint64_t)item->parts)
		return fail_usage("--slice: %.*s does not divide axis %u of " SUBJECT
				  ", whose size is %" PRIu64 "; give a range instead",
				  item->length, item->text, number, SUBJECT_OF(tensor), axis->size);
	axis->count = axis->size / (uint64_t)item->parts;
	axis->start = axis->count * (uint64_t)item->start;
	return STATUS_OK;
}

int slice_cut(const struct slice *slice, struct axis *axes, unsigned int rank, const char *tensor)
{
	int status = STATUS_OK;

	if (slice->count > rank && tensor)
		return fail_usage("--slice %s has more dimensions than the %u of " SUBJECT
				  "; choose others with --tensor",
				  slice->text, rank, SUBJECT_OF(tensor));
	if (slice->count > rank)
		return fail_usage("--slice %s has more dimensions than the shape's %u", slice->text,
				  rank);
	for (unsigned int i = 0; !status && i < slice->count; i++) {
		const struct slice_item *item = &slice->items[i];
		unsigned int number = i < slice->leading ? i : i + rank - slice->count;

		status = item->kind == ITEM_PART ? cut_part(&axes[number], number, item, tensor)
						 : cut_range(&axes[number], number, item, tensor);
	}
	return status;
}
