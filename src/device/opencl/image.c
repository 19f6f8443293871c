/* SPDX-License-Identifier: MIT */
#include "device/opencl/image.h"

#include "base/arith.h"
#include "device/opencl/memory.h"
#include "device/pixel_format.h"

#include <stdlib.h>
#include <string.h>

/* For each type, what OpenCL calls it, and what limits and gives its width, height and depth. */
static const struct kind {
	cl_mem_object_type type;
	cl_device_info limits[3];
	cl_image_info sizes[3];
} kinds[] = {
	[PINSTAGE_IMAGE_1D] = { CL_MEM_OBJECT_IMAGE1D,
				{ CL_DEVICE_IMAGE2D_MAX_WIDTH },
				{ CL_IMAGE_WIDTH } },
	[PINSTAGE_IMAGE_1D_BUFFER] = { CL_MEM_OBJECT_IMAGE1D_BUFFER,
				       { CL_DEVICE_IMAGE_MAX_BUFFER_SIZE },
				       { CL_IMAGE_WIDTH } },
	[PINSTAGE_IMAGE_1D_ARRAY] = { CL_MEM_OBJECT_IMAGE1D_ARRAY,
				      { CL_DEVICE_IMAGE2D_MAX_WIDTH,
					CL_DEVICE_IMAGE_MAX_ARRAY_SIZE },
				      { CL_IMAGE_WIDTH, CL_IMAGE_ARRAY_SIZE } },
	[PINSTAGE_IMAGE_2D] = { CL_MEM_OBJECT_IMAGE2D,
				{ CL_DEVICE_IMAGE2D_MAX_WIDTH, CL_DEVICE_IMAGE2D_MAX_HEIGHT },
				{ CL_IMAGE_WIDTH, CL_IMAGE_HEIGHT } },
	[PINSTAGE_IMAGE_2D_ARRAY] = { CL_MEM_OBJECT_IMAGE2D_ARRAY,
				      { CL_DEVICE_IMAGE2D_MAX_WIDTH, CL_DEVICE_IMAGE2D_MAX_HEIGHT,
					CL_DEVICE_IMAGE_MAX_ARRAY_SIZE },
				      { CL_IMAGE_WIDTH, CL_IMAGE_HEIGHT, CL_IMAGE_ARRAY_SIZE } },
	[PINSTAGE_IMAGE_3D] = { CL_MEM_OBJECT_IMAGE3D,
				{ CL_DEVICE_IMAGE3D_MAX_WIDTH, CL_DEVICE_IMAGE3D_MAX_HEIGHT,
				  CL_DEVICE_IMAGE3D_MAX_DEPTH },
				{ CL_IMAGE_WIDTH, CL_IMAGE_HEIGHT, CL_IMAGE_DEPTH } },
};

_Static_assert(sizeof(struct pinstage_format) == sizeof(cl_image_format) &&
		       PINSTAGE_ORDER_RGBX == CL_RGBx && PINSTAGE_CHANNEL_FLOAT == CL_FLOAT,
	       "formats are OpenCL's");

static int list_formats(struct pinstage_device *device, enum pinstage_image_type type,
			uint64_t flags, struct ps_formats *list)
{
	cl_bool has_images = CL_FALSE;
	cl_uint count = 0;
	int err = PS_OPENCL(device, GetDeviceInfo, device->id, CL_DEVICE_IMAGE_SUPPORT,
			    sizeof(has_images), &has_images, NULL);

	if (!err && has_images)
		err = PS_OPENCL(device, GetSupportedImageFormats, device->context,
				ps_opencl_flags(flags, NULL), kinds[type].type,
				PS_COUNT(list->formats), (void *)list->formats, &count);
	list->count = (unsigned int)ps_min(count, PS_COUNT(list->formats));
	return err;
}

static int find_limits(struct pinstage_device *device, enum pinstage_image_type type,
		       uint64_t flags, uint64_t limits[3])
{
	int err = 0;

	(void)flags;
	for (int i = 0; !err && i < 3 && kinds[type].limits[i]; i++)
		err = PS_OPENCL(device, GetDeviceInfo, device->id, kinds[type].limits[i],
				sizeof(limits[i]), &limits[i], NULL);
	return err;
}

/* Drivers disagree on whether a channel that is ignored takes room. */
static int check_pixel(struct pinstage_device *device, const struct ps_memory *memory)
{
	size_t bytes = 0;
	int err = PS_OPENCL(device, GetImageInfo, ps_opencl_handle(memory), CL_IMAGE_ELEMENT_SIZE,
			    sizeof(bytes), &bytes, NULL);

	if (!err && bytes != ps_format_bytes(memory->format))
		return ps_fail(
			ENOTSUP,
			"the %zu-byte pixels that %s has for order 0x%x and type 0x%x are not "
			"OpenCL's own; use another format",
			bytes, device->info.name, memory->format.order, memory->format.type);
	return err;
}

/* NVIDIA's driver ignores the pitch of planes, and would take other bytes for the pixels. */
static int describe_data(cl_image_desc *descriptor, const struct ps_memory *memory,
			 const struct pinstage_shape *data)
{
	if (data->row_pitch % data->element_bytes ||
	    (data->depth > 1 && data->plane_pitch != data->row_pitch * data->height))
		return ps_fail(
			EINVAL,
			"an image can use only data whose row pitch is a multiple of its %" PRIu64
			"-byte pixels, with no gap between planes; use PINSTAGE_MEMORY_COPY_HOST",
			data->element_bytes);
	descriptor->image_row_pitch = data->row_pitch;
	descriptor->image_slice_pitch = ps_opencl_slice_pitch(memory->image, data->row_pitch,
							      data->row_pitch * data->height);
	return 0;
}

