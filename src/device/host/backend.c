/* SPDX-License-Identifier: MIT */
/* The host as a device: buffers are plain memory, and there are no streams. */
#include "device/backend.h"

#include "base/arith.h"
#include "base/cache.h"
#include "os/limits.h"
#include "os/pages.h"

#include <stdio.h>
#include <string.h>

static int open_device(int number, struct pinstage_device **out)
{
	struct pinstage_device *device = ps_device_new(&ps_host_backend, sizeof(*device));

	(void)number;
	if (!device)
		return ps_fail_memory();
	snprintf(device->info.name, sizeof(device->info.name), "host");
	snprintf(device->info.model, sizeof(device->info.model), "system memory");
	device->info.memory_bytes = ps_memory_total();
	device->info.max_buffer_bytes = device->info.memory_bytes;
	device->info.alignment = PS_CACHE_LINE;
	device->mapping_reader = PS_MAPPING_BY_CPU;
	device->memory_is_hosts = true;
	*out = device;
	return 0;
}

static int find_device(uintptr_t pointer, struct pinstage_device **device)
{
	(void)pointer;
	return open_device(PS_FIRST_DEVICE, device);
}

static int alloc_memory(struct pinstage_device *device, struct ps_memory *memory,
			const struct ps_alloc_params *params)
{
	struct ps_pages pages = { .data = params->data };
	int err = params->data ? 0 : ps_pages_reserve(&pages, memory->bytes, PINSTAGE_PAGES_AUTO);

	(void)device;
	if (!err)
		memory->native = (uintptr_t)pages.data;
	return err;
}

static void free_memory(struct pinstage_device *device, const struct ps_memory *memory)
{
	struct ps_pages pages = { .data = (char *)memory->native,
				  .bytes = ps_round_up(memory->bytes, ps_page_size()) };

	(void)device;
	if (!(memory->flags & PINSTAGE_MEMORY_USE_HOST))
		ps_pages_unmap(&pages);
}

static char *row_at(const struct ps_end *end, uint64_t row, uint64_t plane)
{
	return (char *)ps_end_address(end) + plane * end->at.plane_stride +
	       row * end->at.row_stride;
}

static int copy_now(struct pinstage_device *device, const struct ps_copy *copy)
{
	(void)device;
	for (uint64_t plane = 0; plane < copy->planes; plane++)
		for (uint64_t row = 0; row < copy->rows; row++)
			memmove(row_at(&copy->to, row, plane), row_at(&copy->from, row, plane),
				copy->length);
	return 0;
}

const struct ps_backend ps_host_backend = {
	.kind = PINSTAGE_BACKEND_HOST,
	.has_pointers = true,
	.open = open_device,
	.find = find_device,
	.alloc = alloc_memory,
	.free = free_memory,
	.copy_now = copy_now,
};
