/* SPDX-License-Identifier: MIT */
/* What textures tell the driver, and what they refuse. No kernel runs. */
#include "support/cuda/kernels.h"
#include "support/cuda/shaped.h"
#include "support/device/native.h"
#include "support/device/standin.h"

#define NORMALIZED PINSTAGE_TEXTURE_NORMALIZED
#define READ_INTEGER PINSTAGE_TEXTURE_READ_INTEGER
#define PLAIN TEXTURE(.format = RGBA8)

static struct pinstage_buffer *make_rows(uint64_t width, uint64_t height, uint64_t row_pitch)
{
	return create_buffer(
		SHAPE(.element_bytes = 4, .width = width, .height = height, .row_pitch = row_pitch),
		NO_OPTIONS);
}

static struct pinstage_image *make_image(uint32_t type, struct pinstage_format format)
{
	return create_image(shape_of_image(type, format, 9, 5, 3), NO_OPTIONS);
}

static struct pinstage_buffer *make_pixels(uint32_t type, struct pinstage_format format)
{
	return pinstage_image_pixels(make_image(type, format));
}

static void refuse(struct pinstage_buffer *source, struct pinstage_texture_options options,
		   int errnum)
{
	struct pinstage_texture *texture;

	FAILS(pinstage_texture_create(source, &options, &texture), errnum);
}

static void refuse_options(void)
{
	struct pinstage_buffer *pixels = make_pixels(PINSTAGE_IMAGE_3D, RGBA8);

	for (int axis = 0; axis < 3; axis++) {
		struct pinstage_texture_options options = PLAIN;

		note_case("the mode of axis %d", axis);
		options.address[axis] = PINSTAGE_ADDRESS_WRAP;
		refuse(pixels, options, EINVAL);
		MENTIONS("normali");
		options.address[axis] = PINSTAGE_ADDRESS_MIRROR;
		refuse(pixels, options, EINVAL);
		options.flags = NORMALIZED;
		options.address[axis]++;
		refuse(pixels, options, EINVAL);
	}
	note_case("unknown filters and flags");
	refuse(pixels, TEXTURE(.filter = PINSTAGE_FILTER_LINEAR + 1), EINVAL);
	refuse(pixels, TEXTURE(.flags = READ_INTEGER << 1), EINVAL);
	note_case("filtered integers");
	refuse(pixels, TEXTURE(.flags = READ_INTEGER, .filter = PINSTAGE_FILTER_LINEAR), EINVAL);
	MENTIONS("integer");
	note_case("promoted integers of 32 bits");
	refuse(make_pixels(PINSTAGE_IMAGE_2D, FORMAT(R, INT32)), TEXTURE(.flags = 0), EINVAL);
	MENTIONS("integer");
	note_case("not the image's format");
	refuse(pixels, TEXTURE(.format = FORMAT(R, FLOAT)), EINVAL);
}

static void refuse_sources(void)
{
	struct pinstage_shape shape = SHAPE(.element_bytes = 4, .width = 8, .height = 2);
	struct pinstage_memory_options write_only =
		MEMORY(.flags = PINSTAGE_MEMORY_DEVICE_WRITE_ONLY);
	struct pinstage_buffer *rows = create_buffer(shape, NO_OPTIONS), *on_host;

	note_case("formats");
	refuse(rows, TEXTURE(.flags = 0), EINVAL);
	refuse(rows, TEXTURE(.format = FORMAT(RG, FLOAT)), EINVAL);
	MENTIONS_NUMBER(8);
	refuse(rows, TEXTURE(.format = FORMAT(BGRA, UINT8)), ENOTSUP);
	refuse(rows, TEXTURE(.format = FORMAT(RGBA, UNORM8)), ENOTSUP);
	note_case("write-only");
	refuse(create_buffer(shape, write_only), PLAIN, EACCES);
	refuse(create_pixels(shape_of_image(PINSTAGE_IMAGE_1D, RGBA8, 8, 1, 1), write_only), PLAIN,
	       EACCES);
	note_case("on the host");
	OK(pinstage_buffer_create(open_device("host"), &shape, NULL, &on_host));
	refuse(own_buffer(on_host), PLAIN, ENOTSUP);
	note_case("empty, missing, or of two planes");
	refuse(make_rows(0, 0, 0), PLAIN, EINVAL);
	refuse(NULL, PLAIN, EINVAL);
	shape.depth = 2;
	refuse(create_buffer(shape, NO_OPTIONS), PLAIN, EINVAL);
}

