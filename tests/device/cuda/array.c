/* SPDX-License-Identifier: MIT */
/* Images are CUDA arrays: what the library makes of them is checked through the driver. */
#include "support/cuda/shaped.h"
#include "support/device/standin.h"

#define OWNED MEMORY(.flags = PINSTAGE_MEMORY_OWNED)
#define READ_ONLY PINSTAGE_MEMORY_DEVICE_READ_ONLY

static void for_each_shape(void (*run)(struct pinstage_image_shape shape))
{
	require_cuda();
	for (uint32_t type = FIRST_IMAGE_TYPE; type <= LAST_IMAGE_TYPE; type++) {
		for (size_t i = 0; has_image_type(type) && i < CUDA_FORMATS; i++) {
			size_t scope = scope_open();

			note_case("type %u, %s", type, cuda_format_name(cuda_format(i)));
			/* A height or a depth of 1 must not turn it into another type. */
			run(shape_of_image(type, cuda_format(i), 37, i % 2 ? 5 : 1,
					   i % 4 < 2 ? 3 : 1));
			scope_close(scope);
		}
	}
}

static void check_descriptor(CUarray array, struct pinstage_image_shape shape, unsigned flags)
{
	CUDA_ARRAY3D_DESCRIPTOR actual, expected = cuda_describe(shape);

	CU_HERE(Array3DGetDescriptor(&actual, array));
	CHECK_EQ(actual.Width, expected.Width);
	CHECK_EQ(actual.Height, expected.Height);
	CHECK_EQ(actual.Depth, expected.Depth);
	CHECK_EQ(actual.Format, expected.Format);
	CHECK_EQ(actual.NumChannels, expected.NumChannels);
	CHECK_EQ(actual.Flags, expected.Flags | flags);
}

static uint64_t bytes_in(struct pinstage_image_shape shape)
{
	return shape.width * shape.height * shape.depth * pixel_bytes(shape.format);
}

static void check_both_ways(struct pinstage_image *image, uint64_t size)
{
	struct pinstage_buffer *pixels = pinstage_image_pixels(image);
	const uint8_t *bytes = make_random(size);

	cuda_write_array(cuda_array_of(image), bytes);
	CHECK_BUFFER(pixels, 0, bytes, size);
	bytes = make_random(size);
	OK(pinstage_buffer_write_box(pixels, NULL, bytes, NULL, NULL));
	CHECK_BYTES(cuda_read_array(cuda_array_of(image)), bytes, size);
}

static void make_and_check(struct pinstage_image_shape shape)
{
	uint64_t size = bytes_in(shape);
	uint8_t *bytes = make_random(size);
	struct pinstage_image *image =
		create_image(shape, MEMORY(.flags = PINSTAGE_MEMORY_COPY_HOST, .data = bytes,
					   .data_bytes = size));

	check_descriptor(cuda_array_of(image), shape, CUDA_ARRAY3D_SURFACE_LDST);
	CHECK_BYTES(cuda_read_array(cuda_array_of(image)), bytes, size);
	check_both_ways(image, size);
	check_descriptor(cuda_array_of(create_image(shape, MEMORY(.flags = READ_ONLY))), shape, 0);
}

/* Widths and layers: a surface's limits can be lower than a texture's. */
static void check_limit(uint32_t type, uint64_t flags, uint64_t width, uint64_t layers)
{
	struct pinstage_image_shape shape =
		shape_of_image(type, FORMAT(R, UINT8), width, layers, 1);
	struct pinstage_image *image;

	note_case("type %u with flags %#x", type, (unsigned)flags);
	create_image(shape, MEMORY(.flags = flags));
	*(layers > 1 ? &shape.height : &shape.width) += 1;
	FAILS(pinstage_image_create(the_device(), &shape, &MEMORY(.flags = flags), &image), ERANGE);
	MENTIONS_NUMBER(layers > 1 ? layers : width);
}

