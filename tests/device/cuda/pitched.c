/* SPDX-License-Identifier: MIT */
/* Pitched memory on the device and on the host, checked through the driver. */
#include "support/cuda/shaped.h"
#include "support/device/standin.h"
#include "support/memory/region.h"

#include <string.h>

#include <sys/mman.h>

#define ROWS SHAPE(.element_bytes = 4, .width = 100, .height = 7, .depth = 3)
#define ROWS_BYTES (UINT64_C(400) * 7 * 3)
#define USING(memory) \
	MEMORY(.flags = PINSTAGE_MEMORY_USE_HOST, .data = (memory), .data_bytes = ROWS_BYTES)

static void check_default_pitch(uint64_t element_bytes, uint64_t width)
{
	struct pinstage_buffer *buffer = create_buffer(
		SHAPE(.element_bytes = element_bytes, .width = width, .height = 3, .depth = 2),
		NO_OPTIONS);
	struct pinstage_grid grid = buffer_info(buffer).grid;
	CUdeviceptr pointer;
	size_t pitch;

	note_case("%d elements of %d bytes", (int)width, (int)element_bytes);
	CU_HERE(MemAllocPitch(&pointer, &pitch, element_bytes * width, 6, 16));
	CU_HERE(MemFree(pointer));
	CHECK_EQ(grid.row_pitch, pitch);
	CHECK_EQ(grid.plane_pitch, 3 * pitch);
	CHECK_EQ(grid.address, cuda_pointer_of(buffer));
}

/* Row by row, because the gaps can be gigabytes. */
static void check_rows(const struct pinstage_buffer *buffer, const uint8_t *packed)
{
	struct pinstage_grid grid = buffer_info(buffer).grid;
	uint64_t row = grid.width * grid.element_bytes;

	for (uint64_t i = 0; i < grid.height * grid.depth; i++)
		CHECK_BYTES(cuda_read(cuda_context_of(the_device()),
				      PINSTAGE_GRID_AT(grid, 0, i % grid.height, i / grid.height),
				      row),
			    packed + i * row, row);
}

static void move_rows_every_way(struct pinstage_shape shape)
{
	size_t scope = scope_open();
	uint64_t size = shape.element_bytes * shape.width * shape.height * shape.depth;
	struct pinstage_buffer *buffer = create_buffer(shape, NO_OPTIONS);
	struct pinstage_buffer *linear = make_buffer_holding(make_random(size), size);
	struct setup setup = make_setup(ONE_LANE);
	struct sample *sample = make_sample(size + 3);
	struct pinstage_extent extent = whole_array(open_file(sample->path, 0), 3, buffer);
	uint8_t *bytes = make_random(size), *back = own_memory(size);

	note_case("rows of %d elements, pitches of %lld and %lld", (int)shape.width,
		  (long long)shape.row_pitch, (long long)shape.plane_pitch);
	OK(pinstage_buffer_write_box(buffer, NULL, bytes, NULL, NULL));
	check_rows(buffer, bytes);
	OK(pinstage_buffer_read_box(buffer, NULL, back, NULL, NULL));
	CHECK_BYTES(back, bytes, size);
	OK(pinstage_buffer_copy(buffer, linear, NULL, NULL));
	check_rows(buffer, cuda_read_rows(linear));
	finish(start_load(&setup, &extent, 1));
	check_rows(buffer, sample->bytes + 3);
	scope_close(scope);
}

static void copy_into_an_array(uint64_t row_pitch)
{
	struct pinstage_shape shape =
		SHAPE(.element_bytes = 4, .width = 25, .height = 2, .row_pitch = row_pitch);
	struct pinstage_buffer *rows =
		make_view(alloc_buffer(the_device(), row_pitch + 100), 0, shape, NO_OPTIONS);
	struct pinstage_image *image =
		create_image(shape_of_image(PINSTAGE_IMAGE_2D, RGBA8, 25, 2, 1), NO_OPTIONS);
	const uint8_t *bytes = make_random(200);

	note_case("into an array, and back");
	OK(pinstage_buffer_write_box(rows, NULL, bytes, NULL, NULL));
	OK(pinstage_buffer_copy(pinstage_image_pixels(image), rows, NULL, NULL));
	CHECK_BYTES(cuda_read_array(cuda_array_of(image)), bytes, 200);
	bytes = make_random(200);
	cuda_write_array(cuda_array_of(image), bytes);
	OK(pinstage_buffer_copy(rows, pinstage_image_pixels(image), NULL, NULL));
	check_rows(rows, bytes);
}

