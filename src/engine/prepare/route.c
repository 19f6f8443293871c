/* SPDX-License-Identifier: MIT */
#include "engine/prepare/route.h"

#include "engine/plan/piece.h"
#include "engine/prepare/save_layout.h"
#include "memory/region/registry.h"
#include "os/limits.h"
#include "source/output.h"

/* A window costs as much as thousands of small reads, so only few small ranges get one each. */
#define FEW_WINDOWS 32

/* A load below this is buffered without a look at the page cache or at free memory. */
#define ALWAYS_FITS (32 * PS_MIB)

/* Shorter ranges are better served by read-ahead than by a trip to the disk each. */
#define SHORT_RANGE (256 * PS_KIB)

bool ps_route_outgrows_cache(const struct ps_access *access)
{
	if (access->repeats)
		return access->bytes / 2 > access->available;
	return access->bytes > access->available / 2;
}

/* Processes that share files leave them to the page cache, so that the disk is read once. */
enum pinstage_route ps_route_choose(const struct ps_queue_traits *queue,
				    const struct ps_access *access)
{
	if (queue->shared || !ps_route_outgrows_cache(access))
		return PINSTAGE_ROUTE_BUFFERED;
	if (access->range_bytes >= ps_page_size())
		return PINSTAGE_ROUTE_DIRECT;
	return access->repeats ? PINSTAGE_ROUTE_BUFFERED : PINSTAGE_ROUTE_AUTO;
}

int ps_route_fall_back(const struct ps_queue_traits *queue, enum pinstage_route wanted,
		       const char *file, const char *why, uint64_t *fallbacks)
{
	bool direct = wanted == PINSTAGE_ROUTE_DIRECT;

	if (!direct && wanted != PINSTAGE_ROUTE_MAPPED)
		return 0;
	*fallbacks |= direct ? PINSTAGE_FALLBACK_DIRECT : PINSTAGE_FALLBACK_MAPPED;
	if (!queue->strict)
		return 0;
	return ps_fail(ENOTSUP, "the %s route is not open to %s on %s (%s); use the buffered route",
		       direct ? "direct" : "mapped", file, queue->link->device->info.name, why);
}

bool ps_route_can_pin(const struct pinstage_device *device, bool immutable)
{
	return ps_device_is_host(device) ? immutable : device->mapping_reader == PS_MAPPING_BY_DMA;
}

static bool can_map(const struct ps_job *job, const struct ps_item *item)
{
	const struct pinstage_device *device = ps_item_device(item, job->queue.link->device);

	if (item->saved || !ps_file_can_map(item->file) || !ps_box_straight(&item->box) ||
	    item->codec || item->buffer->memory.image ||
	    device->mapping_reader == PS_MAPPING_UNREAD)
		return false;
	if (item->file->flags & PINSTAGE_FILE_IMMUTABLE)
		return item->box.length >= PS_SMALL_COPY || job->item_count <= FEW_WINDOWS;
	return device->mapping_reader == PS_MAPPING_BY_DMA && !item->buffer->memory.migrates &&
	       item->box.length >= PS_SMALL_COPY;
}

bool ps_route_open_direct(const struct ps_queue_traits *queue, struct ps_item *item)
{
	uint64_t slot_bytes = queue->sizing.slot_bytes;

	item->alignment = ps_file_open_direct(ps_item_stored_file(item));
	/* A fork during a direct read can corrupt any other private memory. */
	item->direct_in_place = item->address && item->box.length >= item->alignment &&
				ps_registry_withheld(item->address + item->box.memory.offset,
						     ps_box_end(&item->box, &item->box.memory) -
							     item->box.memory.offset);
	/* A lane may use only so much of its slots as one registration covers. */
	return item->alignment &&
	       (uint64_t)item->alignment * ps_item_growth(item) <= slot_bytes / 2 &&
	       ps_plan_least_slot(item) <= ps_min(slot_bytes, PS_SMALLEST_STRIDE);
}

static bool can_take(const struct ps_job *job, struct ps_item *item, enum pinstage_route route)
{
	/* Direct I/O opens a file twice, which an object store takes for two uploads. */
	if (ps_file_sequential(item->file) || item->in_order)
		return false;
	if (route == PINSTAGE_ROUTE_MAPPED)
		return can_map(job, item);
	if (route == PINSTAGE_ROUTE_AUTO &&
	    (item->saved ? !ps_file_is_atomic(item->file)
			 : ps_box_bytes(&item->box) / ps_item_ranges(item) < SHORT_RANGE))
		return false;
	return ps_route_open_direct(&job->queue, item);
}

bool ps_route_needs_memory(const struct ps_job *job)
{
	return job->options.route == PINSTAGE_ROUTE_AUTO && job->direction == PS_TO_DEVICE &&
	       !job->queue.shared && job->bytes >= ALWAYS_FITS;
}

static enum pinstage_route choose_for_job(const struct ps_job *job, uint64_t available)
{
	struct ps_access access = { .bytes = job->bytes, .available = available };

	if (job->options.route != PINSTAGE_ROUTE_AUTO)
		return job->options.route;
	if (job->direction == PS_FROM_DEVICE)
		return ps_save_suits_direct(job) ? PINSTAGE_ROUTE_AUTO : PINSTAGE_ROUTE_BUFFERED;
	if (!ps_route_needs_memory(job))
		return PINSTAGE_ROUTE_BUFFERED;
	/* On the host, the destination and the page cache compete for the same memory. */
	if (ps_device_is_host(job->queue.link->device))
		access.available -= ps_min(available, job->bytes);
	return ps_route_choose(&job->queue, &access);
}

int ps_route_job(struct ps_job *job, uint64_t available)
{
	enum pinstage_route route = choose_for_job(job, available);
	int err = 0;

	for (uint64_t i = 0; !err && i < job->item_count; i++) {
		struct ps_item *item = &job->items[i];

		item->route = route;
		if (route == PINSTAGE_ROUTE_BUFFERED || can_take(job, item, route))
			continue;
		item->route = PINSTAGE_ROUTE_BUFFERED;
		err = ps_route_fall_back(&job->queue, route, item->file->name,
					 "pinstage(7) says when it is", &job->fallbacks);
	}
	return err;
}
