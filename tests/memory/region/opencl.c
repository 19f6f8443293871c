/* SPDX-License-Identifier: MIT */
/* The wrap of a region, in the caller's kernels. */
#include "support/device/opencl.h"

#include "support/engine/setup.h"
#include "support/memory/region.h"

#include <pthread.h>
#include <string.h>

#define SIZE (256 * KIB + 3)

static const char *kernel_source =
	"kernel void increment(global uchar *to, global const uchar *from)\n"
	"{\n"
	"	to[get_global_id(0)] = from[get_global_id(0)] + 1;\n"
	"}\n";

struct fixture {
	cl_context context;
	cl_kernel kernel;
	struct side_stream side;
	struct pinstage_stream *stream; /* for mapping and unmapping: the side stream, or NULL */
};

static void release_kernel(void *kernel)
{
	CL(clReleaseKernel(kernel));
}

static cl_kernel build_kernel(cl_context context)
{
	cl_program program = clCreateProgramWithSource(context, 1, &kernel_source, NULL, NULL);
	cl_kernel kernel;

	CHECK(program);
	CL(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
	kernel = clCreateKernel(program, "increment", NULL);
	CHECK(kernel);
	CL(clReleaseProgram(program));
	return own(kernel, release_kernel);
}

static void launch(const struct fixture *fixture, cl_mem to, cl_mem from, cl_event after)
{
	CL(clSetKernelArg(fixture->kernel, 0, sizeof(cl_mem), &to));
	CL(clSetKernelArg(fixture->kernel, 1, sizeof(cl_mem), &from));
	CL(clEnqueueNDRangeKernel(fixture->side.native, fixture->kernel, 1, NULL, &(size_t){ SIZE },
				  NULL, after != NULL, after ? &after : NULL, NULL));
}

static uint8_t *make_incremented(const uint8_t *bytes, uint8_t times)
{
	uint8_t *result = own_memory(SIZE);

	for (size_t i = 0; i < SIZE; i++)
		result[i] = bytes[i] + times;
	return result;
}

static void *complete_after_a_while(void *event)
{
	usleep(A_WHILE / 1000);
	CL(clSetUserEventStatus(event, CL_COMPLETE));
	return NULL;
}

/* The kernel starts late, so that a map which does not wait for it comes too early. */
static void launch_late_and_map(const struct fixture *fixture, struct pinstage_region *region,
				cl_mem to, cl_mem from, void **data)
{
	cl_event late = clCreateUserEvent(fixture->context, NULL);
	pthread_t thread;
	cl_int status;

	CHECK(late);
	CHECK_EQ(pthread_create(&thread, NULL, complete_after_a_while, late), 0);
	launch(fixture, to, from, late);
	OK(pinstage_region_map_opencl(region, fixture->stream, data));
	CL(clGetEventInfo(late, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(status), &status, NULL));
	CHECK_EQ(pthread_join(thread, NULL), 0);
	CL(clReleaseEvent(late));
	CHECK_EQ(status, CL_COMPLETE);
}

/* Runs the kernel from the wrap into other memory, or the other way. */
static void increment(const struct fixture *fixture, struct pinstage_region *region, cl_mem other,
		      bool into_region)
{
	cl_mem wrap, to, from;
	void *data = NULL;

	OK(pinstage_region_get_opencl(region, &wrap));
	to = into_region ? wrap : other;
	from = into_region ? other : wrap;
	OK(pinstage_region_unmap_opencl(region, fixture->stream));
	if (fixture->stream) {
		launch_late_and_map(fixture, region, to, from, &data);
	} else {
		launch(fixture, to, from, NULL);
		CL(clFinish(fixture->side.native));
		OK(pinstage_region_map_opencl(region, NULL, &data));
	}
	CHECK(data == pinstage_region_data(region));
}

static void read_in_a_kernel(const struct fixture *fixture, struct pinstage_region *region,
			     cl_mem result, const uint8_t *bytes)
{
	increment(fixture, region, result, false);
	CHECK_BYTES(opencl_read(&fixture->side, result, SIZE), make_incremented(bytes, 1), SIZE);
	CHECK_BYTES(pinstage_region_data(region), bytes, SIZE);
}

static void run_kernels(const struct fixture *fixture, enum pinstage_origin origin, uint64_t flags)
{
	size_t scope = scope_open();
	struct source source = make_source(origin, SIZE);
	struct pinstage_region *region =
		make_region(&source, REGION_OPTIONS(.flags = flags, .device = the_device()));
	cl_mem result = opencl_make_memory(fixture->context, SIZE);
	const uint8_t *bytes = make_random(SIZE);

	read_in_a_kernel(fixture, region, result, source.bytes);
	if (!source.file) {
		memcpy(pinstage_region_data(region), bytes, SIZE);
		read_in_a_kernel(fixture, region, result, bytes);
	}
	if (!source.file && !flags) {
		increment(fixture, region, result, true);
		CHECK_BYTES(pinstage_region_data(region), make_incremented(bytes, 2), SIZE);
	}
	scope_close(scope);
}

TEST(region_opencl, kernels_read_and_write_the_wrap_between_unmap_and_map)
{
	static const char *const ways[] = { "no stream", "in order", "out of order" };
	struct fixture fixture;

	require_backend(PINSTAGE_BACKEND_OPENCL);
	OK(pinstage_device_get_opencl(the_device(), &fixture.context, NULL));
	fixture.kernel = build_kernel(fixture.context);
	for (size_t way = 0; way < COUNT(ways); way++) {
		fixture.side = opencl_make_stream(
			the_device(), way == 2 ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0);
		fixture.stream = way ? fixture.side.stream : NULL;
		for (int origin = FIRST_ORIGIN; origin <= LAST_ORIGIN; origin++) {
			note_case("%s, origin %d", ways[way], origin);
			run_kernels(&fixture, origin, 0);
			note_case("%s, origin %d, read-only", ways[way], origin);
			run_kernels(&fixture, origin, PINSTAGE_REGION_READ_ONLY);
		}
	}
}

static void check_wrap(struct pinstage_region *region, cl_mem_flags access)
{
	cl_mem_flags flags;
	cl_mem wrap;
	size_t size;
	void *data;

	OK(pinstage_region_get_opencl(region, &wrap));
	CL(clGetMemObjectInfo(wrap, CL_MEM_FLAGS, sizeof(flags), &flags, NULL));
	CL(clGetMemObjectInfo(wrap, CL_MEM_SIZE, sizeof(size), &size, NULL));
	CL(clGetMemObjectInfo(wrap, CL_MEM_HOST_PTR, sizeof(data), &data, NULL));
	CHECK_EQ(flags & (CL_MEM_USE_HOST_PTR | CL_MEM_READ_ONLY), CL_MEM_USE_HOST_PTR | access);
	CHECK_EQ(size, region_info(region).bytes);
	CHECK(data == pinstage_region_data(region));
}

/* The specification does not promise that the count is up to date. PoCL's is. */
static void check_map_count(struct pinstage_region *region, cl_uint expected)
{
	cl_uint count;
	cl_mem wrap;

	OK(pinstage_region_get_opencl(region, &wrap));
	CL(clGetMemObjectInfo(wrap, CL_MEM_MAP_COUNT, sizeof(count), &count, NULL));
	if (!on_real_gpu())
		CHECK_EQ(count, expected);
}

static void refuse_without_a_wrap(void)
{
	struct pinstage_region *region =
		alloc_region(1, REGION_OPTIONS(.label = "bare", .device = open_device("host")));

	FAILS(pinstage_region_get_opencl(region, &(cl_mem){ NULL }), EINVAL);
	MENTIONS("bare");
	FAILS(pinstage_region_unmap_opencl(region, NULL), EINVAL);
	FAILS(pinstage_region_map_opencl(region, NULL, NULL), EINVAL);
}

TEST(region_opencl, the_wrap_is_the_regions_memory_and_is_mapped_once_or_not_at_all)
{
	struct source source = make_source(PINSTAGE_ORIGIN_ADOPTED, SIZE);
	struct side_stream side, foreign;
	struct pinstage_region *region;

	require_backend(PINSTAGE_BACKEND_OPENCL);
	side = native()->make_stream(the_device());
	foreign = native()->make_stream(native()->make_foreign_device());
	refuse_without_a_wrap();
	check_wrap(alloc_region(1, REGION_OPTIONS(.flags = PINSTAGE_REGION_READ_ONLY,
						  .device = the_device())),
		   CL_MEM_READ_ONLY);
	region = make_region(&source, ATTACHED);
	check_wrap(region, 0);
	FAILS(pinstage_region_get_opencl(region, NULL), EINVAL);
	FAILS(pinstage_region_unmap_opencl(region, foreign.stream), EXDEV);
	check_map_count(region, 1);
	for (int step = 0; step < 7; step++) {
		bool mapping = step % 4 == 0 || step % 4 == 3;

		note_case("step %d", step);
		OK(mapping ? pinstage_region_map_opencl(region, NULL, NULL)
			   : pinstage_region_unmap_opencl(region, NULL));
		check_map_count(region, mapping);
	}
	FAILS(pinstage_region_map_opencl(region, foreign.stream, NULL), EXDEV);
	drop(region);
	CHECK_BYTES(source.memory, source.bytes, SIZE);

	note_case("unmapped on a stream, mapped without one");
	region = make_region(&source, ATTACHED);
	OK(pinstage_region_unmap_opencl(region, side.stream));
	OK(pinstage_region_map_opencl(region, NULL, NULL));
	CHECK_BYTES(source.memory, source.bytes, SIZE);
	check_map_count(region, 1);
}

static void *map_without_a_stream(void *region)
{
	OK(pinstage_region_map_opencl(region, NULL, NULL));
	return NULL;
}

TEST(region_opencl, a_map_that_waits_for_the_callers_work_holds_up_no_transfer)
{
	struct pinstage_region *region;
	struct side_stream side;
	struct setup setup;
	struct job job;
	pthread_t thread;

	require_backend(PINSTAGE_BACKEND_OPENCL);
	region = alloc_region(SIZE, ATTACHED);
	setup = make_setup(ONE_LANE);
	job = make_load(&setup, SIZE);
	side = opencl_make_stream(the_device(), 0);
	block_stream(&side);
	OK(pinstage_region_unmap_opencl(region, side.stream));
	CHECK_EQ(pthread_create(&thread, NULL, map_without_a_stream, region), 0);
	usleep(A_WHILE / 1000);
	finish(start_load(&setup, &job.extent, 1));
	unblock_stream();
	CHECK_EQ(pthread_join(thread, NULL), 0);
	CHECK_LOADED(job);
}
