/* SPDX-License-Identifier: MIT */
/*
 * The public functions that take and give CUDA's own handles. They need no cuda.h, and are part of
 * every build, so that every build exports the same functions.
 */
#include "device/buffer.h"
#include "device/image.h"

#include <pinstage/cuda.h>

int pinstage_device_wrap_cuda(struct CUctx_st *context, struct pinstage_device **device)
{
	if (!context || !device)
		return ps_fail_null("the context and the out-pointer");
	return ps_cuda_backend.wrap(context, NULL, device);
}

int pinstage_device_get_cuda(const struct pinstage_device *device, struct CUctx_st **context)
{
	int err = context ? ps_device_expect(device, &ps_cuda_backend)
			  : ps_fail_null("the out-pointer");

	if (!err)
		*context = device->context;
	return err;
}

int pinstage_stream_wrap_cuda(struct pinstage_device *device, struct CUstream_st *native,
			      struct pinstage_stream **stream)
{
	return ps_stream_wrap(&ps_cuda_backend, device, native, stream);
}

int pinstage_buffer_wrap_cuda(struct pinstage_device *device, unsigned long long pointer,
			      uint64_t size, struct pinstage_buffer **buffer)
{
	return ps_buffer_wrap(&ps_cuda_backend, device, pointer, size, buffer);
}

int pinstage_buffer_get_cuda(const struct pinstage_buffer *buffer, unsigned long long *pointer)
{
	int err = ps_buffer_check_getter(buffer, &ps_cuda_backend, pointer);

	if (!err)
		*pointer = ps_buffer_address(buffer);
	return err;
}

int pinstage_image_wrap_cuda(struct pinstage_device *device, struct CUarray_st *array,
			     const struct pinstage_memory_options *options,
			     struct pinstage_image **image)
{
	if (!array || !image)
		return ps_fail_null("the array and the out-pointer");
	return ps_image_wrap(&ps_cuda_backend, device, (uintptr_t)array, options,
			     PS_ACCESS | PINSTAGE_MEMORY_OWNED, image);
}

int pinstage_image_get_cuda(const struct pinstage_image *image, struct CUarray_st **array)
{
	uintptr_t native;
	int err = ps_image_get_native(image, &ps_cuda_backend, array, &native);

	if (!err)
		*array = (struct CUarray_st *)native;
	return err;
}

int pinstage_is_pinned_cuda(const void *address)
{
	return address && ps_cuda_backend.pins_address ? ps_cuda_backend.pins_address(address) : 0;
}

int pinstage_texture_get_cuda(const struct pinstage_texture *texture, unsigned long long *object)
{
	uint64_t native;
	int err =
		object ? ps_texture_get_native(texture, &native) : ps_fail_null("the out-pointer");

	if (!err)
		*object = native;
	return err;
}

int pinstage_texture_bind_cuda(struct pinstage_texture *texture, struct CUmod_st *module,
			       const char *name)
{
	return ps_texture_bind(texture, module, name);
}
