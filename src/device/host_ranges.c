/* SPDX-License-Identifier: MIT */
#include "device/host_ranges.h"

#include "base/object.h"

#include <stddef.h>

static LIST_HEAD(, ps_host_range) host_ranges;

static void lock(void)
{
	static unsigned int generation;

	if (ps_process_lock(&generation))
		LIST_INIT(&host_ranges);
}

int ps_host_range_claim(struct ps_host_range *host_range, const void *data, uint64_t bytes)
{
	uintptr_t start = (uintptr_t)data;
	const struct ps_host_range *other;

	lock();
	LIST_FOREACH(other, &host_ranges, link)
	if (start - other->start < other->bytes || other->start - start < bytes)
		break;
	if (!other) {
		*host_range = (struct ps_host_range){ .start = start, .bytes = bytes };
		LIST_INSERT_HEAD(&host_ranges, host_range, link);
	}
	ps_process_unlock();
	if (other)
		return ps_fail(EEXIST,
			       "a buffer, an image or a region's OpenCL wrap lives in part of the "
			       "memory at %p "
			       "already; use that one, or copy the data",
			       data);
	return 0;
}

void ps_host_range_release(struct ps_host_range *host_range)
{
	if (!host_range->bytes)
		return;
	lock();
	LIST_REMOVE(host_range, link);
	ps_process_unlock();
}