TEST(cuda_array, the_driver_finds_the_shape_and_the_pixels_that_an_image_was_given)
{
	for_each_shape(make_and_check);
	check_limit(PINSTAGE_IMAGE_1D, READ_ONLY, ATTRIBUTE(MAXIMUM_TEXTURE1D_WIDTH), 1);
	check_limit(PINSTAGE_IMAGE_1D, 0, ATTRIBUTE(MAXIMUM_SURFACE1D_WIDTH), 1);
	check_limit(PINSTAGE_IMAGE_1D_ARRAY, 0, 1, ATTRIBUTE(MAXIMUM_SURFACE1D_LAYERED_LAYERS));
}

static struct pinstage_image *wrap(CUarray array, struct pinstage_memory_options options)
{
	struct pinstage_image *image;

	OK(pinstage_image_wrap_cuda(the_device(), array, &options, &image));
	CHECK(cuda_array_of(image) == array);
	return own_image(image);
}

/* The stand-in aborts if an array is destroyed twice, or never. */
static void wrap_and_check(struct pinstage_image_shape shape)
{
	CUDA_ARRAY3D_DESCRIPTOR descriptor = cuda_describe(shape);
	CUarray array = cuda_own_array(cuda_create_array(descriptor));
	struct pinstage_image *image = wrap(array, NO_OPTIONS);

	check_image_shape(image, shape);
	CHECK(buffer_info(pinstage_image_pixels(image)).flags & READ_ONLY);
	check_both_ways(image, bytes_in(shape));
	drop(image);
	check_descriptor(array, shape, 0);

	descriptor.Flags |= CUDA_ARRAY3D_SURFACE_LDST;
	image = wrap(cuda_create_array(descriptor), OWNED);
	check_image_shape(image, shape);
	CHECK(!(buffer_info(pinstage_image_pixels(image)).flags & READ_ONLY));
	check_both_ways(image, bytes_in(shape));
}

static void refuse(struct pinstage_device *device, CUDA_ARRAY3D_DESCRIPTOR descriptor,
		   struct pinstage_memory_options options, int errnum)
{
	CUarray array = cuda_own_array(cuda_create_array(descriptor));
	struct pinstage_image *image;

	options.flags |= PINSTAGE_MEMORY_OWNED;
	FAILS(pinstage_image_wrap_cuda(device, array, &options, &image), errnum);
	CU_HERE(Array3DGetDescriptor(&descriptor, array));
}

static void check_refusals(void)
{
	CUDA_ARRAY3D_DESCRIPTOR plain =
		cuda_describe(shape_of_image(PINSTAGE_IMAGE_2D, RGBA8, 8, 8, 1));
	CUDA_ARRAY3D_DESCRIPTOR cube = plain, normalised = plain;
	struct pinstage_image *image;

	note_case("refusals");
	cube.Depth = 6;
	cube.Flags = CUDA_ARRAY3D_CUBEMAP;
	refuse(the_device(), cube, NO_OPTIONS, ENOTSUP);
	MENTIONS("cubemap");
	normalised.Format = CU_AD_FORMAT_SNORM_INT8X4;
	if (standin())
		refuse(the_device(), normalised, NO_OPTIONS, ENOTSUP);
	refuse(the_device(), plain,
	       MEMORY(.flags = PINSTAGE_MEMORY_COPY_HOST, .data = make_random(256),
		      .data_bytes = 256),
	       EINVAL);
	refuse(the_device(), plain, MEMORY(.flags = READ_ONLY | PINSTAGE_MEMORY_DEVICE_WRITE_ONLY),
	       EINVAL);
	refuse(open_device("host"), plain, NO_OPTIONS, EINVAL);
	FAILS(pinstage_image_wrap_cuda(the_device(), NULL, NULL, &image), EINVAL);
}

TEST(cuda_array, a_wrap_asks_the_driver_for_the_shape_and_owns_the_array_only_if_told_and_done)
{
	for_each_shape(wrap_and_check);
	check_refusals();
}
