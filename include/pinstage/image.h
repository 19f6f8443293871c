/* SPDX-License-Identifier: MIT */
/* Images: CUDA arrays and OpenCL images. The host has none. */
#ifndef PINSTAGE_IMAGE_H
#define PINSTAGE_IMAGE_H

#include <pinstage/memory.h>

PINSTAGE_BEGIN_DECLS

enum pinstage_image_type {
	PINSTAGE_IMAGE_1D = 1,
	PINSTAGE_IMAGE_1D_BUFFER, /* OpenCL only: its pixels are the start of a buffer */
	PINSTAGE_IMAGE_1D_ARRAY,  /* the height counts its layers */
	PINSTAGE_IMAGE_2D,
	PINSTAGE_IMAGE_2D_ARRAY, /* the depth counts its layers */
	PINSTAGE_IMAGE_3D,
};

/* These have the values of OpenCL's cl_channel_order. CUDA has R, RG and RGBA. */
enum pinstage_channel_order {
	PINSTAGE_ORDER_R = 0x10B0,
	PINSTAGE_ORDER_A,
	PINSTAGE_ORDER_RG,
	PINSTAGE_ORDER_RA,
	PINSTAGE_ORDER_RGB,
	PINSTAGE_ORDER_RGBA,
	PINSTAGE_ORDER_BGRA,
	PINSTAGE_ORDER_ARGB,
	PINSTAGE_ORDER_INTENSITY,
	PINSTAGE_ORDER_LUMINANCE,
	PINSTAGE_ORDER_RX,
	PINSTAGE_ORDER_RGX,
	PINSTAGE_ORDER_RGBX,
	PINSTAGE_ORDER_DEPTH,
	PINSTAGE_ORDER_SRGB = 0x10BF,
	PINSTAGE_ORDER_SRGBX,
	PINSTAGE_ORDER_SRGBA,
	PINSTAGE_ORDER_SBGRA,
	PINSTAGE_ORDER_ABGR,
};

/* These have the values of OpenCL's cl_channel_type. CUDA has those from INT8 to FLOAT. */
enum pinstage_channel_type {
	PINSTAGE_CHANNEL_SNORM8 = 0x10D0,
	PINSTAGE_CHANNEL_SNORM16,
	PINSTAGE_CHANNEL_UNORM8,
	PINSTAGE_CHANNEL_UNORM16,
	PINSTAGE_CHANNEL_UNORM_565, /* the types with several numbers hold a whole pixel */
	PINSTAGE_CHANNEL_UNORM_555,
	PINSTAGE_CHANNEL_UNORM_101010,
	PINSTAGE_CHANNEL_INT8,
	PINSTAGE_CHANNEL_INT16,
	PINSTAGE_CHANNEL_INT32,
	PINSTAGE_CHANNEL_UINT8,
	PINSTAGE_CHANNEL_UINT16,
	PINSTAGE_CHANNEL_UINT32,
	PINSTAGE_CHANNEL_HALF,
	PINSTAGE_CHANNEL_FLOAT,
	PINSTAGE_CHANNEL_UNORM_101010_2 = 0x10E0,
};

/* A value: it has no struct_size, and will never grow. */
struct pinstage_format {
	uint32_t order; /* enum pinstage_channel_order */
	uint32_t type;	/* enum pinstage_channel_type */
};

struct pinstage_image_shape {
	uint64_t struct_size;
	uint32_t type;	   /* enum pinstage_image_type */
	uint32_t reserved; /* 0 */
	struct pinstage_format format;
	uint64_t width;	 /* pixels. At least 1 */
	uint64_t height; /* 0 means 1, which it must be where the type has no such dimension */
	uint64_t depth;	 /* as for the height */
	/* Only a 1D_BUFFER has a buffer. The image keeps the buffer alive and has its access flags,
	 * which the options may narrow. If the buffer is NULL, a linear buffer is made with the
	 * options. */
	struct pinstage_buffer *buffer;
};

/*
 * Lists the formats that a device has for a type of image, with the DEVICE_ flags given. On entry
 * count is the room in formats; it becomes how many there are, which is 0 for a type that the
 * device lacks. With no formats and no room, they are only counted. -ERANGE: there is too little
 * room.
 */
PINSTAGE_API int pinstage_image_list_formats(struct pinstage_device *device, uint32_t type,
					     uint64_t flags, struct pinstage_format *formats,
					     uint64_t *count);

/*
 * Makes an image, with undefined contents unless the options give data. On CUDA the image can also
 * be a surface, unless it is DEVICE_READ_ONLY. The image is owned by the caller.
 *
 * -EINVAL: a shape or flags that contradict themselves. -ENOTSUP: a type or format that the device
 * lacks; USE_HOST or ALLOC_HOST on CUDA. -ERANGE: a dimension above the device's limit, or too
 * little data or buffer. -EOVERFLOW: the size overflows. -ENOMEM: the device cannot hold the image.
 * -EEXIST: as for a buffer. -EXDEV: a buffer of another context.
 */
PINSTAGE_API int pinstage_image_create(struct pinstage_device *device,
				       const struct pinstage_image_shape *shape,
				       const struct pinstage_memory_options *options,
				       struct pinstage_image **image);

/*
 * Gives the image's shape, with no dimension left 0. The shape's buffer is borrowed, and is NULL in
 * a wrapped image.
 */
PINSTAGE_API int pinstage_image_query(const struct pinstage_image *image,
				      struct pinstage_image_shape *shape);

/*
 * Returns the image as a packed buffer whose elements are its pixels, or NULL for a NULL image. The
 * buffer works as any other, in whole pixels, but has no pointer and no views. The buffer is
 * borrowed from the image, and whatever uses the buffer keeps the image alive.
 */
PINSTAGE_API struct pinstage_buffer *pinstage_image_pixels(struct pinstage_image *image);

PINSTAGE_API void pinstage_image_release(struct pinstage_image *image);

PINSTAGE_END_DECLS

#endif
