/* SPDX-License-Identifier: MIT */
/* A kernel finds the elements of a buffer through struct pinstage_grid, which it takes by value. */
#include "support/cuda/kernels.h"
#include "support/cuda/shaped.h"

#include <string.h>

#define ELEMENT UINT64_C(8)
#define VOLUME SHAPE(.element_bytes = ELEMENT, .width = 70, .height = 9, .depth = 5)

/* The shape has its pitches in full. */
static void reference_stamp(uint8_t *bytes, struct pinstage_shape shape)
{
	for (uint64_t z = 0; z < shape.depth; z++) {
		for (uint64_t y = 0; y < shape.height; y++) {
			for (uint64_t x = 0; x < shape.width; x++) {
				uint8_t *at = bytes + z * shape.plane_pitch + y * shape.row_pitch +
					      x * shape.element_bytes;
				uint32_t word;

				memcpy(&word, at, sizeof(word));
				word += STAMP(x, y, z);
				memcpy(at, &word, sizeof(word));
			}
		}
	}
}

static void stamp_a_buffer_and_a_view(CUmodule module, uint64_t flags)
{
	struct pinstage_buffer *buffer = create_buffer(VOLUME, MEMORY(.flags = flags));
	struct pinstage_buffer_info info = buffer_info(buffer);
	struct pinstage_shape shape = VOLUME;
	uint8_t *expected = make_random(info.bytes);
	uint64_t corner = info.grid.plane_pitch + 2 * info.grid.row_pitch + 3 * ELEMENT;

	note_case("a buffer with flags %#x", (unsigned)flags);
	shape.row_pitch = info.grid.row_pitch;
	shape.plane_pitch = info.grid.plane_pitch;
	OK(pinstage_buffer_write(buffer, 0, expected, info.bytes, NULL));
	run_stamp(module, info.grid);
	reference_stamp(expected, shape);
	CHECK_BUFFER(buffer, 0, expected, info.bytes);

	note_case("a view of a buffer with flags %#x", (unsigned)flags);
	shape.width = 33;
	shape.height = 4;
	shape.depth = 3;
	run_stamp(module, buffer_info(make_view(buffer, corner, shape, NO_OPTIONS)).grid);
	reference_stamp(expected + corner, shape);
	CHECK_BUFFER(buffer, 0, expected, info.bytes);
}

static void stamp_the_callers_data(CUmodule module)
{
	struct pinstage_shape shape = VOLUME;
	uint64_t row_pitch = 73 * ELEMENT, plane_pitch = 10 * row_pitch + ELEMENT;
	uint64_t size = shape.depth * plane_pitch;
	uint8_t *data = make_random(size), *expected = memcpy(own_memory(size), data, size);
	struct pinstage_buffer *buffer = create_buffer(
		shape, MEMORY(.flags = PINSTAGE_MEMORY_USE_HOST, .data = data, .data_bytes = size,
			      .data_row_pitch = row_pitch, .data_plane_pitch = plane_pitch));

	note_case("the caller's data");
	shape.row_pitch = row_pitch;
	shape.plane_pitch = plane_pitch;
	run_stamp(module, buffer_info(buffer).grid);
	reference_stamp(expected, shape);
	CHECK_BUFFER(buffer, 0, expected, pinstage_buffer_size(buffer));
	drop(buffer);
	CHECK_BYTES(data, expected, size);
}

TEST(cuda_grid, a_kernel_writes_each_element_of_a_buffer_a_view_or_host_memory_and_nothing_else)
{
	CUmodule module;

	require_kernels();
	module = load_kernels();
	stamp_a_buffer_and_a_view(module, 0);
	stamp_a_buffer_and_a_view(module, PINSTAGE_MEMORY_ALLOC_HOST);
	stamp_the_callers_data(module);
}