static void check_boundary(struct pinstage_buffer *good, struct pinstage_buffer *bad, int errnum,
			   uint64_t limit)
{
	note_case("the limit of %d", (int)limit);
	make_texture(good, PLAIN);
	refuse(bad, PLAIN, errnum);
	MENTIONS_NUMBER(limit);
}

static void refuse_layouts(void)
{
	uint64_t start = ATTRIBUTE(TEXTURE_ALIGNMENT), step = ATTRIBUTE(TEXTURE_PITCH_ALIGNMENT);
	uint64_t width = ATTRIBUTE(MAXIMUM_TEXTURE2D_LINEAR_WIDTH);
	uint64_t height = ATTRIBUTE(MAXIMUM_TEXTURE2D_LINEAR_HEIGHT);
	uint64_t pitch = ATTRIBUTE(MAXIMUM_TEXTURE2D_LINEAR_PITCH);
	struct pinstage_buffer *parent = alloc_buffer(the_device(), 4 * start);
	struct pinstage_shape shape =
		SHAPE(.element_bytes = 4, .width = 2, .height = 2, .row_pitch = step);

	check_boundary(make_view(parent, start, shape, NO_OPTIONS),
		       make_view(parent, start / 2, shape, NO_OPTIONS), EINVAL, start);
	check_boundary(make_rows(2, 2, 3 * step), make_rows(2, 2, 3 * step + 4), EINVAL, step);
	check_boundary(make_rows(width, 2, 0), make_rows(width + 1, 2, 0), ERANGE, width);
	check_boundary(make_rows(2, height, step), make_rows(2, height + 1, step), ERANGE, height);
	check_boundary(make_rows(2, 2, pitch / step * step),
		       make_rows(2, 2, (pitch / step + 1) * step), ERANGE, pitch);
}

TEST(cuda_texture, what_cannot_be_sampled_is_refused_with_the_limit_named)
{
	require_cuda();
	refuse_options();
	refuse_sources();
	refuse_layouts();
}

static CUDA_RESOURCE_DESC resource_of(struct pinstage_texture *texture)
{
	CUDA_RESOURCE_DESC resource;

	CU_HERE(TexObjectGetResourceDesc(&resource, texture_object(texture)));
	return resource;
}

static void check_views_array(struct pinstage_texture *texture, CUarray array)
{
	CHECK_EQ(resource_of(texture).resType, CU_RESOURCE_TYPE_ARRAY);
	CHECK(resource_of(texture).res.array.hArray == array);
}

static void check_views_rows(struct pinstage_texture *texture, struct pinstage_grid grid)
{
	CUDA_RESOURCE_DESC resource = resource_of(texture);

	CHECK_EQ(resource.resType, CU_RESOURCE_TYPE_PITCH2D);
	CHECK_EQ(resource.res.pitch2D.devPtr, grid.address);
	CHECK_EQ(resource.res.pitch2D.format, CU_AD_FORMAT_UNSIGNED_INT8);
	CHECK_EQ(resource.res.pitch2D.numChannels, 4);
	CHECK_EQ(resource.res.pitch2D.width, grid.width);
	CHECK_EQ(resource.res.pitch2D.height, grid.height);
	CHECK_EQ(resource.res.pitch2D.pitchInBytes, grid.row_pitch);
}

static struct pinstage_buffer *make_foreign_rows(void)
{
	struct pinstage_buffer *rows;

	OK(pinstage_buffer_create(native()->make_foreign_device(),
				  &SHAPE(.element_bytes = 4, .width = 8, .height = 2), NULL,
				  &rows));
	return own_buffer(rows);
}

static void refuse_rebinds(struct pinstage_texture *texture)
{
	CUtexObject before = texture_object(texture);

	FAILS(pinstage_texture_rebind(texture, make_pixels(PINSTAGE_IMAGE_3D, RGBA8)), EINVAL);
	FAILS(pinstage_texture_rebind(texture, make_pixels(PINSTAGE_IMAGE_1D_ARRAY, RGBA8)),
	      EINVAL);
	FAILS(pinstage_texture_rebind(texture, make_pixels(PINSTAGE_IMAGE_2D, FORMAT(RGBA, INT8))),
	      EINVAL);
	FAILS(pinstage_texture_rebind(texture, make_rows(2, 2, 12)), EINVAL);
	FAILS(pinstage_texture_rebind(texture, NULL), EINVAL);
	CHECK_EQ(texture_object(texture), before);
}

