/* SPDX-License-Identifier: MIT */
/* Images. A pointer to one is a pointer to its pixels, under another type. */
#include "device/image.h"

#include "base/arith.h"
#include "base/sized.h"
#include "device/access.h"
#include "device/buffer.h"
#include "device/pixel_format.h"

#include <pinstage/opencl.h>

struct pinstage_buffer *pinstage_image_pixels(struct pinstage_image *image)
{
	return (struct pinstage_buffer *)image;
}

static int check_image(const struct pinstage_image *theirs, const struct pinstage_buffer **pixels)
{
	const struct pinstage_buffer *image = (const struct pinstage_buffer *)theirs;

	*pixels = image;
	return ps_check(image);
}

static int hand_out(struct pinstage_buffer *pixels, int err, struct pinstage_image **out)
{
	ps_buffer_hand_out(pixels, err, &pixels);
	if (!err)
		*out = (struct pinstage_image *)pixels;
	return err;
}

/* From its format and dimensions to the rest of its shape. */
static int measure(struct ps_memory *memory)
{
	struct pinstage_shape *shape = &memory->shape;
	int err;

	shape->element_bytes = ps_format_bytes(memory->format);
	shape->height = ps_max(shape->height, 1);
	shape->depth = ps_max(shape->depth, 1);
	shape->row_pitch = shape->plane_pitch = 0;
	err = ps_shape_settle(shape, PS_PACKED);
	memory->bytes = ps_shape_bytes(shape);
	return err;
}

static int check_dimensions(const struct pinstage_image_shape *shape)
{
	const char *name = ps_image_type_name(shape->type);

	if (!shape->width)
		return ps_fail(EINVAL, "an image cannot be empty; give it a width of at least 1");
	if (shape->height > 1 && shape->type < PINSTAGE_IMAGE_1D_ARRAY)
		return ps_fail(EINVAL, "a %s image has no height; leave it 0", name);
	if (shape->depth > 1 && shape->type < PINSTAGE_IMAGE_2D_ARRAY)
		return ps_fail(EINVAL, "a %s image has no depth; leave it 0", name);
	if (shape->buffer && shape->type != PINSTAGE_IMAGE_1D_BUFFER)
		return ps_fail(EINVAL, "a %s image has no buffer; leave it NULL", name);
	if (shape->reserved)
		return ps_fail(EINVAL, "the reserved field of the image's shape must be 0");
	return 0;
}

static int check_limits(struct pinstage_device *device, const struct ps_memory *memory)
{
	static const char *const axes[] = { "width", "height", "depth" };
	const uint64_t sizes[] = { memory->shape.width, memory->shape.height, memory->shape.depth };
	uint64_t limits[] = { 1, 1, 1 };
	int err = device->backend->images->limits(device, memory->image, memory->flags, limits);

	for (size_t i = 0; !err && i < PS_COUNT(axes); i++)
		if (sizes[i] > limits[i])
			return ps_fail(ERANGE,
				       "a %s of %" PRIu64 " is above the %" PRIu64
				       " that %s allows a %s image; use several, or a buffer",
				       axes[i], sizes[i], limits[i], device->info.name,
				       ps_image_type_name(memory->image));
	return err;
}

/* The device's own limits come last, as it may have no images to ask about. */
static int describe(struct pinstage_buffer *pixels, const struct pinstage_image_shape *shape)
{
	struct ps_memory *memory = &pixels->memory;
	int err;

	memory->image = shape->type;
	memory->format = shape->format;
	memory->shape.width = shape->width;
	memory->shape.height = shape->height;
	memory->shape.depth = shape->depth;
	err = check_dimensions(shape);
	if (!err && shape->buffer)
		err = ps_access_inherit(&memory->flags, shape->buffer->memory.flags);
	if (!err)
		err = ps_format_check(pixels->device, memory->image, memory->flags, memory->format);
	if (!err)
		err = measure(memory);
	return err ? err : check_limits(pixels->device, memory);
}

static int check_store(const struct pinstage_buffer *pixels, const struct pinstage_buffer *store)
{
	struct _cl_mem *whole;
	int err = ps_device_check_shared(pixels->device, store->device, "the buffer");

	if (!err)
		err = pinstage_buffer_get_opencl(store, &whole);
	if (!err && store->memory.bytes < pixels->memory.bytes)
		return ps_fail(ERANGE,
			       "its buffer has %" PRIu64 " bytes, and its pixels need %" PRIu64
			       "; use a larger buffer or a smaller width",
			       store->memory.bytes, pixels->memory.bytes);
	return err;
}

/* The data and the place in host memory are the buffer's, and the image only lies over that. */
static int allocate_over(struct pinstage_buffer *pixels, struct pinstage_buffer *given,
			 const struct pinstage_memory_options *options)
{
	struct pinstage_shape shape = { .struct_size = sizeof(shape),
					.element_bytes = pixels->memory.shape.element_bytes,
					.width = pixels->memory.shape.width };
	struct pinstage_memory_options none = { 0 }, unlabelled = *options;
	struct pinstage_buffer *made = NULL, *store = given;
	int err;

	unlabelled.struct_size = sizeof(unlabelled);
	unlabelled.label = NULL;
	if (given) {
		err = check_store(pixels, given);
	} else {
		err = pinstage_buffer_create(pixels->device, &shape, &unlabelled, &made);
		store = made;
	}
	if (!err)
		err = ps_buffer_allocate(pixels, &none,
					 (struct ps_alloc_params){ .store = &store->memory });
	if (!err)
		ps_buffer_depend(pixels, store, 0);
	pinstage_buffer_release(made);
	return err;
}

