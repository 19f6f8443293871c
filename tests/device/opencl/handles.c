/* SPDX-License-Identifier: MIT */
/* The caller's own OpenCL contexts, memory and command-queues. */
#include "support/device/opencl.h"
#include "support/engine/setup.h"
#include "support/harness/scope.h"

#include <string.h>

#define SIZE (2 * MIB)

static struct pinstage_buffer *wrap_memory(struct pinstage_device *device, cl_mem memory)
{
	struct pinstage_buffer *buffer;

	OK(pinstage_buffer_wrap_opencl(device, memory, &buffer));
	return own_buffer(buffer);
}

TEST(opencl, a_device_opened_by_name_is_the_first_gpu_and_has_a_context_of_its_own)
{
	struct pinstage_device_info info;
	cl_ulong memory, largest;
	char model[256];
	cl_device_id id;
	cl_mem none;

	require_backend(PINSTAGE_BACKEND_OPENCL);
	info = device_info(the_device());
	OK(pinstage_device_get_opencl(the_device(), NULL, &id));
	CHECK(id == opencl_default_device());
	CL(clGetDeviceInfo(id, CL_DEVICE_NAME, sizeof(model), model, NULL));
	CL(clGetDeviceInfo(id, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof(memory), &memory, NULL));
	CL(clGetDeviceInfo(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof(largest), &largest, NULL));
	CHECK(strcmp(info.model, model) == 0);
	CHECK_EQ(info.memory_bytes, memory);
	CHECK_EQ(info.max_buffer_bytes, largest);
	CHECK(opencl_context_of(open_device("opencl")) != opencl_context_of(the_device()));
	OK(pinstage_buffer_get_opencl(alloc_buffer(the_device(), 0), &none));
	CHECK(!none);
}

TEST(opencl, wraps_keep_working_after_the_caller_releases_its_handles)
{
	struct pinstage_device *device;
	struct pinstage_buffer *buffer;
	struct side_stream side;
	struct setup setup;
	cl_context context;
	cl_mem memory, lent;

	require_backend(PINSTAGE_BACKEND_OPENCL);
	context = opencl_make_context();
	memory = opencl_make_memory(context, SIZE);
	OK(pinstage_device_wrap_opencl(context, opencl_default_device(), &device));
	CHECK(opencl_context_of(own_device(device)) == context);
	buffer = wrap_memory(device, memory);
	OK(pinstage_buffer_get_opencl(buffer, &lent));
	CHECK(lent == memory);
	side = opencl_make_stream(device, 0);
	drop(side.native);
	drop(memory);
	drop(context);

	setup = make_setup_on(device, SMALL_QUEUE);
	setup.options.after = side.stream;
	round_trip(&setup, buffer, make_sample(SIZE));
}

static cl_uint references_to(cl_mem memory)
{
	cl_uint count;

	CL(clGetMemObjectInfo(memory, CL_MEM_REFERENCE_COUNT, sizeof(count), &count, NULL));
	return count;
}

TEST(opencl, memory_alone_finds_a_device_and_is_left_with_the_callers_reference)
{
	struct sample *sample = make_sample(SIZE);
	struct pinstage_buffer *buffer;
	struct pinstage_device *device;
	struct setup setup;
	cl_context context;
	cl_mem memory;
	size_t scope;

	require_backend(PINSTAGE_BACKEND_OPENCL);
	context = opencl_make_context();
	memory = opencl_make_memory(context, SIZE);
	scope = scope_open();
	buffer = wrap_memory(NULL, memory);
	CHECK(opencl_context_of(pinstage_buffer_device(buffer)) == context);
	setup = make_setup_on(pinstage_buffer_device(buffer), SMALL_QUEUE);
	round_trip(&setup, buffer, sample);

	/* Another device on the same context is no stranger. */
	OK(pinstage_device_wrap_opencl(context, NULL, &device));
	setup = make_setup_on(own_device(device), SMALL_QUEUE);
	round_trip(&setup, buffer, sample);
	scope_close(scope);
	EVENTUALLY(references_to(memory) == 1);
}

