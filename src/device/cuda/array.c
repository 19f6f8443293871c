/* SPDX-License-Identifier: MIT */
#include "device/cuda/array.h"

#include "base/arith.h"
#include "device/cuda/memory.h"

static const struct {
	enum pinstage_channel_order ours;
	unsigned int channels;
} orders[] = { { PINSTAGE_ORDER_R, 1 }, { PINSTAGE_ORDER_RG, 2 }, { PINSTAGE_ORDER_RGBA, 4 } };

static const struct {
	enum pinstage_channel_type ours;
	CUarray_format theirs;
} types[] = {
	{ PINSTAGE_CHANNEL_INT8, CU_AD_FORMAT_SIGNED_INT8 },
	{ PINSTAGE_CHANNEL_INT16, CU_AD_FORMAT_SIGNED_INT16 },
	{ PINSTAGE_CHANNEL_INT32, CU_AD_FORMAT_SIGNED_INT32 },
	{ PINSTAGE_CHANNEL_UINT8, CU_AD_FORMAT_UNSIGNED_INT8 },
	{ PINSTAGE_CHANNEL_UINT16, CU_AD_FORMAT_UNSIGNED_INT16 },
	{ PINSTAGE_CHANNEL_UINT32, CU_AD_FORMAT_UNSIGNED_INT32 },
	{ PINSTAGE_CHANNEL_HALF, CU_AD_FORMAT_HALF },
	{ PINSTAGE_CHANNEL_FLOAT, CU_AD_FORMAT_FLOAT },
};

/* The attributes that limit each type's width, height and depth. */
#define MOST(kind, name) CU_DEVICE_ATTRIBUTE_MAXIMUM_##kind##name
#define LIMITS(kind)                                                                   \
	{                                                                              \
		[PINSTAGE_IMAGE_1D] = { MOST(kind, 1D_WIDTH) },                        \
		[PINSTAGE_IMAGE_1D_ARRAY] = { MOST(kind, 1D_LAYERED_WIDTH),            \
					      MOST(kind, 1D_LAYERED_LAYERS) },         \
		[PINSTAGE_IMAGE_2D] = { MOST(kind, 2D_WIDTH), MOST(kind, 2D_HEIGHT) }, \
		[PINSTAGE_IMAGE_2D_ARRAY] = { MOST(kind, 2D_LAYERED_WIDTH),            \
					      MOST(kind, 2D_LAYERED_HEIGHT),           \
					      MOST(kind, 2D_LAYERED_LAYERS) },         \
		[PINSTAGE_IMAGE_3D] = { MOST(kind, 3D_WIDTH), MOST(kind, 3D_HEIGHT),   \
					MOST(kind, 3D_DEPTH) },                        \
	}

static const CUdevice_attribute texture_limits[][3] = LIMITS(TEXTURE);
static const CUdevice_attribute surface_limits[][3] = LIMITS(SURFACE);

struct ps_cuda_format ps_cuda_format(struct pinstage_format ours)
{
	struct ps_cuda_format theirs = { CU_AD_FORMAT_UNSIGNED_INT8, 0 };

	for (size_t i = 0; i < PS_COUNT(orders); i++)
		if (orders[i].ours == ours.order)
			theirs.channels = orders[i].channels;
	for (size_t i = 0; i < PS_COUNT(types); i++)
		if (types[i].ours == ours.type)
			theirs.type = types[i].theirs;
	return theirs;
}

static int list_formats(struct pinstage_device *device, enum pinstage_image_type type,
			uint64_t flags, struct ps_formats *list)
{
	(void)device, (void)flags;
	for (size_t i = 0; type != PINSTAGE_IMAGE_1D_BUFFER && i < PS_COUNT(orders); i++)
		for (size_t j = 0; j < PS_COUNT(types); j++)
			list->formats[list->count++] =
				(struct pinstage_format){ orders[i].ours, types[j].ours };
	return 0;
}

static bool is_surface(uint64_t flags)
{
	return !(flags & PINSTAGE_MEMORY_DEVICE_READ_ONLY);
}

static int find_limits(struct pinstage_device *device, enum pinstage_image_type type,
		       uint64_t flags, uint64_t limits[3])
{
	const CUdevice_attribute *names =
		(is_surface(flags) ? surface_limits : texture_limits)[type];
	int err = 0;

	for (int i = 0; !err && i < 3 && names[i]; i++)
		err = ps_cuda_attribute(device, names[i], &limits[i]);
	return err;
}