static int import_shape(struct pinstage_image_shape *ours,
			const struct pinstage_image_shape *theirs)
{
	int err = ps_sized_import(ours, theirs, PS_SIZED(image_shape));
	const struct pinstage_buffer *buffer = ours->buffer;

	if (!err && buffer)
		err = ps_check(buffer);
	return err ? err : ps_image_type_check(ours->type);
}

int pinstage_image_create(struct pinstage_device *device, const struct pinstage_image_shape *shape,
			  const struct pinstage_memory_options *options,
			  struct pinstage_image **image)
{
	struct pinstage_buffer *pixels = NULL;
	struct pinstage_memory_options ours;
	struct pinstage_image_shape wanted;
	int err = shape && image ? ps_check(device) : ps_fail_null("the shape and the out-pointer");

	if (!err)
		err = import_shape(&wanted, shape);
	if (!err)
		err = ps_access_import(&ours, options, wanted.buffer ? PS_ACCESS : PS_NEW_MEMORY);
	if (!err)
		err = ps_buffer_new(device, &ours, &pixels);
	if (!err)
		err = describe(pixels, &wanted);
	if (!err && wanted.type == PINSTAGE_IMAGE_1D_BUFFER)
		err = allocate_over(pixels, wanted.buffer, &ours);
	else if (!err)
		err = ps_buffer_allocate(pixels, &ours, (struct ps_alloc_params){ 0 });
	return hand_out(pixels, err, image);
}

/* An array is the image's to destroy only once nothing can fail any more. */
static int borrow(struct pinstage_buffer *pixels, uintptr_t native)
{
	const struct ps_image_ops *images = pixels->device->backend->images;
	struct ps_memory *memory = &pixels->memory;
	uint64_t wanted = memory->flags;
	int err;

	memory->native = native;
	memory->flags = 0;
	memory->image = PINSTAGE_IMAGE_2D; /* until it is known, so that errors speak of an image */
	err = images->borrow(pixels->device, memory);
	if (err)
		return err;
	pixels->let_go = pixels->device->backend->give_back;
	err = ps_access_inherit(&wanted, memory->flags);
	memory->flags = wanted;
	if (!err)
		err = measure(memory);
	if (!err && (wanted & PINSTAGE_MEMORY_OWNED))
		pixels->let_go = images->free;
	return err;
}

static int begin_wrap(const struct ps_backend *backend, struct pinstage_device *device,
		      const struct pinstage_memory_options *options, uint64_t useful,
		      struct pinstage_buffer **pixels)
{
	struct pinstage_memory_options ours;
	int err = ps_device_expect(device, backend);

	if (!err)
		err = ps_access_import(&ours, options, useful);
	return err ? err : ps_buffer_new(device, &ours, pixels);
}

int ps_image_wrap(const struct ps_backend *backend, struct pinstage_device *device,
		  uintptr_t native, const struct pinstage_memory_options *options, uint64_t useful,
		  struct pinstage_image **image)
{
	struct pinstage_buffer *pixels = NULL;
	int err = begin_wrap(backend, device, options, useful, &pixels);

	return hand_out(pixels, err ? err : borrow(pixels, native), image);
}

int ps_image_wrap_renderbuffer(const struct ps_backend *backend, struct pinstage_device *device,
			       uint32_t renderbuffer, const struct pinstage_memory_options *options,
			       struct pinstage_image **image)
{
	struct pinstage_buffer *pixels = NULL;
	struct ps_memory shared = { 0 };
	int err = image ? begin_wrap(backend, device, options, PS_ACCESS, &pixels)
			: ps_fail_null("the out-pointer");

	if (!err) {
		shared.flags = pixels->memory.flags & PS_DEVICE_ACCESS;
		err = device->backend->images->share(device, renderbuffer, &shared);
	}
	if (!err) {
		err = borrow(pixels, shared.native);
		device->backend->give_back(device, &shared);
	}
	return hand_out(pixels, err, image);
}

int pinstage_image_query(const struct pinstage_image *image, struct pinstage_image_shape *shape)
{
	const struct pinstage_buffer *pixels;
	struct pinstage_image_shape ours;
	int err = check_image(image, &pixels);

	if (err)
		return err;
	ours = (struct pinstage_image_shape){ .type = pixels->memory.image,
					      .format = pixels->memory.format,
					      .width = pixels->memory.shape.width,
					      .height = pixels->memory.shape.height,
					      .depth = pixels->memory.shape.depth,
					      .buffer = pixels->parent };
	return ps_sized_export(shape, &ours, PS_SIZED(image_shape));
}

int ps_image_get_native(const struct pinstage_image *image, const struct ps_backend *backend,
			const void *out, uintptr_t *native)
{
	const struct pinstage_buffer *pixels;
	int err = out ? check_image(image, &pixels)
		      : ps_fail(EINVAL, "the out-pointer must not be NULL");

	if (!err)
		err = ps_device_expect(pixels->device, backend);
	if (err)
		return err;
	ps_buffer_expose(pixels);
	*native = pixels->memory.native;
	return 0;
}

void pinstage_image_release(struct pinstage_image *image)
{
	pinstage_buffer_release(pinstage_image_pixels(image));
}
