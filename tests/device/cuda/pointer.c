/* SPDX-License-Identifier: MIT */
/* The kinds of memory that a CUDA pointer can lie in. */
#include "support/cuda/driver.h"
#include "support/engine/setup.h"
#include "support/harness/scope.h"

#include <string.h>

#define SIZE (4 * MIB)
#define MARGIN 4099

static struct pinstage_buffer *wrap(struct pinstage_device *device, CUdeviceptr pointer,
				    uint64_t size)
{
	struct pinstage_buffer *buffer;

	OK(pinstage_buffer_wrap_cuda(device, pointer, size, &buffer));
	return own_buffer(buffer);
}

static CUdeviceptr memory_under_test;

static void load_into_the_interior(const struct setup *setup)
{
	CUcontext context = cuda_context_of(the_device());
	struct sample *sample = make_sample(SIZE - 2 * MARGIN);
	struct pinstage_buffer *buffer = wrap(NULL, memory_under_test + MARGIN, sample->size);
	uint8_t *expected = make_filled(GUARD, SIZE);
	CUdeviceptr lent;

	CHECK(cuda_context_of(pinstage_buffer_device(buffer)) == context);
	OK(pinstage_buffer_get_cuda(buffer, &lent));
	CHECK_EQ(lent, memory_under_test + MARGIN);
	fill_buffer(wrap(the_device(), memory_under_test, SIZE), 0, GUARD, SIZE);
	round_trip(setup, buffer, sample);
	drop(buffer);
	memcpy(expected + MARGIN, sample->bytes, sample->size);
	CHECK_BYTES(cuda_read(context, memory_under_test, SIZE), expected, SIZE);
}

/* SIZE bytes in the primary context, of which too_many are out of reach from the second on. */
static void check_memory(CUdeviceptr pointer, uint64_t too_many)
{
	struct pinstage_buffer *buffer;

	memory_under_test = pointer;
	for_each_engine_and_route(SMALL_QUEUE, load_into_the_interior);
	FAILS(pinstage_buffer_wrap_cuda(NULL, pointer + 1, too_many, &buffer), ERANGE);
	FAILS(pinstage_buffer_wrap_cuda(the_device(), pointer + 1, UINT64_MAX, &buffer), ERANGE);
}

static CUcontext begin(void)
{
	require_cuda();
	return cuda_context_of(the_device());
}

TEST(cuda_pointer, plain_memory_is_loaded_and_saved_from_anywhere_inside)
{
	check_memory(cuda_make_memory(begin(), SIZE), SIZE);
}

TEST(cuda_pointer, managed_memory_is_loaded_and_saved_but_never_by_the_mapped_route)
{
	CUcontext context = begin();
	struct setup setup = make_setup(SMALL_QUEUE);
	struct job job = make_load(&setup, SIZE);
	struct pinstage_transfer_info info;
	CUdeviceptr pointer;

	CU_IN(context, MemAllocManaged(&pointer, SIZE, CU_MEM_ATTACH_GLOBAL));
	check_memory(cuda_own_memory(context, pointer), SIZE);

	setup.options.route = PINSTAGE_ROUTE_MAPPED;
	job.extent.buffer = wrap(NULL, pointer, SIZE);
	info = finish(start_load(&setup, &job.extent, 1));
	CHECK_EQ(info.buffered_bytes, SIZE);
	CHECK_EQ(info.fallbacks, PINSTAGE_FALLBACK_MAPPED);
	CHECK_BYTES((void *)(uintptr_t)pointer, job.bytes, SIZE);
}

static void require_attribute(CUdevice_attribute attribute, const char *reason)
{
	int supported;

	CU(DeviceGetAttribute(&supported, attribute, 0));
	if (!supported)
		skip(reason);
}

TEST(cuda_pointer, stream_ordered_memory_finds_the_primary_context)
{
	CUcontext context = begin();
	CUstream stream = cuda_make_stream(context);
	CUdeviceptr pointer;

	require_attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, "needs memory pools");
	CU_IN(context, MemAllocAsync(&pointer, SIZE, stream));
	CU_IN(context, StreamSynchronize(stream));
	/* A driver may know no bounds but those of the pool. */
	check_memory(cuda_own_memory(context, pointer), 4096 * GIB);
}

