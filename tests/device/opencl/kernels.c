/* SPDX-License-Identifier: MIT */
/* What the caller's kernels see in images and shaped buffers after a load. */
#include "support/device/opencl.h"
#include "support/device/shaped.h"
#include "support/engine/setup.h"

#include <string.h>

#define WIDTH 37
#define HEIGHT 11
#define DEPTH 5
#define HEADER 13

extern const char grid_header[];
__asm__(".pushsection .rodata\n"
	"grid_header: .incbin \"include/pinstage/grid.h\"\n"
	".byte 0\n"
	".popsection");

static const char kernels[] =
	"#define X (int)get_global_id(0)\n"
	"#define Y (int)get_global_id(1)\n"
	"#define Z (int)get_global_id(2)\n"
	"#define NTH ((Z * get_global_size(1) + Y) * get_global_size(0) + X)\n"
	"#define READ(name, type, at)\\\n"
	"	kernel void name(global uint4 *out, read_only type image, uint how)\\\n"
	"	{\\\n"
	"		if (how == 'f')\\\n"
	"			out[NTH] = as_uint4(read_imagef(image, at));\\\n"
	"		else if (how == 'i')\\\n"
	"			out[NTH] = as_uint4(read_imagei(image, at));\\\n"
	"		else\\\n"
	"			out[NTH] = read_imageui(image, at);\\\n"
	"	}\n"
	"READ(read_1d, image1d_t, X)\n"
	"READ(read_1d_buffer, image1d_buffer_t, X)\n"
	"READ(read_1d_array, image1d_array_t, ((int2)(X, Y)))\n"
	"READ(read_2d, image2d_t, ((int2)(X, Y)))\n"
	"READ(read_2d_array, image2d_array_t, ((int4)(X, Y, Z, 0)))\n"
	"READ(read_3d, image3d_t, ((int4)(X, Y, Z, 0)))\n"
	"kernel void pack(global uchar *out, global const uchar *memory,\n"
	"		 struct pinstage_grid grid)\n"
	"{\n"
	"	for (ulong i = 0; i < grid.element_bytes; i++)\n"
	"		out[NTH * grid.element_bytes + i] =\n"
	"			memory[PINSTAGE_GRID_AT(grid, X, Y, Z) + i];\n"
	"}\n";

static const char *const readers[] = {
	[PINSTAGE_IMAGE_1D] = "read_1d",
	[PINSTAGE_IMAGE_1D_BUFFER] = "read_1d_buffer",
	[PINSTAGE_IMAGE_1D_ARRAY] = "read_1d_array",
	[PINSTAGE_IMAGE_2D] = "read_2d",
	[PINSTAGE_IMAGE_2D_ARRAY] = "read_2d_array",
	[PINSTAGE_IMAGE_3D] = "read_3d",
};

static const struct reading {
	struct pinstage_format format;
	const char *channels; /* in the order of memory */
	cl_uint how;
	bool required; /* of every device, by OpenCL 1.2 */
} readings[] = {
	{ { PINSTAGE_ORDER_RGBA, PINSTAGE_CHANNEL_UINT8 }, "rgba", 'u', true },
	{ { PINSTAGE_ORDER_RGBA, PINSTAGE_CHANNEL_INT16 }, "rgba", 'i', true },
	{ { PINSTAGE_ORDER_RGBA, PINSTAGE_CHANNEL_FLOAT }, "rgba", 'f', true },
	{ { PINSTAGE_ORDER_BGRA, PINSTAGE_CHANNEL_UNORM8 }, "bgra", 'f', true },
	{ { PINSTAGE_ORDER_R, PINSTAGE_CHANNEL_UINT32 }, "r", 'u', false },
	{ { PINSTAGE_ORDER_R, PINSTAGE_CHANNEL_FLOAT }, "r", 'f', false },
	{ { PINSTAGE_ORDER_RG, PINSTAGE_CHANNEL_INT8 }, "rg", 'i', false },
	{ { PINSTAGE_ORDER_A, PINSTAGE_CHANNEL_UNORM16 }, "a", 'f', false },
};

struct bench {
	struct setup setup;
	struct side_stream side;
	cl_context context;
	cl_program program;
};

static void release_program(void *program)
{
	CL(clReleaseProgram(program));
}

static void release_kernel(void *kernel)
{
	CL(clReleaseKernel(kernel));
}

static struct bench make_bench(void)
{
	struct bench bench = { .setup = make_setup(SMALLEST_QUEUE),
			       .side = opencl_make_stream(the_device(), 0) };
	const char *sources[] = { grid_header, kernels };
	char *log = own_memory(64 * KIB);
	cl_device_id id;
	cl_int status;

