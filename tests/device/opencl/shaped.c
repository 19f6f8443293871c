/* SPDX-License-Identifier: MIT */
/* Flags, sub-buffers and images, as OpenCL itself sees them. */
#include "support/device/shaped.h"
#include "support/device/opencl.h"
#include "support/files/sample.h"
#include "support/harness/leaks.h"
#include "support/memory/mappings.h"

#include <string.h>

#define SIZE 256
#define SQUARE_IMAGE shape_of_image(PINSTAGE_IMAGE_2D, RGBA8, 8, 8, 1)
#define ACCESS_FLAGS                                                                             \
	(CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_WRITE_ONLY | \
	 CL_MEM_HOST_NO_ACCESS)

static const struct {
	uint64_t ours;
	cl_mem_flags theirs;
} accesses[] = {
	{ 0, 0 },
	{ PINSTAGE_MEMORY_DEVICE_READ_ONLY, CL_MEM_READ_ONLY },
	{ PINSTAGE_MEMORY_DEVICE_WRITE_ONLY, CL_MEM_WRITE_ONLY },
	{ PINSTAGE_MEMORY_HOST_READ_ONLY, CL_MEM_HOST_READ_ONLY },
	{ PINSTAGE_MEMORY_HOST_WRITE_ONLY, CL_MEM_HOST_WRITE_ONLY },
	{ PINSTAGE_MEMORY_HOST_NO_ACCESS, CL_MEM_HOST_NO_ACCESS },
};

static cl_mem memory_of(const struct pinstage_buffer *buffer)
{
	cl_mem memory;

	OK(pinstage_buffer_get_opencl(buffer, &memory));
	return memory;
}

static cl_mem memory_of_image(const struct pinstage_image *image)
{
	cl_mem memory;

	OK(pinstage_image_get_opencl(image, &memory));
	return memory;
}

/* For what is the size of a pointer or of cl_mem_flags. */
static uint64_t ask(cl_mem memory, cl_mem_info name)
{
	uint64_t value = 0;

	CL(clGetMemObjectInfo(memory, name, sizeof(value), &value, NULL));
	return value;
}

static cl_mem make_native_image(cl_context context, cl_mem_flags flags,
				struct pinstage_image_shape shape)
{
	static const cl_mem_object_type types[] = {
		[PINSTAGE_IMAGE_1D] = CL_MEM_OBJECT_IMAGE1D,
		[PINSTAGE_IMAGE_1D_BUFFER] = CL_MEM_OBJECT_IMAGE1D_BUFFER,
		[PINSTAGE_IMAGE_1D_ARRAY] = CL_MEM_OBJECT_IMAGE1D_ARRAY,
		[PINSTAGE_IMAGE_2D] = CL_MEM_OBJECT_IMAGE2D,
		[PINSTAGE_IMAGE_2D_ARRAY] = CL_MEM_OBJECT_IMAGE2D_ARRAY,
		[PINSTAGE_IMAGE_3D] = CL_MEM_OBJECT_IMAGE3D,
	};
	cl_image_desc description = { .image_type = types[shape.type], .image_width = shape.width };
	cl_image_format format = { shape.format.order, shape.format.type };
	cl_mem memory;

	if (shape.type == PINSTAGE_IMAGE_1D_BUFFER)
		description.buffer =
			opencl_make_memory(context, shape.width * pixel_bytes(shape.format));
	else if (shape.type == PINSTAGE_IMAGE_1D_ARRAY)
		description.image_array_size = shape.height;
	else if (image_has_rows(shape.type))
		description.image_height = shape.height;
	if (shape.type == PINSTAGE_IMAGE_2D_ARRAY)
		description.image_array_size = shape.depth;
	else if (shape.type == PINSTAGE_IMAGE_3D)
		description.image_depth = shape.depth;
	begin_making_image(the_device(), shape.type);
	memory = clCreateImage(context, flags, &format, &description, NULL, NULL);
	end_making_image(shape.type);
	return opencl_own_memory(memory);
}

static struct pinstage_image *wrap_image(struct pinstage_device *device, cl_mem memory,
					 struct pinstage_memory_options options)
{
	struct pinstage_image *image;

	OK(pinstage_image_wrap_opencl(device, memory, &options, &image));
	return own_image(image);
}

