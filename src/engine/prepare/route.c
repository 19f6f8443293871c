/* SPDX-License-Identifier: MIT */
#include "engine/prepare/route.h"

#include "codec/convert.h"
#include "engine/prepare/save_layout.h"
#include "engine/run/queue.h"
#include "memory/region/registry.h"
#include "source/local/residency.h"
#include "source/local/write/output.h"

#include <stdlib.h>

/*
 * Read-ahead is fastest, and leaves the largest pages in the cache, over long segments. But lanes
 * then work far apart, and whoever waits for groups wants the first ones first.
 */
#define LONG_SEGMENT (512 * PS_MIB)
#define SHORT_SEGMENT (32 * PS_MIB)

/* Mapped and registered at a time. More gains nothing, and the last copy overlaps nothing. */
#define WINDOW_BYTES (64 * PS_MIB)

/* A window costs as much as thousands of small reads, so only few small ranges get one each. */
#define FEW_WINDOWS 32

/* A load below this is buffered without a look at the page cache or at free memory. */
#define ALWAYS_FITS (32 * PS_MIB)

/* Shorter ranges are better served by read-ahead than by a trip to the disk each. */
#define SHORT_RANGE (256 * PS_KIB)

/*
 * Direct reads in flight that keep a disk busy. More lanes than hold this would only cost CPU.
 * A save takes every lane, since a disk's write rate goes on rising with the depth.
 */
#define DIRECT_DEPTH (32 * PS_MIB)

/* Handling a range costs about as much as reading this many more bytes. */
#define RANGE_COST (8 * PS_KIB)

/* With more ranges than this to a slot, planning a piece is a task of its own. */
#define MANY_RANGES 64

/* Pages of a segment that are asked after. */
#define SAMPLES UINT64_C(5)

int ps_route_check(uint32_t route)
{
	if (route > PINSTAGE_ROUTE_MAPPED)
		return ps_fail(EINVAL, "unknown route %u; use one of enum pinstage_route", route);
	return 0;
}

uint64_t ps_route_fallback(enum pinstage_route route)
{
	if (route == PINSTAGE_ROUTE_DIRECT)
		return PINSTAGE_FALLBACK_DIRECT;
	return route == PINSTAGE_ROUTE_MAPPED ? PINSTAGE_FALLBACK_MAPPED : 0;
}

int ps_route_refused(const struct pinstage_queue *queue, enum pinstage_route route,
		     const char *file, const char *why)
{
	if (!queue->strict || route == PINSTAGE_ROUTE_AUTO)
		return 0;
	return ps_fail(ENOTSUP, "the %s route is not open to %s on %s (%s); use the buffered route",
		       route == PINSTAGE_ROUTE_DIRECT ? "direct" : "mapped", file,
		       queue->device->info.name, why);
}

static bool can_map(const struct pinstage_transfer *transfer, const struct ps_item *item)
{
	const struct pinstage_device *device = ps_item_device(item, transfer->queue->device);

	if (!ps_box_straight(&item->box) || item->conversion || item->buffer->memory.image ||
	    device->mapping_reader == PS_MAPPING_UNREAD)
		return false;
	if (item->file->flags & PINSTAGE_FILE_IMMUTABLE)
		return item->box.length >= PS_SMALL_COPY || transfer->item_count <= FEW_WINDOWS;
	return device->mapping_reader == PS_MAPPING_BY_DMA && !item->buffer->memory.migrates &&
	       item->box.length >= PS_SMALL_COPY;
}

bool ps_route_open_direct(const struct pinstage_queue *queue, struct ps_item *item)
{
	uint64_t block;

	item->alignment = ps_file_open_direct(item->file);
	block = (uint64_t)item->alignment * ps_conversion_growth(item->conversion);
	/* A fork during a direct read can corrupt any other private memory. */
	item->direct_in_place = item->address && item->box.length >= item->alignment &&
				ps_registry_withheld(item->address + item->box.memory.offset,
						     ps_box_end(&item->box, &item->box.memory) -
							     item->box.memory.offset);
	/* A lane may use only part of its slots, and a unit can straddle two blocks. */
	return block && block <= queue->sizing.slot_bytes / 2 &&
	       block <= PS_SMALLEST_STRIDE / ps_min(item->unit, 2);
}

static bool can_take(const struct pinstage_transfer *transfer, struct ps_item *item,
		     enum pinstage_route route)
{
	/* Direct I/O opens the file a second time, which an object store takes for another upload.
	 */
	if (ps_file_sequential(item->file) || item->in_order)
		return false;
	if (route == PINSTAGE_ROUTE_MAPPED)
		return !item->saved && can_map(transfer, item);
	if (route == PINSTAGE_ROUTE_AUTO &&
	    (item->saved ? !ps_file_is_atomic(item->file)
			 : ps_box_bytes(&item->box) / ps_item_ranges(item) < SHORT_RANGE))
		return false;
	return ps_route_open_direct(transfer->queue, item);
}

static int route_items(struct pinstage_transfer *transfer, enum pinstage_route route)
{
	int err = 0;

	for (uint64_t i = 0; !err && i < transfer->item_count; i++) {
		struct ps_item *item = &transfer->items[i];

		item->route = route;
		if (route == PINSTAGE_ROUTE_BUFFERED || can_take(transfer, item, route))
			continue;
		item->route = PINSTAGE_ROUTE_BUFFERED;
		transfer->info.fallbacks |= ps_route_fallback(route);
		err = ps_route_refused(transfer->queue, route, item->file->name,
				       "pinstage(7) says when it is");
	}
	return err;
}

