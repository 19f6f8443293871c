/* SPDX-License-Identifier: MIT */
/* CUDA textures. <pinstage/cuda.h> hands them to kernels. */
#ifndef PINSTAGE_TEXTURE_H
#define PINSTAGE_TEXTURE_H

#include <pinstage/image.h>

PINSTAGE_BEGIN_DECLS

enum pinstage_texture_flag {
	/* Coordinates run from 0 to 1, not from 0 to the size. */
	PINSTAGE_TEXTURE_NORMALIZED = 1 << 0,
	/* Integers are read as they are, not as floats from 0 or -1 to 1. Integers of 32 bits can
	 * only be read so, and need this flag. The flag means nothing to HALF and FLOAT. */
	PINSTAGE_TEXTURE_READ_INTEGER = 1 << 1,
};

/* An address mode says what a kernel reads outside the source. */
enum pinstage_address {
	PINSTAGE_ADDRESS_CLAMP,	 /* the nearest pixel */
	PINSTAGE_ADDRESS_BORDER, /* zero */
	PINSTAGE_ADDRESS_WRAP,	 /* these two need NORMALIZED */
	PINSTAGE_ADDRESS_MIRROR,
};

enum pinstage_filter {
	PINSTAGE_FILTER_POINT,
	PINSTAGE_FILTER_LINEAR, /* not for integers that are read as such */
};

struct pinstage_texture_options {
	uint64_t struct_size;
	uint64_t flags;	     /* enum pinstage_texture_flag */
	uint32_t address[3]; /* enum pinstage_address, for x, y and z */
	uint32_t filter;     /* enum pinstage_filter */
	/* What a buffer's elements are. For an image, 0 or its own format. */
	struct pinstage_format format;
};

/*
 * Makes a texture over the pixels of an image, or a 2D texture over a buffer of one plane, and
 * keeps the source alive. The texture is owned by the caller.
 *
 * -ENOTSUP: not a CUDA device, or a format that it lacks. -EINVAL: options that contradict each
 * other or the format; a buffer that is empty or has several planes, whose elements are not the
 * format's size, or whose start or pitch is misaligned. -ERANGE: a buffer above the device's limits
 * for textures. -EACCES: the source is DEVICE_WRITE_ONLY.
 */
PINSTAGE_API int pinstage_texture_create(struct pinstage_buffer *source,
					 const struct pinstage_texture_options *options,
					 struct pinstage_texture **texture);

/*
 * Points a texture, and the references that it was bound to, at another source of any size that
 * kernels sample in the same way: same format, and same type of image, a buffer counting as 2D. The
 * call waits for running kernels. The texture object changes, so ask for it again. After a failure
 * the texture is as it was. Errors are as above, and -EXDEV: a source of another context.
 */
PINSTAGE_API int pinstage_texture_rebind(struct pinstage_texture *texture,
					 struct pinstage_buffer *source);

/* No kernel may still be using the texture. */
PINSTAGE_API void pinstage_texture_release(struct pinstage_texture *texture);

PINSTAGE_END_DECLS

#endif
