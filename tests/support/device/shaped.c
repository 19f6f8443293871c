/* SPDX-License-Identifier: MIT */
#include "support/device/shaped.h"

#include "support/harness/leaks.h"

struct pinstage_buffer *create_buffer(struct pinstage_shape shape,
				      struct pinstage_memory_options options)
{
	struct pinstage_buffer *buffer;

	OK(pinstage_buffer_create(the_device(), &shape, &options, &buffer));
	return own_buffer(buffer);
}

struct pinstage_buffer *make_view(struct pinstage_buffer *parent, uint64_t offset,
				  struct pinstage_shape shape,
				  struct pinstage_memory_options options)
{
	struct pinstage_buffer *view;

	OK(pinstage_buffer_view(parent, offset, &shape, &options, &view));
	return own_buffer(view);
}

struct pinstage_buffer_info buffer_info(const struct pinstage_buffer *buffer)
{
	struct pinstage_buffer_info info = { .struct_size = sizeof(info) };

	OK(pinstage_buffer_query(buffer, &info));
	CHECK_EQ(info.bytes, pinstage_buffer_size(buffer));
	return info;
}

void require_images(void)
{
	if (on_backend(PINSTAGE_BACKEND_HOST))
		skip("needs images, which the host does not have");
}

bool has_image_type(uint32_t type)
{
	return on_backend(PINSTAGE_BACKEND_OPENCL) ||
	       (on_backend(PINSTAGE_BACKEND_CUDA) && type != PINSTAGE_IMAGE_1D_BUFFER);
}

bool image_has_rows(uint32_t type)
{
	return type != PINSTAGE_IMAGE_1D && type != PINSTAGE_IMAGE_1D_BUFFER;
}

bool image_has_planes(uint32_t type)
{
	return type == PINSTAGE_IMAGE_2D_ARRAY || type == PINSTAGE_IMAGE_3D;
}

struct pinstage_image_shape shape_of_image(uint32_t type, struct pinstage_format format,
					   uint64_t width, uint64_t height, uint64_t depth)
{
	return SIZED(pinstage_image_shape, .type = type, .format = format, .width = width,
		     .height = image_has_rows(type) ? height : 1,
		     .depth = image_has_planes(type) ? depth : 1);
}

struct pinstage_image *create_image(struct pinstage_image_shape shape,
				    struct pinstage_memory_options options)
{
	struct pinstage_image *image;

	begin_making_image(the_device(), shape.type);
	OK(pinstage_image_create(the_device(), &shape, &options, &image));
	end_making_image(shape.type);
	return own_image(image);
}

struct pinstage_buffer *create_pixels(struct pinstage_image_shape shape,
				      struct pinstage_memory_options options)
{
	return pinstage_image_pixels(create_image(shape, options));
}

void check_image_shape(struct pinstage_image *image, struct pinstage_image_shape expected)
{
	uint64_t pixel = pixel_bytes(expected.format), row = pixel * expected.width;
	struct pinstage_grid grid = { 0,
				      pixel,
				      expected.width,
				      expected.height,
				      expected.depth,
				      row,
				      row * expected.height };
	struct pinstage_buffer_info info = buffer_info(pinstage_image_pixels(image));
	struct pinstage_image_shape shape = { .struct_size = sizeof(shape) };

	OK(pinstage_image_query(image, &shape));
	CHECK_BYTES(&shape, &expected, offsetof(struct pinstage_image_shape, buffer));
	CHECK_BYTES(&info.grid, &grid, sizeof(grid));
	CHECK_EQ(info.bytes, grid.depth * grid.plane_pitch);
}

struct formats formats_of(uint32_t type, uint64_t flags)
{
	struct formats formats = { 0 };

	OK(pinstage_image_list_formats(the_device(), type, flags, NULL, &formats.count));
	formats.list = own_memory(formats.count * sizeof(*formats.list));
	OK(pinstage_image_list_formats(the_device(), type, flags, formats.list, &formats.count));
	return formats;
}

bool formats_hold(struct formats formats, struct pinstage_format format)
{
	for (uint64_t i = 0; i < formats.count; i++)
		if (formats.list[i].order == format.order && formats.list[i].type == format.type)
			return true;
	return false;
}

uint64_t channels_of(struct pinstage_format format)
{
	switch (format.order) {
	case PINSTAGE_ORDER_R:
	case PINSTAGE_ORDER_A:
	case PINSTAGE_ORDER_INTENSITY:
	case PINSTAGE_ORDER_LUMINANCE:
	case PINSTAGE_ORDER_DEPTH:
		return 1;
	case PINSTAGE_ORDER_RG:
	case PINSTAGE_ORDER_RA:
	case PINSTAGE_ORDER_RX:
		return 2;
	case PINSTAGE_ORDER_RGB:
	case PINSTAGE_ORDER_RGX:
	case PINSTAGE_ORDER_SRGB:
		return 3;
	default:
		return 4;
	}
}

uint64_t pixel_bytes(struct pinstage_format format)
{
	switch (format.type) {
	case PINSTAGE_CHANNEL_UNORM_565:
	case PINSTAGE_CHANNEL_UNORM_555:
		return 2;
	case PINSTAGE_CHANNEL_UNORM_101010:
	case PINSTAGE_CHANNEL_UNORM_101010_2:
		return 4;
	case PINSTAGE_CHANNEL_SNORM8:
	case PINSTAGE_CHANNEL_UNORM8:
	case PINSTAGE_CHANNEL_INT8:
	case PINSTAGE_CHANNEL_UINT8:
		return channels_of(format);
	case PINSTAGE_CHANNEL_INT32:
	case PINSTAGE_CHANNEL_UINT32:
	case PINSTAGE_CHANNEL_FLOAT:
		return 4 * channels_of(format);
	default:
		return 2 * channels_of(format);
	}
}