static void load_into_a_sub_buffer(const struct setup *setup)
{
	cl_buffer_region part = { .origin = 64 * KIB, .size = MIB + 3 };
	struct side_stream side = opencl_make_stream(the_device(), 0);
	struct sample *sample = make_sample(part.size);
	uint8_t *expected = make_filled(GUARD, SIZE);
	cl_mem whole, sub;

	OK(pinstage_buffer_get_opencl(make_guarded_buffer(SIZE), &whole));
	sub = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &part, NULL);
	round_trip(setup, wrap_memory(the_device(), opencl_own_memory(sub)), sample);
	memcpy(expected + part.origin, sample->bytes, part.size);
	CHECK_BYTES(opencl_read(&side, whole, SIZE), expected, SIZE);
}

TEST(opencl, a_load_into_a_sub_buffer_shows_in_just_that_part_of_its_parent)
{
	require_backend(PINSTAGE_BACKEND_OPENCL);
	for_each_engine_and_route(SMALL_QUEUE, load_into_a_sub_buffer);
}

TEST(opencl, images_and_handles_that_do_not_belong_together_are_refused)
{
	cl_image_desc shape = { .image_type = CL_MEM_OBJECT_IMAGE2D,
				.image_width = 8,
				.image_height = 8 };
	cl_image_format format = { CL_RGBA, CL_UNSIGNED_INT8 };
	struct pinstage_device *device, *host = open_device("host");
	struct pinstage_buffer *buffer;
	struct pinstage_stream *stream;
	struct side_stream foreign;
	cl_mem image, memory;

	require_backend(PINSTAGE_BACKEND_OPENCL);
	foreign = native()->make_stream(native()->make_foreign_device());
	memory = opencl_make_memory(opencl_context_of(foreign.device), 1);
	FAILS(pinstage_buffer_wrap_opencl(the_device(), memory, &buffer), EXDEV);
	FAILS(pinstage_stream_wrap_opencl(the_device(), foreign.native, &stream), EXDEV);
	FAILS(pinstage_buffer_wrap_opencl(host, memory, &buffer), EINVAL);
	FAILS(pinstage_stream_wrap_opencl(host, foreign.native, &stream), EINVAL);
	FAILS(pinstage_buffer_wrap_opencl(the_device(), NULL, &buffer), EINVAL);
	FAILS(pinstage_stream_wrap_opencl(the_device(), NULL, &stream), EINVAL);
	FAILS(pinstage_device_wrap_opencl(NULL, NULL, &device), EINVAL);
	/* Most machines have no second device, and this is as little in the context as one. */
	FAILS(pinstage_device_wrap_opencl(opencl_context_of(the_device()), own_memory(4096),
					  &device),
	      EINVAL);

	image = clCreateImage(opencl_context_of(the_device()), CL_MEM_READ_WRITE, &format, &shape,
			      NULL, NULL);
	FAILS(pinstage_buffer_wrap_opencl(the_device(), opencl_own_memory(image), &buffer), EINVAL);
	MENTIONS("image");
}

TEST(opencl, transfers_are_ordered_against_an_out_of_order_queue)
{
	struct pinstage_transfer *transfer;
	struct side_stream side;
	struct setup setup;
	struct job job;
	cl_mem memory;

	require_backend(PINSTAGE_BACKEND_OPENCL);
	side = opencl_make_stream(the_device(), CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
	setup = make_setup(SMALL_QUEUE);
	setup.options.after = side.stream;
	job = make_load(&setup, SIZE);
	OK(pinstage_buffer_get_opencl(job.extent.buffer, &memory));

	block_stream(&side);
	native()->fill(&side, job.extent.buffer, 0x11);
	transfer = start_load(&setup, &job.extent, 1);
	FAILS(pinstage_transfer_wait(transfer, A_WHILE), ETIMEDOUT);
	unblock_stream();
	OK(pinstage_transfer_precede(transfer, side.stream, WAIT_LIMIT));
	CHECK_BYTES(opencl_read(&side, memory, SIZE), job.bytes, SIZE);
}