/* Samples lie inside the segment, since the start of a file is often cached for its header. */
static bool mostly_cold(struct ps_segment segment)
{
	uint64_t step = segment.bytes / SAMPLES;
	unsigned int cold = 0;

	for (unsigned int i = 0; i < SAMPLES; i++) {
		ps_segment_skip(&segment, i ? step : step / 2);
		cold += ps_file_cold_at(segment.item->file,
					ps_box_run(&segment.item->box, segment.nth).file_offset);
	}
	return cold > SAMPLES / 2;
}

/* Equal segments, as many for each lane, so that lanes seldom end up sharing one. */
static uint64_t segment_limit(const struct pinstage_transfer *transfer)
{
	const struct ps_sizing *sizing = &transfer->queue->sizing;
	uint64_t total = transfer->info.total_bytes;
	uint64_t longest = transfer->grouped ? SHORT_SEGMENT : LONG_SEGMENT;
	uint64_t each = ps_max(ps_divide_up(total, sizing->lanes), 1);

	return ps_round_up(ps_divide_up(each, ps_divide_up(each, longest)), sizing->slot_bytes);
}

static int cut_segments(struct pinstage_transfer *transfer)
{
	struct ps_segment rest = { .item = transfer->items, .bytes = transfer->info.total_bytes };
	uint64_t limit = segment_limit(transfer), room = 0;

	while (rest.bytes) {
		struct ps_segment *segment = transfer->segments;

		if (transfer->segment_count == room) {
			room = 2 * room + transfer->queue->sizing.lanes;
			segment = realloc(segment, room * sizeof(*segment));
			if (!segment)
				return ps_fail_memory();
			transfer->segments = segment;
		}
		segment += transfer->segment_count++;
		*segment = ps_plan_segment(&rest, limit, WINDOW_BYTES);
		if (segment->route == PINSTAGE_ROUTE_AUTO)
			segment->route = segment->item->saved || mostly_cold(*segment)
						 ? PINSTAGE_ROUTE_DIRECT
						 : PINSTAGE_ROUTE_BUFFERED;
	}
	return 0;
}

static unsigned int lanes_for(const struct pinstage_transfer *transfer, enum pinstage_route route)
{
	const struct pinstage_queue *queue = transfer->queue;
	const struct ps_sizing *sizing = &queue->sizing;

	/* The driver registers one window at a time. */
	if (route == PINSTAGE_ROUTE_MAPPED && queue->device->mapping_reader == PS_MAPPING_BY_DMA)
		return 1;
	if (route == PINSTAGE_ROUTE_DIRECT && queue->engine == PINSTAGE_ENGINE_URING &&
	    transfer->direction == PS_TO_DEVICE && !transfer->small_ranges)
		return (unsigned int)ps_divide_up(DIRECT_DEPTH, ps_lane_bytes(sizing));
	return sizing->lanes;
}

/* Beyond a gibibyte for each lane, more work changes nothing; the caps keep sums small. */
uint64_t ps_route_work(uint64_t bytes, uint64_t ranges, bool pinned)
{
	bytes = ps_min(bytes, PS_MAX_LANES * PS_GIB);
	return pinned ? bytes / 2 : bytes + ps_min(ranges, UINT32_MAX) * RANGE_COST;
}

static void weigh(struct pinstage_transfer *transfer)
{
	const struct ps_sizing *sizing = &transfer->queue->sizing;
	uint64_t total = transfer->info.total_bytes, ranges = 0, lanes = 1;
	bool pinned = true;

	for (uint64_t i = 0; i < transfer->item_count; i++) {
		ranges += ps_item_ranges(&transfer->items[i]);
		pinned &= transfer->items[i].pin != NULL;
	}
	transfer->ranges = ranges;
	transfer->small_ranges =
		ranges > MANY_RANGES && total / ranges < sizing->slot_bytes / MANY_RANGES;
	for (uint64_t i = 0; !transfer->serial && i < transfer->segment_count; i++)
		lanes = ps_max(lanes, lanes_for(transfer, transfer->segments[i].route));
	transfer->work = ps_route_work(total, ranges, pinned);
	transfer->lanes_useful = (unsigned int)ps_clamp(transfer->work / sizing->slot_bytes, 1,
							ps_min(lanes, sizing->lanes));
}

int ps_route_segments(struct pinstage_transfer *transfer)
{
	int err = cut_segments(transfer);

	if (!err)
		weigh(transfer);
	return err;
}

bool ps_route_needs_memory(const struct pinstage_transfer *transfer)
{
	return transfer->options.route == PINSTAGE_ROUTE_AUTO &&
	       transfer->direction == PS_TO_DEVICE && !transfer->queue->shared &&
	       transfer->info.total_bytes >= ALWAYS_FITS;
}

static bool suits_cache(const struct pinstage_transfer *transfer, uint64_t available)
{
	uint64_t bytes = transfer->info.total_bytes;

	if (transfer->direction == PS_FROM_DEVICE)
		return !ps_writes_suit_direct(transfer);
	/* On the host, the destination and the page cache compete for the same memory. */
	if (ps_device_is_host(transfer->queue->device))
		available -= ps_min(available, bytes);
	return !ps_route_needs_memory(transfer) || bytes <= available / 2;
}

int ps_route_transfer(struct pinstage_transfer *transfer, uint64_t available)
{
	enum pinstage_route route = transfer->options.route;
	int err;

	if (route == PINSTAGE_ROUTE_AUTO && suits_cache(transfer, available))
		route = PINSTAGE_ROUTE_BUFFERED;
	err = route_items(transfer, route);
	return err ? err : ps_route_segments(transfer);
}