TEST(cuda_pitched, the_default_pitch_is_the_drivers_and_one_above_its_largest_still_works)
{
	static const uint64_t elements[] = { 1, 3, 4, 16 }, widths[] = { 1, 128, 513, 70001 };
	uint64_t too_wide;

	require_cuda();
	for (size_t i = 0; i < COUNT(elements) * COUNT(widths); i++)
		check_default_pitch(elements[i % COUNT(elements)], widths[i / COUNT(elements)]);
	too_wide = ATTRIBUTE(MAX_PITCH) + 1;
	move_rows_every_way(SHAPE(.element_bytes = 4, .width = 25, .height = 2, .depth = 1,
				  .row_pitch = too_wide));
	copy_into_an_array(too_wide);
}

TEST(cuda_pitched, rows_and_planes_on_either_side_of_a_low_largest_pitch_arrive)
{
	static const struct {
		uint64_t width, height, row_pitch, plane_pitch;
	} cases[] = {
		{ 25, 3, 4096, 0 },    { 25, 3, 4097, 0 },    { 25, 1, 100, 5000 },
		{ 25, 3, 100, 5001 },  { 1024, 3, 0, 0 },     { 1025, 3, 0, 0 },
		{ 3000, 2, 12004, 0 }, { 25, 50, 100, 5100 },
	};

	require_standin()->limit_pitch(4096);
	require_cuda();
	for (size_t i = 0; i < COUNT(cases); i++)
		move_rows_every_way(SHAPE(.element_bytes = 4, .width = cases[i].width,
					  .height = cases[i].height, .depth = 2,
					  .row_pitch = cases[i].row_pitch,
					  .plane_pitch = cases[i].plane_pitch));
}

/* Where kernels find host memory; 0 if they cannot. */
static CUdeviceptr mapped_at(void *data)
{
	CUdeviceptr pointer;
	CUresult result;

	CU(CtxPushCurrent(cuda_context_of(the_device())));
	result = cu.MemHostGetDevicePointer(&pointer, data, 0);
	CU(CtxPopCurrent(&(CUcontext){ NULL }));
	return result == CUDA_SUCCESS ? pointer : 0;
}

static void live_in(uint8_t *data)
{
	const uint8_t *before = memcpy(data, make_random(ROWS_BYTES), ROWS_BYTES);
	const uint8_t *after = make_random(ROWS_BYTES);
	struct pinstage_buffer *buffer = create_buffer(ROWS, USING(data));

	CHECK_EQ(cuda_pointer_of(buffer), mapped_at(data));
	CHECK_BYTES(cuda_read_rows(buffer), before, ROWS_BYTES);
	OK(pinstage_buffer_write_box(buffer, NULL, after, NULL, NULL));
	drop(buffer);
	CHECK_BYTES(data, after, ROWS_BYTES);
}

static void use_pageable_memory(void)
{
	uint8_t *data = (uint8_t *)own_memory(ROWS_BYTES + 4) + 4;

	note_case("pageable memory");
	live_in(data);
	/* The library has given its registration up, or this one would overlap it. */
	CU_HERE(MemHostRegister(data, ROWS_BYTES, CU_MEMHOSTREGISTER_DEVICEMAP));
	note_case("memory that the caller has registered");
	live_in(data);
	CU_HERE(MemHostUnregister(data));
}

static void use_the_same_data_twice(void)
{
	uint8_t *data = make_random(ROWS_BYTES);
	struct pinstage_buffer *first = create_buffer(ROWS, USING(data)), *second;

	note_case("a second buffer in the same data");
	FAILS(pinstage_buffer_create(the_device(), &ROWS, &USING(data), &second), EEXIST);
	CHECK_EQ(cuda_pointer_of(first), mapped_at(data));
	drop(first);
	live_in(data);
}

static void use_part_of_a_region(void)
{
	struct pinstage_region *region =
		alloc_region(MIB, REGION_OPTIONS(.flags = PINSTAGE_REGION_DEVICE_MAPPED,
						 .device = the_device()));
	uint8_t *data = (uint8_t *)pinstage_region_data(region) + 5004;
	CUdeviceptr start;

	note_case("part of a mapped region");
	live_in(data);
	OK(pinstage_region_get_cuda(region, NULL, &start));
	CHECK_EQ(mapped_at(data), start + 5004);
}

static void refuse_half_registered_memory(void)
{
	static _Alignas(4096) uint8_t data[ROWS_BYTES];
	struct pinstage_buffer *buffer;

	if (standin())
		standin()->expect_overlaps(true);
	for (uint64_t start = 0; start <= 4096; start += 4096) {
		note_case("a page at %d is registered", (int)start);
		CU_HERE(MemHostRegister(data + start, 4096, CU_MEMHOSTREGISTER_DEVICEMAP));
		FAILS(pinstage_buffer_create(the_device(), &ROWS, &USING(data), &buffer), EEXIST);
		CU_HERE(MemHostUnregister(data + start));
	}
}

