/* SPDX-License-Identifier: MIT */
#include "support/cuda/shaped.h"

#include <stdio.h>
#include <string.h>

static const struct {
	const char *name;
	uint32_t type;
	CUarray_format native;
	size_t bytes;
} types[] = {
	{ "int8", PINSTAGE_CHANNEL_INT8, CU_AD_FORMAT_SIGNED_INT8, 1 },
	{ "int16", PINSTAGE_CHANNEL_INT16, CU_AD_FORMAT_SIGNED_INT16, 2 },
	{ "int32", PINSTAGE_CHANNEL_INT32, CU_AD_FORMAT_SIGNED_INT32, 4 },
	{ "uint8", PINSTAGE_CHANNEL_UINT8, CU_AD_FORMAT_UNSIGNED_INT8, 1 },
	{ "uint16", PINSTAGE_CHANNEL_UINT16, CU_AD_FORMAT_UNSIGNED_INT16, 2 },
	{ "uint32", PINSTAGE_CHANNEL_UINT32, CU_AD_FORMAT_UNSIGNED_INT32, 4 },
	{ "half", PINSTAGE_CHANNEL_HALF, CU_AD_FORMAT_HALF, 2 },
	{ "float", PINSTAGE_CHANNEL_FLOAT, CU_AD_FORMAT_FLOAT, 4 },
};

uint64_t cuda_attribute(CUdevice_attribute attribute)
{
	CUdevice device;
	int value;

	CU_HERE(CtxGetDevice(&device));
	CU(DeviceGetAttribute(&value, attribute, device));
	return (uint64_t)value;
}

struct pinstage_format cuda_format(size_t index)
{
	static const uint32_t orders[] = { PINSTAGE_ORDER_R, PINSTAGE_ORDER_RG,
					   PINSTAGE_ORDER_RGBA };

	return (struct pinstage_format){ orders[index % COUNT(orders)],
					 types[index / COUNT(orders)].type };
}

static size_t type_index(struct pinstage_format format)
{
	for (size_t i = 0; i < COUNT(types); i++)
		if (types[i].type == format.type)
			return i;
	fail(HERE("format"), "CUDA has no channel type %#x", format.type);
}

const char *cuda_format_name(struct pinstage_format format)
{
	static char name[32];

	snprintf(name, sizeof(name), "%d x %s", (int)channels_of(format),
		 types[type_index(format)].name);
	return name;
}

CUDA_ARRAY3D_DESCRIPTOR cuda_describe(struct pinstage_image_shape shape)
{
	CUDA_ARRAY3D_DESCRIPTOR descriptor = { .Width = shape.width,
					       .Format = types[type_index(shape.format)].native,
					       .NumChannels = (unsigned)channels_of(shape.format) };

	if (shape.type == PINSTAGE_IMAGE_1D_ARRAY)
		descriptor.Depth = shape.height;
	else if (image_has_rows(shape.type))
		descriptor.Height = shape.height;
	if (image_has_planes(shape.type))
		descriptor.Depth = shape.depth;
	if (shape.type == PINSTAGE_IMAGE_1D_ARRAY || shape.type == PINSTAGE_IMAGE_2D_ARRAY)
		descriptor.Flags = CUDA_ARRAY3D_LAYERED;
	return descriptor;
}

CUarray cuda_create_array(CUDA_ARRAY3D_DESCRIPTOR descriptor)
{
	CUarray array;

	CU_HERE(Array3DCreate(&array, &descriptor));
	return array;
}

static void destroy_array(void *array)
{
	CU_HERE(ArrayDestroy(array));
}

CUarray cuda_own_array(CUarray array)
{
	return own(array, destroy_array);
}

CUarray cuda_array_of(const struct pinstage_image *image)
{
	CUarray array;

	OK(pinstage_image_get_cuda(image, &array));
	return array;
}

CUdeviceptr cuda_pointer_of(const struct pinstage_buffer *buffer)
{
	CUdeviceptr pointer;

	OK(pinstage_buffer_get_cuda(buffer, &pointer));
	return pointer;
}

/* Between all of an array and packed rows, with the memory types left to fill in. */
static CUDA_MEMCPY3D copy_of_all(CUarray array)
{
	CUDA_ARRAY3D_DESCRIPTOR descriptor;
	CUDA_MEMCPY3D copy = { 0 };

	CU_HERE(Array3DGetDescriptor(&descriptor, array));
	for (size_t i = 0; i < COUNT(types); i++)
		if (types[i].native == descriptor.Format)
			copy.WidthInBytes =
				descriptor.Width * descriptor.NumChannels * types[i].bytes;
	copy.Height = descriptor.Height ? descriptor.Height : 1;
	copy.Depth = descriptor.Depth ? descriptor.Depth : 1;
	copy.srcPitch = copy.dstPitch = copy.WidthInBytes;
	copy.srcHeight = copy.dstHeight = copy.Height;
	return copy;
}

uint8_t *cuda_read_array(CUarray array)
{
	CUDA_MEMCPY3D copy = copy_of_all(array);

	copy.srcMemoryType = CU_MEMORYTYPE_ARRAY;
	copy.srcArray = array;
	copy.dstMemoryType = CU_MEMORYTYPE_HOST;
	copy.dstHost = own_memory(copy.WidthInBytes * copy.Height * copy.Depth);
	CU_HERE(Memcpy3D(&copy));
	return copy.dstHost;
}

void cuda_write_array(CUarray array, const void *bytes)
{
	CUDA_MEMCPY3D copy = copy_of_all(array);

	copy.srcMemoryType = CU_MEMORYTYPE_HOST;
	copy.srcHost = bytes;
	copy.dstMemoryType = CU_MEMORYTYPE_ARRAY;
	copy.dstArray = array;
	CU_HERE(Memcpy3D(&copy));
	CU_HERE(CtxSynchronize());
}

uint8_t *cuda_read_rows(const struct pinstage_buffer *buffer)
{
	struct pinstage_buffer_info info = buffer_info(buffer);
	struct pinstage_grid grid = info.grid;
	uint64_t row = grid.width * grid.element_bytes;
	uint8_t *packed = own_memory(row * grid.height * grid.depth);
	size_t scope = scope_open();
	const uint8_t *all =
		cuda_read(cuda_context_of(the_device()), cuda_pointer_of(buffer), info.bytes);

	for (uint64_t z = 0; z < grid.depth; z++)
		for (uint64_t y = 0; y < grid.height; y++)
			memcpy(packed + (z * grid.height + y) * row,
			       all + z * grid.plane_pitch + y * grid.row_pitch, row);
	scope_close(scope);
	return packed;
}

struct pinstage_extent whole_array(struct pinstage_file *file, uint64_t header,
				   struct pinstage_buffer *buffer)
{
	struct pinstage_grid grid = buffer_info(buffer).grid;
	struct pinstage_shape *shape = own_memory(sizeof(*shape));

	*shape = SHAPE(.element_bytes = grid.element_bytes, .width = grid.width,
		       .height = grid.height, .depth = grid.depth);
	return SIZED(pinstage_extent, .file = file, .file_offset = header, .buffer = buffer,
		     .file_shape = shape);
}

struct pinstage_texture *make_texture(struct pinstage_buffer *source,
				      struct pinstage_texture_options options)
{
	struct pinstage_texture *texture;

	OK(pinstage_texture_create(source, &options, &texture));
	return own_texture(texture);
}

CUtexObject texture_object(struct pinstage_texture *texture)
{
	CUtexObject object;

	OK(pinstage_texture_get_cuda(texture, &object));
	return object;
}
