/* SPDX-License-Identifier: MIT */
#include "base/arith.h"
#include "device/device.h"

#include <pinstage/cuda.h>
#include <pinstage/opencl.h>
#include <stdlib.h>

static int make(struct pinstage_device *device, struct ps_memory memory, bool owned,
		struct pinstage_buffer **out)
{
	const struct ps_backend *backend = device->backend;
	struct pinstage_buffer *buffer = malloc(sizeof(*buffer));
	int err = 0;

	if (!buffer)
		return ps_fail_memory();
	if (owned && memory.bytes)
		err = backend->alloc(device, &memory);
	else if (!owned && backend->borrow)
		err = backend->borrow(device, &memory);
	if (err) {
		free(buffer);
		return err;
	}
	*buffer = (struct pinstage_buffer){ .device = device, .memory = memory, .owned = owned };
	ps_object_init(&buffer->object);
	ps_object_hold(&device->object);
	*out = buffer;
	return 0;
}

int pinstage_buffer_alloc(struct pinstage_device *device, uint64_t size,
			  struct pinstage_buffer **buffer)
{
	int err = buffer ? ps_check(device) : ps_fail_null("the out-pointer");

	if (err)
		return err;
	if (size > device->info.max_buffer_bytes)
		return ps_fail(ENOMEM,
			       "%s does not fit on %s, whose largest buffer is %s; "
			       "load it in parts",
			       PS_SIZE(size), device->info.name,
			       PS_SIZE(device->info.max_buffer_bytes));
	return make(device, (struct ps_memory){ .bytes = size }, true, buffer);
}

static int wrap(const struct ps_backend *backend, struct pinstage_device *device, uintptr_t native,
		uint64_t size, struct pinstage_buffer **buffer)
{
	struct pinstage_device *found = NULL;
	int err;

	if (!buffer)
		return ps_fail(EINVAL, "the out-pointer for the buffer must not be NULL");
	if (size > UINTPTR_MAX - native)
		return ps_fail(ERANGE,
			       "%s at 0x%" PRIxPTR " passes the end of memory; check the size",
			       PS_SIZE(size), native);
	err = device ? ps_device_expect(device, backend) : backend->find(native, &found);
	if (err)
		return err;
	err = make(device ? device : found, (struct ps_memory){ .native = native, .bytes = size },
		   false, buffer);
	pinstage_device_release(found);
	return err;
}

int pinstage_buffer_wrap_host(struct pinstage_device *device, void *data, uint64_t size,
			      struct pinstage_buffer **buffer)
{
	if (!data && size)
		return ps_fail_null("the data");
	return wrap(&ps_host_backend, device, (uintptr_t)data, size, buffer);
}

int pinstage_buffer_wrap_cuda(struct pinstage_device *device, unsigned long long pointer,
			      uint64_t size, struct pinstage_buffer **buffer)
{
	return wrap(&ps_cuda_backend, device, pointer, size, buffer);
}

int pinstage_buffer_wrap_opencl(struct pinstage_device *device, struct _cl_mem *memory,
				struct pinstage_buffer **buffer)
{
	if (!memory)
		return ps_fail_null("the memory");
	return wrap(&ps_opencl_backend, device, (uintptr_t)memory, 0, buffer);
}

static int check_getter(const struct pinstage_buffer *buffer, const struct ps_backend *backend,
			const void *out)
{
	if (!buffer || !out)
		return ps_fail(EINVAL, "the buffer and the out-pointer must not be NULL");
	return ps_device_expect(buffer->device, backend);
}

int pinstage_buffer_get_host(const struct pinstage_buffer *buffer, void **data)
{
	int err = check_getter(buffer, &ps_host_backend, data);

	if (!err)
		*data = buffer->memory.bytes ? (void *)buffer->memory.native : NULL;
	return err;
}

int pinstage_buffer_get_cuda(const struct pinstage_buffer *buffer, unsigned long long *pointer)
{
	int err = check_getter(buffer, &ps_cuda_backend, pointer);

	if (!err)
		*pointer = buffer->memory.native;
	return err;
}

int pinstage_buffer_get_opencl(const struct pinstage_buffer *buffer, struct _cl_mem **memory)
{
	int err = check_getter(buffer, &ps_opencl_backend, memory);

	if (!err)
		*memory = (struct _cl_mem *)buffer->memory.native;
	return err;
}

uint64_t pinstage_buffer_size(const struct pinstage_buffer *buffer)
{
	return buffer ? buffer->memory.bytes : 0;
}

struct pinstage_device *pinstage_buffer_device(const struct pinstage_buffer *buffer)
{
	return buffer ? buffer->device : NULL;
}

static int copy(struct pinstage_buffer *buffer, enum ps_direction direction, struct ps_copy range,
		struct pinstage_stream *stream)
{
	struct pinstage_device *device;
	int err = ps_check(buffer);

	if (err)
		return err;
	device = buffer->device;
	range.memory = &buffer->memory;
	if (!ps_range_within(range.offset, range.length, buffer->memory.bytes))
		return ps_fail(ERANGE,
			       "%" PRIu64 " bytes at offset %" PRIu64 " leave a buffer of %" PRIu64
			       " bytes; lower the offset or the length",
			       range.length, range.offset, buffer->memory.bytes);
	err = stream ? ps_stream_check(stream, device) : 0;
	if (err || !range.length)
		return err;
	if (!range.host)
		return ps_fail_null("the data");
	if (stream)
		return device->backend->copy(device, direction, &range, stream->native, NULL);
	return device->backend->copy_now(device, direction, &range);
}

int pinstage_buffer_write(struct pinstage_buffer *buffer, uint64_t offset, const void *data,
			  uint64_t length, struct pinstage_stream *stream)
{
	struct ps_copy range = { .offset = offset, .host = (char *)data, .length = length };

	return copy(buffer, PS_TO_DEVICE, range, stream);
}

int pinstage_buffer_read(struct pinstage_buffer *buffer, uint64_t offset, void *data,
			 uint64_t length, struct pinstage_stream *stream)
{
	struct ps_copy range = { .offset = offset, .host = data, .length = length };

	return copy(buffer, PS_FROM_DEVICE, range, stream);
}

int ps_buffer_place(struct pinstage_buffer *target, uint64_t offset,
		    const struct pinstage_buffer *source, uint64_t length)
{
	struct ps_memory part = { .native = source->memory.native, .bytes = length };

	if (!length)
		return 0;
	return target->device->backend->place(target->device, &target->memory, offset, &part);
}

void pinstage_buffer_release(struct pinstage_buffer *buffer)
{
	const struct ps_backend *backend;

	if (!buffer || !ps_object_drop(&buffer->object))
		return;
	backend = buffer->device->backend;
	if (buffer->owned && buffer->memory.bytes)
		backend->free(buffer->device, &buffer->memory);
	else if (!buffer->owned && backend->give_back)
		backend->give_back(buffer->device, &buffer->memory);
	if (buffer->parent)
		buffer->release_parent(buffer->parent);
	pinstage_device_release(buffer->device);
	free(buffer);
}
