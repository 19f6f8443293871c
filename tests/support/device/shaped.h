/* SPDX-License-Identifier: MIT */
/* Shaped buffers, views and images. All that is made here is owned by the scope. */
#ifndef TESTS_SUPPORT_DEVICE_SHAPED_H
#define TESTS_SUPPORT_DEVICE_SHAPED_H

#include "support/device/objects.h"
#include "support/harness/scope.h"

#define SHAPE(...) SIZED(pinstage_shape, __VA_ARGS__)
#define BOX(...) SIZED(pinstage_box, __VA_ARGS__)
#define MEMORY(...) SIZED(pinstage_memory_options, __VA_ARGS__)
#define NO_OPTIONS MEMORY(.flags = 0)

#define FIRST_IMAGE_TYPE PINSTAGE_IMAGE_1D
#define LAST_IMAGE_TYPE PINSTAGE_IMAGE_3D

/* Every device with images has it. A pixel is 4 bytes. */
#define RGBA8 ((struct pinstage_format){ PINSTAGE_ORDER_RGBA, PINSTAGE_CHANNEL_UINT8 })

struct pinstage_buffer *create_buffer(struct pinstage_shape shape,
				      struct pinstage_memory_options options);
struct pinstage_buffer *make_view(struct pinstage_buffer *parent, uint64_t offset,
				  struct pinstage_shape shape,
				  struct pinstage_memory_options options);
struct pinstage_buffer_info buffer_info(const struct pinstage_buffer *buffer);

/* Skips the test on the host. */
void require_images(void);

/* By what the back end promises, not by asking it. */
bool has_image_type(uint32_t type);
bool image_has_rows(uint32_t type);
bool image_has_planes(uint32_t type);

/* Leaves out the dimensions that the type lacks. */
struct pinstage_image_shape shape_of_image(uint32_t type, struct pinstage_format format,
					   uint64_t width, uint64_t height, uint64_t depth);
struct pinstage_image *create_image(struct pinstage_image_shape shape,
				    struct pinstage_memory_options options);
struct pinstage_buffer *create_pixels(struct pinstage_image_shape shape,
				      struct pinstage_memory_options options);

/* Also checks the grid and the size of its pixels. */
void check_image_shape(struct pinstage_image *image, struct pinstage_image_shape expected);

struct formats {
	uint64_t count;
	struct pinstage_format *list;
};

struct formats formats_of(uint32_t type, uint64_t flags);
bool formats_hold(struct formats formats, struct pinstage_format format);
uint64_t channels_of(struct pinstage_format format);
uint64_t pixel_bytes(struct pinstage_format format);

#endif