static int alloc_image(struct pinstage_device *device, struct ps_memory *memory,
		       const struct ps_alloc_params *params)
{
	const struct pinstage_shape *shape = &memory->shape;
	cl_image_format format = { memory->format.order, memory->format.type };
	cl_image_desc descriptor = {
		.image_type = kinds[memory->image].type,
		.image_width = shape->width,
		.image_height = memory->image >= PINSTAGE_IMAGE_2D ? shape->height : 0,
		.image_depth = memory->image == PINSTAGE_IMAGE_3D ? shape->depth : 0,
		.image_array_size =
			memory->image == PINSTAGE_IMAGE_1D_ARRAY ? shape->height : shape->depth,
		.buffer = params->store ? ps_opencl_handle(params->store) : NULL,
	};
	uint64_t flags = memory->flags & (params->store ? PS_ACCESS : UINT64_MAX);
	int err = params->data ? describe_data(&descriptor, memory, &params->data_shape) : 0;
	cl_int status;
	cl_mem made;

	if (err)
		return err;
	made = ps_cl.CreateImage(device->context, ps_opencl_flags(flags, params->data), &format,
				 &descriptor, params->data, &status);
	if (status == CL_INVALID_MEM_OBJECT && params->store)
		return ps_fail(
			ENOTSUP,
			"%s cannot lay an image over this buffer; use one that is no sub-buffer",
			device->info.name);
	err = ps_opencl_establish(device, memory, made, status);
	if (err)
		return err;
	err = check_pixel(device, memory);
	if (err)
		ps_opencl_release(device, memory);
	return err;
}

static int locate_store(struct pinstage_device *device, struct ps_memory *memory)
{
	cl_mem store = NULL;
	int err = PS_OPENCL(device, GetImageInfo, ps_opencl_handle(memory), CL_IMAGE_BUFFER,
			    sizeof(cl_mem), &store, NULL);

	return err ? err : ps_opencl_locate(device, memory, store);
}

static int borrow_image(struct pinstage_device *device, struct ps_memory *memory)
{
	uint64_t *sizes[] = { &memory->shape.width, &memory->shape.height, &memory->shape.depth };
	cl_mem theirs = ps_opencl_handle(memory);
	cl_mem_object_type type;
	int err = ps_opencl_inspect(device, memory, &type);

	for (size_t i = PINSTAGE_IMAGE_1D; !err && i < PS_COUNT(kinds); i++)
		if (kinds[i].type == type)
			memory->image = i;
	for (int i = 0; !err && i < 3 && kinds[memory->image].sizes[i]; i++)
		err = PS_OPENCL(device, GetImageInfo, theirs, kinds[memory->image].sizes[i],
				sizeof(*sizes[i]), sizes[i], NULL);
	if (!err)
		err = PS_OPENCL(device, GetImageInfo, theirs, CL_IMAGE_FORMAT,
				sizeof(memory->format), &memory->format, NULL);
	if (!err)
		err = check_pixel(device, memory);
	if (!err && memory->image == PINSTAGE_IMAGE_1D_BUFFER)
		err = locate_store(device, memory);
	return err ? err : ps_opencl_retain(device, memory);
}

/* 1 or 0, or an error. */
static int advertises_sharing(struct pinstage_device *device)
{
	size_t bytes = 0;
	char *names, *rest;
	int err =
		PS_OPENCL(device, GetDeviceInfo, device->id, CL_DEVICE_EXTENSIONS, 0, NULL, &bytes);

	if (err)
		return err;
	names = calloc(1, bytes + 1);
	if (!names)
		return ps_fail_memory();
	err = PS_OPENCL(device, GetDeviceInfo, device->id, CL_DEVICE_EXTENSIONS, bytes, names,
			NULL);
	for (char *name = strtok_r(names, " ", &rest); !err && name;
	     name = strtok_r(NULL, " ", &rest))
		err = strcmp(name, "cl_khr_gl_sharing") == 0;
	free(names);
	return err;
}

static bool comes_from_opengl(const struct pinstage_device *device)
{
	cl_context_properties properties[64] = { 0 };

	ps_cl.GetContextInfo(device->context, CL_CONTEXT_PROPERTIES, sizeof(properties), properties,
			     NULL);
	for (size_t i = 0; i < PS_COUNT(properties) && properties[i]; i += 2)
		if (properties[i] == CL_GL_CONTEXT_KHR && properties[i + 1])
			return true;
	return false;
}

/* A driver without the extension can end the process if it is asked. */
static int share(struct pinstage_device *device, uint32_t renderbuffer, struct ps_memory *memory)
{
	int sharing = ps_cl.CreateFromGLRenderbuffer ? advertises_sharing(device) : 0;
	cl_int status;

	if (sharing < 0)
		return sharing;
	if (!sharing)
		return ps_fail(ENOTSUP,
			       "%s does not advertise cl_khr_gl_sharing, so it cannot use OpenGL's "
			       "renderbuffers; use CUDA's interop, or copy through the host",
			       device->info.name);
	if (!comes_from_opengl(device))
		return ps_fail(ENOTSUP,
			       "the context of %s was not made from an OpenGL one; make one with "
			       "CL_GL_CONTEXT_KHR, and wrap that",
			       device->info.name);
	memory->native = (uintptr_t)ps_cl.CreateFromGLRenderbuffer(
		device->context, ps_opencl_flags(memory->flags, NULL), renderbuffer, &status);
	return ps_opencl_check(status, device->info.name, "clCreateFromGLRenderbuffer");
}

const struct ps_image_ops ps_opencl_images = {
	.formats = list_formats,
	.limits = find_limits,
	.alloc = alloc_image,
	.free = ps_opencl_release,
	.borrow = borrow_image,
	.share = share,
};