	OK(pinstage_device_get_opencl(the_device(), &bench.context, &id));
	bench.program =
		clCreateProgramWithSource(bench.context, COUNT(sources), sources, NULL, &status);
	CL(status);
	status = clBuildProgram(own(bench.program, release_program), 1, &id, "-cl-std=CL1.2", NULL,
				NULL);
	clGetProgramBuildInfo(bench.program, id, CL_PROGRAM_BUILD_LOG, 64 * KIB - 1, log, NULL);
	note_case("building: %s", log);
	CL(status);
	return bench;
}

/* Runs a kernel once for each element of the grid, and gives what it wrote. */
static void *run(const struct bench *bench, const char *name, struct pinstage_grid grid,
		 size_t out_each, cl_mem memory, const void *argument, size_t argument_size)
{
	size_t items[] = { grid.width, grid.height, grid.depth };
	size_t size = out_each * items[0] * items[1] * items[2];
	cl_mem out = opencl_make_memory(bench->context, size);
	cl_int status;
	cl_kernel kernel = clCreateKernel(bench->program, name, &status);

	CL(status);
	CL(clSetKernelArg(own(kernel, release_kernel), 0, sizeof(cl_mem), &out));
	CL(clSetKernelArg(kernel, 1, sizeof(cl_mem), &memory));
	CL(clSetKernelArg(kernel, 2, argument_size, argument));
	CL(clEnqueueNDRangeKernel(bench->side.native, kernel, 3, NULL, items, NULL, 0, NULL, NULL));
	return opencl_read(&bench->side, out, size);
}

/* Fills a buffer from the inside of a larger array, in which these elements lie. */
static void load_elements(const struct bench *bench, struct pinstage_buffer *buffer,
			  const uint8_t *elements)
{
	struct pinstage_grid grid = buffer_info(buffer).grid;
	uint64_t each = grid.element_bytes, row = each * (WIDTH + 3), plane = row * (HEIGHT + 2);
	struct sample *sample = make_sample(HEADER + plane * (DEPTH + 1));
	struct pinstage_extent extent = range(open_file(sample->path, 0), HEADER, buffer, 0, 0);

	for (uint64_t z = 0; z < grid.depth; z++)
		for (uint64_t y = 0; y < grid.height; y++)
			sample_write(sample, HEADER + (z + 1) * plane + (y + 1) * row + 2 * each,
				     elements + (z * grid.height + y) * grid.width * each,
				     grid.width * each);
	extent.file_shape = &SHAPE(.element_bytes = each, .width = WIDTH + 3, .height = HEIGHT + 2,
				   .depth = DEPTH + 1);
	extent.box = &BOX(.width = grid.width, .height = grid.height, .depth = grid.depth,
			  .source_x = 2, .source_y = 1, .source_z = 1);
	finish(start_load(&bench->setup, &extent, 1));
}

static double stored_value(uint32_t type, const void *channels, uint64_t nth)
{
	switch (type) {
	case PINSTAGE_CHANNEL_UNORM8:
		return ((const uint8_t *)channels)[nth] / 255.0;
	case PINSTAGE_CHANNEL_UNORM16:
		return ((const uint16_t *)channels)[nth] / 65535.0;
	case PINSTAGE_CHANNEL_INT8:
		return ((const int8_t *)channels)[nth];
	case PINSTAGE_CHANNEL_INT16:
		return ((const int16_t *)channels)[nth];
	case PINSTAGE_CHANNEL_UINT8:
		return ((const uint8_t *)channels)[nth];
	case PINSTAGE_CHANNEL_UINT32:
		return ((const uint32_t *)channels)[nth];
	default:
		return ((const float *)channels)[nth];
	}
}

static double seen_value(cl_uint how, const void *seen, uint64_t nth)
{
	if (how == 'f')
		return ((const float *)seen)[nth];
	if (how == 'i')
		return ((const int32_t *)seen)[nth];
	return ((const uint32_t *)seen)[nth];
}

static void check_pixels(const struct reading *reading, const void *stored, const void *seen,
			 uint64_t pixels)
{
	/* A few rounding errors, and far less than a step of 16 bits. */
	const double tolerance = 1e-6;
	uint64_t channels = strlen(reading->channels);

	for (uint64_t i = 0; i < pixels * channels; i++) {
		uint64_t pixel = i / channels,
			 lane = strcspn("rgba", (char[]){ reading->channels[i % channels], 0 });
		double expected = stored_value(reading->format.type, stored, i);
		double actual = seen_value(reading->how, seen, 4 * pixel + lane);

		if (!(actual >= expected - tolerance && actual <= expected + tolerance))
			fail(HERE("the kernel's pixels"), "%c of (%d, %d, %d) is %.9g, not %.9g",
			     "rgba"[lane], (int)(pixel % WIDTH), (int)(pixel / WIDTH % HEIGHT),
			     (int)(pixel / WIDTH / HEIGHT), actual, expected);
	}
}

