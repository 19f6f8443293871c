/* SPDX-License-Identifier: MIT */
/* The planner's first half: from items to stretches. */
#include "codec/convert.h"
#include "engine/plan/plan.h"

static uint64_t left_in_item(const struct ps_stretch *stretch)
{
	return ps_box_bytes(&stretch->item->box) - stretch->nth;
}

uint64_t ps_stretch_head(const struct ps_stretch *stretch)
{
	return ps_min(left_in_item(stretch), stretch->bytes);
}

void ps_stretch_skip(struct ps_stretch *stretch, uint64_t bytes)
{
	stretch->bytes -= bytes;
	while (bytes && bytes >= left_in_item(stretch)) {
		bytes -= left_in_item(stretch);
		stretch->item++;
		stretch->nth = 0;
	}
	stretch->nth += bytes;
}

static bool travel_alike(const struct ps_item *a, const struct ps_item *b)
{
	return a->route == b->route && a->on_host == b->on_host && !a->address == !b->address &&
	       !a->pin == !b->pin &&
	       (a->conversion == b->conversion ||
		ps_conversion_growth(a->conversion) == ps_conversion_growth(b->conversion));
}

struct ps_stretch ps_plan_stretch(struct ps_stretch *rest, uint64_t limit, uint64_t window)
{
	struct ps_stretch stretch = { rest->item, rest->nth, 0, rest->item->route };
	const struct ps_item *item = rest->item;
	uint64_t left = left_in_item(rest), nth = rest->nth;

	if (stretch.route == PINSTAGE_ROUTE_MAPPED && !item->pin) {
		stretch.bytes = ps_divide_up(left, ps_divide_up(left, window));
		ps_stretch_skip(rest, stretch.bytes);
		return stretch;
	}
	while (left && left <= limit - stretch.bytes) {
		stretch.bytes += left;
		item++;
		nth = 0;
		left = stretch.bytes < rest->bytes && travel_alike(stretch.item, item)
			       ? ps_box_bytes(&item->box)
			       : 0;
	}
	left = left ? ps_item_whole_units(item, limit - stretch.bytes) : 0;
	stretch.bytes += left;
	*rest = (struct ps_stretch){ item, nth + left, rest->bytes - stretch.bytes, rest->route };
	return stretch;
}
