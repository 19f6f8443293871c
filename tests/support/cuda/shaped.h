/* SPDX-License-Identifier: MIT */
/* Pitched memory, arrays and textures as the driver sees them. What is made is owned by the scope.
 */
#ifndef TESTS_SUPPORT_CUDA_SHAPED_H
#define TESTS_SUPPORT_CUDA_SHAPED_H

#include "support/cuda/driver.h"
#include "support/device/shaped.h"
#include "support/engine/setup.h"

#define TEXTURE(...) SIZED(pinstage_texture_options, __VA_ARGS__)
#define FORMAT(order, type) \
	((struct pinstage_format){ PINSTAGE_ORDER_##order, PINSTAGE_CHANNEL_##type })

/* Of the device under test. */
#define ATTRIBUTE(name) cuda_attribute(CU_DEVICE_ATTRIBUTE_##name)
uint64_t cuda_attribute(CUdevice_attribute attribute);

/* Every format that CUDA has, by number. */
#define CUDA_FORMATS 24
struct pinstage_format cuda_format(size_t index);

/* Valid until the next call. */
const char *cuda_format_name(struct pinstage_format format);

/* How a caller would ask the driver for such an array, which cannot be a surface. */
CUDA_ARRAY3D_DESCRIPTOR cuda_describe(struct pinstage_image_shape shape);

/* Not owned: hand it to cuda_own_array(), or to an image. */
CUarray cuda_create_array(CUDA_ARRAY3D_DESCRIPTOR descriptor);
CUarray cuda_own_array(CUarray array);

CUarray cuda_array_of(const struct pinstage_image *image);
CUdeviceptr cuda_pointer_of(const struct pinstage_buffer *buffer);

/* All of an array, packed, without the library. */
uint8_t *cuda_read_array(CUarray array);
void cuda_write_array(CUarray array, const void *bytes);

/* The elements of a buffer, packed, without the library. */
uint8_t *cuda_read_rows(const struct pinstage_buffer *buffer);

/* From a file that holds the elements packed, behind a header. */
struct pinstage_extent whole_array(struct pinstage_file *file, uint64_t header,
				   struct pinstage_buffer *buffer);

struct pinstage_texture *make_texture(struct pinstage_buffer *source,
				      struct pinstage_texture_options options);
CUtexObject texture_object(struct pinstage_texture *texture);

#endif
