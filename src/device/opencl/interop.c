/* SPDX-License-Identifier: MIT */
/* The public functions that take and give OpenCL's own handles. */
#include "device/buffer.h"
#include "device/image.h"

#include <pinstage/opencl.h>

int pinstage_device_wrap_opencl(struct _cl_context *context, struct _cl_device_id *id,
				struct pinstage_device **device)
{
	if (!context || !device)
		return ps_fail_null("the context and the out-pointer");
	return ps_opencl_backend.wrap(context, id, device);
}

int pinstage_device_get_opencl(const struct pinstage_device *device, struct _cl_context **context,
			       struct _cl_device_id **id)
{
	int err = ps_device_expect(device, &ps_opencl_backend);

	if (!err && context)
		*context = device->context;
	if (!err && id)
		*id = device->id;
	return err;
}

int pinstage_stream_wrap_opencl(struct pinstage_device *device, struct _cl_command_queue *native,
				struct pinstage_stream **stream)
{
	if (!native)
		return ps_fail_null("the command-queue");
	return ps_stream_wrap(&ps_opencl_backend, device, native, stream);
}

int pinstage_buffer_wrap_opencl(struct pinstage_device *device, struct _cl_mem *memory,
				struct pinstage_buffer **buffer)
{
	if (!memory)
		return ps_fail_null("the memory");
	return ps_buffer_wrap(&ps_opencl_backend, device, (uintptr_t)memory, 0, buffer);
}

int pinstage_buffer_get_opencl(const struct pinstage_buffer *buffer, struct _cl_mem **memory)
{
	int err = ps_buffer_check_getter(buffer, &ps_opencl_backend, memory);

	if (err)
		return err;
	ps_buffer_expose(buffer);
	*memory = buffer->memory.bytes ? (struct _cl_mem *)buffer->memory.native : NULL;
	return 0;
}

int pinstage_image_wrap_opencl(struct pinstage_device *device, struct _cl_mem *memory,
			       const struct pinstage_memory_options *options,
			       struct pinstage_image **image)
{
	if (!memory || !image)
		return ps_fail_null("the memory and the out-pointer");
	return ps_image_wrap(&ps_opencl_backend, device, (uintptr_t)memory, options, PS_ACCESS,
			     image);
}

int pinstage_image_wrap_renderbuffer_opencl(struct pinstage_device *device, uint32_t renderbuffer,
					    const struct pinstage_memory_options *options,
					    struct pinstage_image **image)
{
	return ps_image_wrap_renderbuffer(&ps_opencl_backend, device, renderbuffer, options, image);
}

int pinstage_image_get_opencl(const struct pinstage_image *image, struct _cl_mem **memory)
{
	uintptr_t native;
	int err = ps_image_get_native(image, &ps_opencl_backend, memory, &native);

	if (!err)
		*memory = (struct _cl_mem *)native;
	return err;
}