static void map_memory(CUcontext context, CUdeviceptr pointer, size_t size)
{
	CUmemAllocationProp properties = { .type = CU_MEM_ALLOCATION_TYPE_PINNED,
					   .location.type = CU_MEM_LOCATION_TYPE_DEVICE };
	CUmemAccessDesc access = { properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
	CUmemGenericAllocationHandle handle;
	size_t granule;

	CU(MemGetAllocationGranularity(&granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
	CHECK_EQ(size % granule, 0);
	CU_IN(context, MemCreate(&handle, size, &properties, 0));
	CU_IN(context, MemMap(pointer, size, 0, handle, 0));
	CU_IN(context, MemRelease(handle));
	CU_IN(context, MemSetAccess(pointer, size, &access, 1));
}

TEST(cuda_pointer, virtual_memory_may_span_mappings_but_not_run_past_them)
{
	CUcontext context = begin();
	CUdeviceptr pointer;

	require_attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
			  "needs the virtual-memory API");
	CU_IN(context, MemAddressReserve(&pointer, 2 * SIZE, 0, 0, 0));
	map_memory(context, pointer, SIZE / 2);
	map_memory(context, pointer + SIZE / 2, SIZE / 2);
	check_memory(pointer, SIZE);
	CU_IN(context, MemUnmap(pointer, SIZE / 2));
	CU_IN(context, MemUnmap(pointer + SIZE / 2, SIZE / 2));
	CU_IN(context, MemAddressFree(pointer, 2 * SIZE));
}

TEST(cuda_pointer, memory_of_another_context_finds_that_context)
{
	struct pinstage_buffer *buffer;
	struct setup setup;
	CUcontext context;

	require_cuda();
	context = cuda_make_context();
	buffer = wrap(NULL, cuda_make_memory(context, SIZE), SIZE);
	CHECK(cuda_context_of(pinstage_buffer_device(buffer)) == context);
	setup = make_setup_on(pinstage_buffer_device(buffer), SMALL_QUEUE);
	round_trip(&setup, buffer, make_sample(SIZE));
}

TEST(cuda_pointer, what_is_not_device_memory_is_refused)
{
	CUcontext context = begin();
	const CUdeviceptr pointers[] = { 0, (uintptr_t)own_memory(1), (uintptr_t)make_pinned(1) };
	struct pinstage_buffer *buffer = alloc_buffer(the_device(), 0);
	CUdeviceptr pointer;

	OK(pinstage_buffer_get_cuda(buffer, &pointer));
	CHECK_EQ(pointer, 0);
	for (size_t i = 0; i < COUNT(pointers); i++) {
		note_case("pointer %zu", i);
		FAILS(pinstage_buffer_wrap_cuda(NULL, pointers[i], 1, &buffer), EINVAL);
		FAILS(pinstage_buffer_wrap_cuda(the_device(), pointers[i], 1, &buffer), EINVAL);
	}
	FAILS(pinstage_buffer_wrap_cuda(NULL, cuda_make_memory(context, 1), 1, NULL), EINVAL);
}

TEST(cuda_pointer, memory_on_a_second_gpu_finds_it_and_is_refused_by_the_first)
{
	struct pinstage_buffer *buffer;
	CUdeviceptr pointers[2];
	struct setup setup;
	CUcontext second;
	int count;

	require_cuda();
	CU(DeviceGetCount(&count));
	if (count < 2)
		skip("needs two GPUs");
	second = cuda_retain_primary(1);
	pointers[0] = cuda_make_memory(second, SIZE);
	CU_IN(second, MemAllocAsync(&pointers[1], SIZE, NULL));
	CU_IN(second, StreamSynchronize(NULL));
	cuda_own_memory(second, pointers[1]);
	setup = make_setup_on(open_device("cuda:1"), SMALL_QUEUE);
	for (size_t i = 0; i < COUNT(pointers); i++) {
		FAILS(pinstage_buffer_wrap_cuda(the_device(), pointers[i], SIZE, &buffer), EXDEV);
		buffer = wrap(NULL, pointers[i], SIZE);
		CHECK(strcmp(device_info(pinstage_buffer_device(buffer)).name, "cuda:1") == 0);
		round_trip(&setup, buffer, make_sample(SIZE));
	}

	note_case("managed memory, which any GPU may use");
	CU_IN(second, MemAllocManaged(&pointers[0], SIZE, CU_MEM_ATTACH_GLOBAL));
	buffer = wrap(the_device(), cuda_own_memory(second, pointers[0]), SIZE);
	setup = make_setup(SMALL_QUEUE);
	round_trip(&setup, buffer, make_sample(SIZE));
}