static void pass_access(uint64_t ours, cl_mem_flags theirs)
{
	struct pinstage_buffer *buffer = create_buffer(SHAPE(.width = SIZE), MEMORY(.flags = ours));
	cl_context context = opencl_context_of(the_device());
	cl_mem memory;

	CHECK_EQ(ask(memory_of(buffer), CL_MEM_FLAGS) & ACCESS_FLAGS, theirs);
	buffer = make_view(alloc_buffer(the_device(), SIZE), 0, SHAPE(.width = 1),
			   MEMORY(.flags = ours | PINSTAGE_MEMORY_SUB_BUFFER));
	CHECK_EQ(ask(memory_of(buffer), CL_MEM_FLAGS) & ACCESS_FLAGS, theirs);
	memory = memory_of_image(create_image(SQUARE_IMAGE, MEMORY(.flags = ours)));
	CHECK_EQ(ask(memory, CL_MEM_FLAGS) & ACCESS_FLAGS, theirs);

	memory = opencl_own_memory(clCreateBuffer(context, theirs, SIZE, NULL, NULL));
	OK(pinstage_buffer_wrap_opencl(the_device(), memory, &buffer));
	CHECK_EQ(buffer_info(own_buffer(buffer)).flags, ours);
	memory = make_native_image(context, theirs, SQUARE_IMAGE);
	buffer = pinstage_image_pixels(wrap_image(the_device(), memory, NO_OPTIONS));
	CHECK_EQ(buffer_info(buffer).flags, ours);
}

TEST(opencl, flags_reach_the_cl_mem_and_are_read_from_a_wrapped_one)
{
	uint8_t *data = map_private(SIZE);
	struct pinstage_buffer *buffer;
	cl_mem memory;

	require_backend(PINSTAGE_BACKEND_OPENCL);
	for (size_t i = 0; i < COUNT(accesses); i++) {
		note_case("access %zu", i);
		pass_access(accesses[i].ours, accesses[i].theirs);
	}
	note_case("where it lives");
	buffer = create_buffer(SHAPE(.width = SIZE), MEMORY(.flags = PINSTAGE_MEMORY_ALLOC_HOST));
	CHECK(ask(memory_of(buffer), CL_MEM_FLAGS) & CL_MEM_ALLOC_HOST_PTR);
	buffer = create_buffer(SHAPE(.width = SIZE), MEMORY(.flags = PINSTAGE_MEMORY_USE_HOST,
							    .data = data, .data_bytes = SIZE));
	CHECK(ask(memory_of(buffer), CL_MEM_FLAGS) & CL_MEM_USE_HOST_PTR);
	CHECK_EQ(ask(memory_of(buffer), CL_MEM_HOST_PTR), (uintptr_t)data);

	note_case("a sub-buffer");
	buffer = alloc_buffer(the_device(), MIB);
	memory = memory_of(make_view(buffer, 64 * KIB, SHAPE(.width = SIZE),
				     MEMORY(.flags = PINSTAGE_MEMORY_SUB_BUFFER)));
	CHECK_EQ(ask(memory, CL_MEM_ASSOCIATED_MEMOBJECT), (uintptr_t)memory_of(buffer));
	CHECK_EQ(ask(memory, CL_MEM_OFFSET), 64 * KIB);
	CHECK_EQ(ask(memory, CL_MEM_SIZE), SIZE);
}

static void wrap_a_type(uint32_t type, const struct side_stream *side)
{
	const struct pinstage_format format = { PINSTAGE_ORDER_RGBA, PINSTAGE_CHANNEL_UINT16 };
	struct pinstage_image_shape shape = shape_of_image(type, format, 7, 5, 3);
	size_t origin[3] = { 0 }, region[] = { shape.width, shape.height, shape.depth };
	uint64_t size = 8 * shape.width * shape.height * shape.depth;
	cl_mem memory = make_native_image(opencl_context_of(the_device()), 0, shape);
	struct pinstage_image *image =
		wrap_image(the_device(), memory,
			   MEMORY(.flags = PINSTAGE_MEMORY_HOST_WRITE_ONLY, .label = "theirs"));
	struct pinstage_buffer *pixels = pinstage_image_pixels(image);
	uint8_t *bytes = make_random(size), *result = own_memory(size);

	drop(memory);
	CHECK(memory_of_image(image) == memory);
	check_image_shape(image, shape);
	OK(pinstage_image_query(image, &shape));
	CHECK(!shape.buffer);
	FAILS(pinstage_buffer_read(pixels, 0, result, size, NULL), EACCES);
	MENTIONS("theirs");
	OK(pinstage_buffer_write(pixels, 0, bytes, size, NULL));
	CL(clEnqueueReadImage(side->native, memory, CL_TRUE, origin, region, 0, 0, result, 0, NULL,
			      NULL));
	CHECK_BYTES(result, bytes, size);
}

