/* SPDX-License-Identifier: MIT */
/* The host as a device: buffers are plain memory, and there are no streams. */
#include "device/backend.h"

#include "base/arith.h"
#include "host/limits.h"
#include "host/pages.h"
#include "host/room.h"

#include <stdio.h>
#include <string.h>

/* Reading the limits takes a dozen files, which costs more than a buffer below this size. */
#define WORTH_A_CHECK (32 * PS_MIB)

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
	device->mapping_reader = PS_MAPPING_BY_CPU;
	*out = device;
	return 0;
}

static int find_device(uintptr_t pointer, struct pinstage_device **device)
{
	(void)pointer;
	return open_device(PS_FIRST_DEVICE, device);
}

static int alloc_memory(struct pinstage_device *device, struct ps_memory *memory)
{
	struct ps_pages pages;
	int err = memory->bytes < WORTH_A_CHECK ? 0 : ps_room_check(PS_ANYWHERE, memory->bytes);

	(void)device;
	if (!err)
		err = ps_pages_reserve(&pages, memory->bytes, PINSTAGE_PAGES_AUTO);
	if (!err)
		memory->native = (uintptr_t)pages.data;
	return err;
}

static void free_memory(struct pinstage_device *device, const struct ps_memory *memory)
{
	struct ps_pages pages = { .data = (char *)memory->native,
				  .bytes = ps_round_up(memory->bytes, ps_page_size()) };

	(void)device;
	ps_pages_unmap(&pages);
}

static int copy_now(struct pinstage_device *device, enum ps_direction direction,
		    const struct ps_copy *copy)
{
	char *inside = (char *)copy->memory->native + copy->offset;

	(void)device;
	if (direction == PS_TO_DEVICE)
		memmove(inside, copy->host, copy->length);
	else
		memmove(copy->host, inside, copy->length);
	return 0;
}

static int place(struct pinstage_device *device, const struct ps_memory *target, uint64_t offset,
		 const struct ps_memory *source)
{
	struct ps_copy copy = { target, offset, (char *)source->native, source->bytes };

	return copy_now(device, PS_TO_DEVICE, &copy);
}

const struct ps_backend ps_host_backend = {
	.kind = PINSTAGE_BACKEND_HOST,
	.open = open_device,
	.find = find_device,
	.alloc = alloc_memory,
	.free = free_memory,
	.copy_now = copy_now,
	.place = place,
};
