/* SPDX-License-Identifier: MIT */
/* Releasing what lives in host memory, while something else holds its cl_mem. */
#include "support/device/opencl.h"
#include "support/device/shaped.h"
#include "support/engine/setup.h"
#include "support/harness/leaks.h"
#include "support/harness/usage.h"
#include "support/memory/region.h"

#include <pthread.h>

#define SIZE (64 * KIB)

static struct pinstage_memory_options in_own_data(void)
{
	require_backend(PINSTAGE_BACKEND_OPENCL);
	return MEMORY(.flags = PINSTAGE_MEMORY_USE_HOST, .data = map_private(SIZE),
		      .data_bytes = SIZE);
}

static cl_mem retain(cl_mem memory)
{
	CL(clRetainMemObject(memory));
	return opencl_own_memory(memory);
}

static cl_mem handle_of(struct pinstage_buffer *buffer)
{
	cl_mem memory;

	OK(pinstage_buffer_get_opencl(buffer, &memory));
	return memory;
}

TEST(opencl_release, a_finished_transfer_into_a_released_wrap_does_not_hold_it_up)
{
	struct pinstage_memory_options options = in_own_data();
	struct pinstage_buffer *buffer = create_buffer(SHAPE(.width = SIZE), options), *wrap;
	struct setup setup = make_setup(SMALL_QUEUE);
	struct job job = make_load(&setup, SIZE);

	OK(pinstage_buffer_wrap_opencl(the_device(), handle_of(buffer), &wrap));
	job.extent.buffer = own_buffer(wrap);
	finish(start_load(&setup, &job.extent, 1));
	drop(wrap);
	CHECK_BUFFER(buffer, 0, job.bytes, SIZE);
	drop(buffer);
	/* The data is the caller's again, so another buffer can live in it. */
	create_buffer(SHAPE(.width = SIZE), options);
}

TEST(opencl_release, a_wrap_goes_on_working_after_the_buffer_that_made_its_cl_mem)
{
	struct pinstage_buffer *buffer = create_buffer(SHAPE(.width = SIZE), in_own_data()), *wrap;

	fill_buffer(buffer, 0, 7, SIZE);
	OK(pinstage_buffer_wrap_opencl(the_device(), handle_of(buffer), &wrap));
	own_buffer(wrap);
	drop(buffer);
	CHECK_FILLED(wrap, 0, 7, SIZE);
}

TEST(opencl_release, a_retained_sub_buffer_of_a_view_does_not_hold_it_up)
{
	struct pinstage_buffer *buffer = create_buffer(SHAPE(.width = SIZE), in_own_data());
	struct pinstage_buffer *view = make_view(buffer, 0, SHAPE(.width = KIB),
						 MEMORY(.flags = PINSTAGE_MEMORY_SUB_BUFFER));
	struct side_stream side = native()->make_stream(the_device());
	cl_mem kept = retain(handle_of(view));

	fill_buffer(view, 0, 7, KIB);
	drop(buffer);
	drop(view);
	CHECK_BYTES(opencl_read(&side, kept, KIB), make_filled(7, KIB), KIB);
}

TEST(opencl_release, a_retained_image_does_not_hold_it_up)
{
	const uint32_t types[] = { PINSTAGE_IMAGE_1D, PINSTAGE_IMAGE_1D_BUFFER };

	for (size_t i = 0; i < COUNT(types); i++) {
		struct pinstage_memory_options options = in_own_data();
		struct pinstage_image *image;
		size_t width = 0;
		cl_mem kept;

		begin_making_image(the_device(), types[i]);
		OK(pinstage_image_create(the_device(),
					 &SIZED(pinstage_image_shape, .type = types[i],
						.format = RGBA8, .width = KIB),
					 &options, &image));
		end_making_image(types[i]);
		OK(pinstage_image_get_opencl(image, &kept));
		retain(kept);
		pinstage_image_release(image);
		CL(clGetImageInfo(kept, CL_IMAGE_WIDTH, sizeof(width), &width, NULL));
		CHECK_EQ(width, KIB);
	}
}

static void *unblock_late(void *unused)
{
	for (int i = 0; i < 6; i++)
		pause_a_while();
	unblock_stream();
	return unused;
}

TEST(opencl_release, a_copy_on_a_stream_is_still_waited_for)
{
	struct pinstage_buffer *buffer = create_buffer(SHAPE(.width = SIZE), in_own_data());
	struct side_stream side = native()->make_stream(the_device());
	uint8_t *result = make_filled(0, SIZE);
	pthread_t opener;

	fill_buffer(buffer, 0, 7, SIZE);
	block_stream(&side);
	OK(pinstage_buffer_read(buffer, 0, result, SIZE, side.stream));
	CL(clFlush(side.native));
	CHECK_EQ(pthread_create(&opener, NULL, unblock_late, NULL), 0);
	drop(buffer);
	CHECK_BYTES(result, make_filled(7, SIZE), SIZE);
	CHECK_EQ(pthread_join(opener, NULL), 0);
}

TEST(opencl_release, a_regions_memory_stays_until_its_retained_wrap_has_gone)
{
	require_backend(PINSTAGE_BACKEND_OPENCL);
	struct pinstage_region *region = alloc_region(SIZE, ATTACHED);
	int64_t mapped = usage_now().mapped_bytes;
	cl_mem kept;

	OK(pinstage_region_get_opencl(region, &kept));
	retain(kept);
	drop(region);
	CHECK_EQ(usage_now().mapped_bytes, mapped);
	drop(kept);
	EVENTUALLY(usage_now().mapped_bytes == mapped - (int64_t)SIZE);
}