TEST(opencl, an_image_of_any_type_is_wrapped_with_its_shape_and_outlives_the_callers_handle)
{
	struct pinstage_image *image = NULL;
	struct side_stream side;
	cl_context context;
	cl_mem memory;

	require_backend(PINSTAGE_BACKEND_OPENCL);
	side = opencl_make_stream(the_device(), 0);
	for (uint32_t type = FIRST_IMAGE_TYPE; type <= LAST_IMAGE_TYPE; type++) {
		note_case("type %u", type);
		wrap_a_type(type, &side);
	}
	note_case("refusals");
	context = opencl_context_of(the_device());
	FAILS(pinstage_image_wrap_opencl(the_device(), opencl_make_memory(context, 1), NULL,
					 &image),
	      EINVAL);
	MENTIONS("buffer");
	memory = make_native_image(context, CL_MEM_READ_ONLY, SQUARE_IMAGE);
	FAILS(pinstage_image_wrap_opencl(the_device(), memory,
					 &MEMORY(.flags = PINSTAGE_MEMORY_DEVICE_WRITE_ONLY),
					 &image),
	      EINVAL);
	FAILS(pinstage_image_wrap_opencl(open_device("host"), memory, NULL, &image), EINVAL);
	FAILS(pinstage_image_wrap_opencl(native()->make_foreign_device(), memory, NULL, &image),
	      EXDEV);
	CHECK(!image);
}

static void refuse_buffer(struct pinstage_image_shape shape, struct pinstage_buffer *buffer,
			  uint64_t flags, int errnum)
{
	struct pinstage_image *image;

	shape.buffer = buffer;
	FAILS(pinstage_image_create(the_device(), &shape, &MEMORY(.flags = flags), &image), errnum);
}

TEST(opencl, a_buffer_image_is_the_start_of_its_buffer_and_keeps_that_alive)
{
	struct pinstage_image_shape shape =
		shape_of_image(PINSTAGE_IMAGE_1D_BUFFER, RGBA8, 50, 1, 1);
	struct pinstage_buffer *buffer, *pixels;
	uint8_t *bytes = make_random(SIZE);
	struct pinstage_image *image;

	require_backend(PINSTAGE_BACKEND_OPENCL);
	buffer = create_buffer(SHAPE(.width = SIZE),
			       MEMORY(.flags = PINSTAGE_MEMORY_DEVICE_READ_ONLY));
	refuse_buffer(shape, buffer, PINSTAGE_MEMORY_DEVICE_WRITE_ONLY, EINVAL);
	refuse_buffer(shape, make_view(buffer, 4, SHAPE(.width = 200), NO_OPTIONS), 0, EINVAL);
	refuse_buffer(shape, alloc_buffer(native()->make_foreign_device(), SIZE), 0, EXDEV);
	refuse_buffer(shape, alloc_buffer(the_device(), 199), 0, ERANGE);
	MENTIONS_NUMBER(199);

	buffer = shape.buffer = create_buffer(
		SHAPE(.width = SIZE),
		MEMORY(.flags = PINSTAGE_MEMORY_DEVICE_READ_ONLY | PINSTAGE_MEMORY_COPY_HOST,
		       .data = bytes, .data_bytes = SIZE));
	image = create_image(shape, NO_OPTIONS);
	pixels = pinstage_image_pixels(image);
	drop(buffer);
	CHECK_EQ(buffer_info(pixels).flags, PINSTAGE_MEMORY_DEVICE_READ_ONLY);
	CHECK_BUFFER(pixels, 0, bytes, 200);
	fill_buffer(pixels, 40, 0x11, 160);
	memset(bytes + 40, 0x11, 160);
	shape.buffer = NULL;
	OK(pinstage_image_query(image, &shape));
	CHECK(shape.buffer == buffer);
	CHECK_BUFFER(shape.buffer, 0, bytes, SIZE);
}

TEST(opencl, a_renderbuffer_is_refused_with_the_reason_where_opengl_shares_nothing)
{
	char *extensions = own_memory(64 * KIB);
	struct pinstage_image *image = NULL;

	require_backend(PINSTAGE_BACKEND_OPENCL);
	CL(clGetDeviceInfo(opencl_default_device(), CL_DEVICE_EXTENSIONS, 64 * KIB - 1, extensions,
			   NULL));
	FAILS(pinstage_image_wrap_renderbuffer_opencl(the_device(), 1, NULL, &image), ENOTSUP);
	MENTIONS(strstr(extensions, "cl_khr_gl_sharing") ? "context" : "cl_khr_gl_sharing");
	FAILS(pinstage_image_wrap_renderbuffer_opencl(open_device("host"), 1, NULL, &image),
	      EINVAL);
	CHECK(!image);
}