static void read_an_image(const struct bench *bench, uint32_t type, const struct reading *reading)
{
	struct pinstage_image *image =
		create_image(shape_of_image(type, reading->format, WIDTH, HEIGHT, DEPTH),
			     MEMORY(.flags = PINSTAGE_MEMORY_DEVICE_READ_ONLY));
	struct pinstage_buffer_info info = buffer_info(pinstage_image_pixels(image));
	void *stored = make_random(info.bytes);
	cl_mem memory;

	/* A device may change floats that are not normal numbers. */
	for (uint64_t i = 0; reading->format.type == PINSTAGE_CHANNEL_FLOAT && i < info.bytes / 4;
	     i++)
		((float *)stored)[i] = (float)i / 4 - 99;
	load_elements(bench, pinstage_image_pixels(image), stored);
	OK(pinstage_image_get_opencl(image, &memory));
	check_pixels(reading, stored,
		     run(bench, readers[type], info.grid, sizeof(cl_uint4), memory, &reading->how,
			 sizeof(reading->how)),
		     info.bytes / info.grid.element_bytes);
}

TEST(opencl, kernels_read_every_type_of_image_and_see_the_pixels_of_the_file)
{
	struct bench bench;

	require_backend(PINSTAGE_BACKEND_OPENCL);
	bench = make_bench();
	for (uint32_t type = FIRST_IMAGE_TYPE; type <= LAST_IMAGE_TYPE; type++) {
		struct formats listed = formats_of(type, PINSTAGE_MEMORY_DEVICE_READ_ONLY);

		for (size_t i = 0; i < COUNT(readings); i++) {
			size_t scope = scope_open();

			note_case("%s, format %#x %#x", readers[type], readings[i].format.order,
				  readings[i].format.type);
			if (readings[i].required || formats_hold(listed, readings[i].format))
				read_an_image(&bench, type, &readings[i]);
			scope_close(scope);
		}
	}
}

/* The holder is the buffer whose cl_mem the kernel is given. */
static void index_a_buffer(const struct bench *bench, struct pinstage_buffer *buffer,
			   struct pinstage_buffer *holder)
{
	struct pinstage_grid grid = buffer_info(buffer).grid;
	uint64_t size = grid.element_bytes * WIDTH * HEIGHT * DEPTH;
	const uint8_t *elements = make_random(size);
	cl_mem memory;

	load_elements(bench, buffer, elements);
	OK(pinstage_buffer_get_opencl(holder, &memory));
	CHECK_BYTES(run(bench, "pack", grid, grid.element_bytes, memory, &grid, sizeof(grid)),
		    elements, size);
}

TEST(opencl, kernels_index_pitched_buffers_views_and_sub_buffers_by_their_grid)
{
	struct pinstage_shape shape =
		SHAPE(.element_bytes = 3, .width = WIDTH, .height = HEIGHT, .depth = DEPTH);
	struct pinstage_buffer *parent, *buffer;
	struct bench bench;

	require_backend(PINSTAGE_BACKEND_OPENCL);
	bench = make_bench();
	note_case("the default pitch");
	buffer = create_buffer(shape, NO_OPTIONS);
	index_a_buffer(&bench, buffer, buffer);

	note_case("a view");
	shape.row_pitch = 3 * WIDTH + 2;
	shape.plane_pitch = HEIGHT * shape.row_pitch + 7;
	parent = alloc_buffer(the_device(), MIB);
	buffer = make_view(parent, 101, shape, NO_OPTIONS);
	FAILS(pinstage_buffer_get_opencl(buffer, &(cl_mem){ NULL }), EINVAL);
	index_a_buffer(&bench, buffer, parent);

	note_case("a sub-buffer");
	buffer = make_view(parent, 3 * device_info(the_device()).alignment, shape,
			   MEMORY(.flags = PINSTAGE_MEMORY_SUB_BUFFER));
	index_a_buffer(&bench, buffer, buffer);

	note_case("a view of a sub-buffer");
	parent = make_view(parent, 64 * KIB, SHAPE(.width = 64 * KIB),
			   MEMORY(.flags = PINSTAGE_MEMORY_SUB_BUFFER));
	index_a_buffer(&bench, make_view(parent, 5, shape, NO_OPTIONS), parent);
}
