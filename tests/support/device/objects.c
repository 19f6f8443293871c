/* SPDX-License-Identifier: MIT */
#include "support/device/objects.h"

#include "support/device/opencl.h"
#include "support/device/standin.h"
#include "support/harness/scope.h"

#include <stdlib.h>
#include <string.h>

bool drivers_were_used;
static struct pinstage_device *shared_device;

const char *device_under_test(void)
{
	const char *name = getenv("PINSTAGE_TEST_DEVICE");

	return name ? name : "host";
}

bool on_backend(enum pinstage_backend backend)
{
	static const char *const names[] = {
		[PINSTAGE_BACKEND_HOST] = "host",
		[PINSTAGE_BACKEND_CUDA] = "cuda",
		[PINSTAGE_BACKEND_OPENCL] = "opencl",
	};

	return strcmp(device_under_test(), names[backend]) == 0;
}

bool on_real_gpu(void)
{
	if (on_backend(PINSTAGE_BACKEND_OPENCL))
		return opencl_find(CL_DEVICE_TYPE_GPU) != NULL;
	return on_backend(PINSTAGE_BACKEND_CUDA) && !standin();
}

void require_backend(enum pinstage_backend backend)
{
	static const char *const reasons[] = {
		[PINSTAGE_BACKEND_HOST] = "is about the host device",
		[PINSTAGE_BACKEND_CUDA] = "is about CUDA",
		[PINSTAGE_BACKEND_OPENCL] = "is about OpenCL",
	};

	if (!on_backend(backend))
		skip(reasons[backend]);
}

struct pinstage_device *the_device(void)
{
	if (!shared_device)
		OK(pinstage_device_open(device_under_test(), &shared_device));
	return shared_device;
}

void release_the_device(void)
{
	pinstage_device_release(shared_device);
	shared_device = NULL;
}

struct pinstage_device *open_device(const char *name)
{
	struct pinstage_device *device;

	OK(pinstage_device_open(name, &device));
	return own_device(device);
}

struct pinstage_buffer *alloc_buffer(struct pinstage_device *device, uint64_t size)
{
	struct pinstage_buffer *buffer;

	OK(pinstage_buffer_alloc(device, size, &buffer));
	return own_buffer(buffer);
}

struct pinstage_buffer *make_guarded_buffer(uint64_t size)
{
	struct pinstage_buffer *buffer = alloc_buffer(the_device(), size);

	fill_buffer(buffer, 0, GUARD, size);
	return buffer;
}

struct pinstage_buffer *make_buffer_holding(const void *bytes, uint64_t size)
{
	struct pinstage_buffer *buffer = alloc_buffer(the_device(), size);

	OK(pinstage_buffer_write(buffer, 0, bytes, size, NULL));
	return buffer;
}

uint8_t *make_pinned(uint64_t size)
{
	struct pinstage_region *region;

	OK(pinstage_region_alloc(size, &SIZED(pinstage_region_options, .device = the_device()),
				 &region));
	return pinstage_region_data(own_region(region));
}

struct pinstage_device_info device_info(const struct pinstage_device *device)
{
	struct pinstage_device_info info = { .struct_size = sizeof(info) };

	OK(pinstage_device_query(device, &info));
	return info;
}

struct pinstage_file_info file_info(struct pinstage_file *file)
{
	struct pinstage_file_info info = { .struct_size = sizeof(info) };

	OK(pinstage_file_query(file, &info));
	return info;
}

struct pinstage_queue_info queue_info(struct pinstage_queue *queue)
{
	struct pinstage_queue_info info = { .struct_size = sizeof(info) };

	OK(pinstage_queue_query(queue, &info));
	return info;
}

struct pinstage_transfer_info transfer_info(struct pinstage_transfer *transfer)
{
	struct pinstage_transfer_info info = { .struct_size = sizeof(info) };

	OK(pinstage_transfer_query(transfer, &info));
	CHECK_EQ(info.done_bytes, info.buffered_bytes + info.direct_bytes + info.mapped_bytes);
	CHECK_LE(info.done_bytes, info.total_bytes);
	return info;
}

uint8_t *make_filled(uint8_t value, uint64_t size)
{
	return memset(own_memory(size), value, size);
}

void fill_buffer(struct pinstage_buffer *buffer, uint64_t offset, uint8_t value, uint64_t length)
{
	size_t scope = scope_open();

	OK(pinstage_buffer_write(buffer, offset, make_filled(value, length), length, NULL));
	scope_close(scope);
}

void check_buffer(struct place place, struct pinstage_buffer *buffer, uint64_t offset,
		  const void *expected, uint64_t length)
{
	size_t scope = scope_open();
	void *actual = own_memory(length);

	OK(pinstage_buffer_read(buffer, offset, actual, length, NULL));
	check_bytes(place, actual, expected, length);
	scope_close(scope);
}
