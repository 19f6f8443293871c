/* SPDX-License-Identifier: MIT */
/* The stand-in's checks of 3D copies, arrays and textures do fire. */
#include "support/cuda/fixture.h"
#include "support/device/standin.h"

static CUDA_MEMCPY3D copy;
static CUDA_RESOURCE_DESC resource;

/* Two planes of two rows of 16 bytes. The last row ends where the device's memory does. */
static void prepare_copy(void)
{
	copy = (CUDA_MEMCPY3D){ .srcMemoryType = CU_MEMORYTYPE_HOST,
				.srcHost = fixture.host,
				.srcPitch = 16,
				.srcHeight = 2,
				.dstMemoryType = CU_MEMORYTYPE_DEVICE,
				.dstDevice = fixture.device + SIZE - (3 * 32 + 16),
				.dstPitch = 32,
				.dstHeight = 2,
				.WidthInBytes = 16,
				.Height = 2,
				.Depth = 2 };
}

static CUarray make_array(size_t width, size_t height, unsigned flags)
{
	CUarray array;

	CU(Array3DCreate(&array, &(CUDA_ARRAY3D_DESCRIPTOR){ width, height, 2, CU_AD_FORMAT_FLOAT,
							     1, flags }));
	return array;
}

static void aim_at(CUarray array)
{
	copy.dstMemoryType = CU_MEMORYTYPE_ARRAY;
	copy.dstArray = array;
}

#define BAD_COPY(name, change)                 \
	static void name(void)                 \
	{                                      \
		prepare_copy();                \
		change;                        \
		cu.Memcpy3DAsync(&copy, NULL); \
	}

BAD_COPY(pass_the_end, copy.dstDevice++)
BAD_COPY(use_a_narrow_pitch, copy.srcPitch--)
BAD_COPY(use_a_wide_pitch, standin()->limit_pitch(31))
BAD_COPY(leave_the_height_out, copy.srcHeight = 0)
BAD_COPY(leave_the_depth_out, copy.Depth = 0)
BAD_COPY(leave_the_registration, copy.srcHost = fixture.host + SIZE - 63)
BAD_COPY(use_pageable_memory, copy.srcHost = fixture.host + SIZE)
BAD_COPY(overlap, (copy.srcMemoryType = CU_MEMORYTYPE_DEVICE, copy.srcDevice = copy.dstDevice - 63))
BAD_COPY(divide_an_element, (aim_at(make_array(8, 2, 0)), copy.dstXInBytes = 2))
BAD_COPY(take_layers_for_rows, aim_at(make_array(4, 0, CUDA_ARRAY3D_LAYERED)))

static void make_texture_object(void)
{
	CUDA_TEXTURE_DESC sampling = { .addressMode = { CU_TR_ADDRESS_MODE_CLAMP } };

	CU(TexObjectCreate(&(CUtexObject){ 0 }, &resource, &sampling, NULL));
}

static void view_rows(CUdeviceptr start, size_t pitch)
{
	resource = (CUDA_RESOURCE_DESC){ .resType = CU_RESOURCE_TYPE_PITCH2D,
					 .res.pitch2D = { start, CU_AD_FORMAT_FLOAT, 1, 4, 2,
							  pitch } };
	make_texture_object();
}

static void misalign_the_start(void)
{
	view_rows(fixture.device + 256, 32);
}

static void misalign_the_pitch(void)
{
	view_rows(fixture.device, 48);
}

static void free_memory_under_a_texture(void)
{
	view_rows(fixture.device, 32);
}

static void destroy_an_array_under_a_texture(void)
{
	resource.resType = CU_RESOURCE_TYPE_ARRAY;
	resource.res.array.hArray = make_array(4, 2, 0);
	make_texture_object();
	cu.ArrayDestroy(resource.res.array.hArray);
}

static void exceed_a_limit(void)
{
	make_array(16385, 1, 0);
}

static void leak_an_array(void)
{
	make_array(4, 2, 0);
}

TEST(standin, each_mistake_with_shaped_memory_aborts_with_its_own_message)
{
	require_standin();
	check_aborts(pass_the_end, "out of bounds");
	check_aborts(use_a_narrow_pitch, "too narrow");
	check_aborts(use_a_wide_pitch, "above the largest");
	check_aborts(leave_the_height_out, "too low");
	check_aborts(leave_the_depth_out, "a dimension is 0");
	check_aborts(leave_the_registration, "not inside one registration");
	check_aborts(use_pageable_memory, "not inside one registration");
	check_aborts(overlap, "the source and the destination overlap");
	check_aborts(divide_an_element, "not whole elements");
	check_aborts(take_layers_for_rows, "leave the array");
	check_aborts(misalign_the_start, "misaligned");
	check_aborts(misalign_the_pitch, "misaligned");
	check_aborts(free_memory_under_a_texture, "under a live texture object");
	check_aborts(destroy_an_array_under_a_texture, "under a live texture object");
	check_aborts(exceed_a_limit, "outside the limits");
	check_aborts(leak_an_array, "leaked arrays");
}

TEST(standin, a_3d_copy_writes_its_rows_and_leaves_the_gaps_poisoned)
{
	const uint8_t *bytes;

	require_standin();
	set_up_fixture();
	prepare_copy();
	for (int i = 0; i < 64; i++)
		fixture.host[i] = (uint8_t)i;
	CU(Memcpy3DAsync(&copy, NULL));
	bytes = cuda_read(fixture.context, copy.dstDevice, 3 * 32 + 16);
	for (int i = 0; i < 3 * 32 + 16; i++)
		CHECK_EQ(bytes[i], i % 32 < 16 ? i / 32 * 16 + i % 32 : STANDIN_POISON);
	tear_down_fixture();
}