/* The driver tells the types apart by which dimensions are 0, and counts layers as depth. */
static int alloc_array(struct pinstage_device *device, struct ps_memory *memory,
		       const struct ps_alloc_params *params)
{
	struct ps_cuda_format format = ps_cuda_format(memory->format);
	CUDA_ARRAY3D_DESCRIPTOR descriptor = {
		.Width = memory->shape.width,
		.Height = memory->image >= PINSTAGE_IMAGE_2D ? memory->shape.height : 0,
		.Depth = memory->image >= PINSTAGE_IMAGE_2D_ARRAY ? memory->shape.depth : 0,
		.Format = format.type,
		.NumChannels = format.channels,
		.Flags = is_surface(memory->flags) ? CUDA_ARRAY3D_SURFACE_LDST : 0,
	};
	CUarray array = NULL;
	int err;

	(void)params;
	if (memory->flags & PS_IN_HOST_MEMORY)
		return ps_fail(ENOTSUP, "a CUDA array cannot lie in host memory; use "
					"PINSTAGE_MEMORY_COPY_HOST, or a buffer");
	if (memory->image == PINSTAGE_IMAGE_1D_ARRAY)
		descriptor.Depth = memory->shape.height;
	if (memory->image == PINSTAGE_IMAGE_1D_ARRAY || memory->image == PINSTAGE_IMAGE_2D_ARRAY)
		descriptor.Flags |= CUDA_ARRAY3D_LAYERED;
	err = PS_CUDA(device, Array3DCreate, &array, &descriptor);
	memory->native = (uintptr_t)array;
	return ps_cuda_explain_room(device, err, memory->bytes);
}

static void free_array(struct pinstage_device *device, const struct ps_memory *memory)
{
	PS_CUDA_TRY(device, ArrayDestroy, (CUarray)memory->native);
}

static enum pinstage_image_type type_of(const CUDA_ARRAY3D_DESCRIPTOR *descriptor)
{
	if (descriptor->Flags & CUDA_ARRAY3D_LAYERED)
		return descriptor->Height ? PINSTAGE_IMAGE_2D_ARRAY : PINSTAGE_IMAGE_1D_ARRAY;
	if (descriptor->Depth)
		return PINSTAGE_IMAGE_3D;
	return descriptor->Height ? PINSTAGE_IMAGE_2D : PINSTAGE_IMAGE_1D;
}

static int borrow_array(struct pinstage_device *device, struct ps_memory *memory)
{
	CUDA_ARRAY3D_DESCRIPTOR found = { 0 };
	int err = PS_CUDA(device, Array3DGetDescriptor, &found, (CUarray)memory->native);

	if (err)
		return err;
	if (found.Flags & CUDA_ARRAY3D_CUBEMAP)
		return ps_fail(ENOTSUP, "the array is a cubemap; use a layered one");
	for (size_t i = 0; i < PS_COUNT(orders); i++)
		if (orders[i].channels == found.NumChannels)
			memory->format.order = orders[i].ours;
	for (size_t i = 0; i < PS_COUNT(types); i++)
		if (types[i].theirs == found.Format)
			memory->format.type = types[i].ours;
	if (!memory->format.order || !memory->format.type)
		return ps_fail(ENOTSUP,
			       "the array has %u channels of format 0x%x; use 1, 2 or 4 of plain "
			       "integers, halves or floats",
			       found.NumChannels, found.Format);
	memory->image = type_of(&found);
	memory->shape.width = found.Width;
	memory->shape.height =
		memory->image == PINSTAGE_IMAGE_1D_ARRAY ? found.Depth : found.Height;
	memory->shape.depth = memory->image == PINSTAGE_IMAGE_1D_ARRAY ? 0 : found.Depth;
	if (!(found.Flags & CUDA_ARRAY3D_SURFACE_LDST))
		memory->flags = PINSTAGE_MEMORY_DEVICE_READ_ONLY;
	return 0;
}

const struct ps_image_ops ps_cuda_images = {
	.formats = list_formats,
	.limits = find_limits,
	.alloc = alloc_array,
	.free = free_array,
	.borrow = borrow_array,
};