/* The stand-in aborts if memory is freed under a texture object, or never. */
TEST(cuda_texture, a_texture_keeps_its_source_until_a_rebind_succeeds)
{
	struct pinstage_texture *texture;
	struct pinstage_buffer *parent, *view;
	struct pinstage_image *image;
	struct pinstage_grid grid;
	const uint8_t *bytes = make_random(4096);
	CUarray array;

	require_cuda();
	image = make_image(PINSTAGE_IMAGE_2D, RGBA8);
	array = cuda_array_of(image);
	cuda_write_array(array, bytes);
	texture = make_texture(pinstage_image_pixels(image), TEXTURE(.flags = 0));
	drop(image);
	FAILS(pinstage_texture_rebind(texture, make_foreign_rows()), EXDEV);
	refuse_rebinds(texture);
	check_views_array(texture, array);
	CHECK_BYTES(cuda_read_array(array), bytes, UINT64_C(9) * 5 * 4);

	parent = make_buffer_holding(bytes, 4096);
	view = make_view(parent, 1024,
			 SHAPE(.element_bytes = 4, .width = 7, .height = 3, .row_pitch = 512),
			 NO_OPTIONS);
	grid = buffer_info(view).grid;
	OK(pinstage_texture_rebind(texture, view));
	OK(pinstage_texture_rebind(texture, view));
	drop(parent);
	drop(view);
	refuse_rebinds(texture);
	check_views_rows(texture, grid);
	CHECK_BYTES(cuda_read(cuda_context_of(the_device()), grid.address, 28), bytes + 1024, 28);
}

static void check_sampling(struct pinstage_texture_options options, CUDA_TEXTURE_DESC expected,
			   CUmodule module)
{
	const char *name = reference_name(PINSTAGE_IMAGE_3D, FETCH_FLOAT);
	struct pinstage_texture *texture =
		make_texture(make_pixels(PINSTAGE_IMAGE_3D, RGBA8), options);
	CUDA_TEXTURE_DESC object, named = { 0 };
	CUtexref reference;

	OK(pinstage_texture_bind_cuda(texture, module, name));
	OK(pinstage_texture_rebind(texture, make_pixels(PINSTAGE_IMAGE_3D, RGBA8)));
	CU_HERE(TexObjectGetTextureDesc(&object, texture_object(texture)));
	CU_HERE(ModuleGetTexRef(&reference, module, name));
	for (int axis = 0; axis < 3; axis++)
		CU_HERE(TexRefGetAddressMode(&named.addressMode[axis], reference, axis));
	CU_HERE(TexRefGetFilterMode(&named.filterMode, reference));
	CU_HERE(TexRefGetFlags(&named.flags, reference));
	CHECK_BYTES(&object, &expected, offsetof(CUDA_TEXTURE_DESC, maxAnisotropy));
	CHECK_BYTES(&named, &expected, offsetof(CUDA_TEXTURE_DESC, maxAnisotropy));
}

#define MODES(prefix, x, y, z)                  \
	{                                       \
		prefix##x, prefix##y, prefix##z \
	}

/* On a GPU, kernels show the same. */
TEST(cuda_texture, objects_and_references_are_given_the_drivers_words_for_the_options)
{
	CUmodule module;

	require_standin();
	require_cuda();
	module = load_kernels();
	check_sampling(TEXTURE(.flags = NORMALIZED, .filter = PINSTAGE_FILTER_LINEAR,
			       .address = MODES(PINSTAGE_ADDRESS_, MIRROR, BORDER, WRAP)),
		       (CUDA_TEXTURE_DESC){
			       .flags = CU_TRSF_NORMALIZED_COORDINATES,
			       .filterMode = CU_TR_FILTER_MODE_LINEAR,
			       .addressMode = MODES(CU_TR_ADDRESS_MODE_, MIRROR, BORDER, WRAP) },
		       module);
	check_sampling(TEXTURE(.flags = READ_INTEGER,
			       .address = MODES(PINSTAGE_ADDRESS_, CLAMP, CLAMP, BORDER)),
		       (CUDA_TEXTURE_DESC){
			       .flags = CU_TRSF_READ_AS_INTEGER,
			       .addressMode = MODES(CU_TR_ADDRESS_MODE_, CLAMP, CLAMP, BORDER) },
		       module);
}