/* The driver may allow either of these, where it has one address space with the host. */
static void explain_memory_that_kernels_cannot_write(void)
{
	struct pinstage_region *region = alloc_region(MIB, REGION_OPTIONS(.device = the_device()));
	uint8_t *data = map_private(ROWS_BYTES);
	struct pinstage_buffer *buffer;

	if (!standin())
		return;
	note_case("a region that is not mapped");
	FAILS(pinstage_buffer_create(the_device(), &ROWS, &USING(pinstage_region_data(region)),
				     &buffer),
	      EINVAL);
	MENTIONS("DEVICE_MAPPED");
	note_case("read-only data");
	CHECK_EQ(mprotect(data, ROWS_BYTES, PROT_READ), 0);
	FAILS(pinstage_buffer_create(the_device(), &ROWS, &USING(data), &buffer), EACCES);
}

static void allocate_on_the_host(void)
{
	uint8_t *bytes = make_random(ROWS_BYTES);
	struct pinstage_buffer *buffer = create_buffer(
		ROWS, MEMORY(.flags = PINSTAGE_MEMORY_ALLOC_HOST | PINSTAGE_MEMORY_COPY_HOST,
			     .data = bytes, .data_bytes = ROWS_BYTES));
	unsigned type = 0;

	note_case("the driver's host memory");
	CU_HERE(PointerGetAttributes(1, &(CUpointer_attribute){ CU_POINTER_ATTRIBUTE_MEMORY_TYPE },
				     &(void *){ &type }, cuda_pointer_of(buffer)));
	CHECK_EQ(type, CU_MEMORYTYPE_HOST);
	CHECK_BYTES(cuda_read_rows(buffer), bytes, ROWS_BYTES);
}

TEST(cuda_pitched, a_buffer_in_host_memory_is_mapped_and_leaves_registrations_as_it_found_them)
{
	require_cuda();
	use_pageable_memory();
	use_part_of_a_region();
	use_the_same_data_twice();
	refuse_half_registered_memory();
	explain_memory_that_kernels_cannot_write();
	allocate_on_the_host();
}

/* A few slots long, in rows that divide neither a slot nor a page. */
static void load_behind_a_header(const struct setup *setup, uint32_t type, uint64_t header)
{
	size_t scope = scope_open();
	struct pinstage_image_shape shape = shape_of_image(type, FORMAT(RGBA, FLOAT), 301,
							   image_has_planes(type) ? 67 : 737, 11);
	struct pinstage_image *image = create_image(shape, NO_OPTIONS);
	struct pinstage_buffer *pitched =
		create_buffer(SHAPE(.element_bytes = 16, .width = shape.width,
				    .height = shape.height, .depth = shape.depth),
			      NO_OPTIONS);
	uint64_t size = pinstage_buffer_size(pinstage_image_pixels(image));
	struct sample *sample = make_sample(header + size);
	struct pinstage_file *file = open_file(sample->path, setup->file_flags);
	struct pinstage_extent extents[] = { whole_array(file, header,
							 pinstage_image_pixels(image)),
					     whole_array(file, header, pitched) };

	note_case("type %u behind %d bytes", type, (int)header);
	CHECK_EQ(finish(start_load(setup, extents, COUNT(extents))).total_bytes, 2 * size);
	CHECK_BYTES(cuda_read_array(cuda_array_of(image)), sample->bytes + header, size);
	CHECK_BYTES(cuda_read_rows(pitched), sample->bytes + header, size);
	scope_close(scope);
}

static void load_every_type(const struct setup *setup)
{
	load_behind_a_header(setup, PINSTAGE_IMAGE_1D, 7);
	load_behind_a_header(setup, PINSTAGE_IMAGE_1D_ARRAY, 82);
	load_behind_a_header(setup, PINSTAGE_IMAGE_2D, 4099);
	load_behind_a_header(setup, PINSTAGE_IMAGE_2D_ARRAY, 4096);
	load_behind_a_header(setup, PINSTAGE_IMAGE_3D, 1);
}

TEST(cuda_pitched, loads_behind_odd_headers_fill_pitched_buffers_and_arrays_on_every_route)
{
	require_cuda();
	for_each_engine_and_route(SMALL_QUEUE, load_every_type);
}

TEST(cuda_pitched, those_loads_also_arrive_where_the_driver_takes_only_small_registrations)
{
	require_standin()->limit_registrations(MIB);
	require_cuda();
	for_each_engine_and_route(ONE_LANE, load_every_type);
}
