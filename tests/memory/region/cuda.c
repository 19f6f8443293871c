/* SPDX-License-Identifier: MIT */
/* Regions as the CUDA driver and the caller's kernels see them. */
#include "support/cuda/driver.h"

#include "support/device/native.h"
#include "support/device/standin.h"
#include "support/engine/setup.h"
#include "support/memory/region.h"

#include <string.h>

#define SIZE (256 * KIB + 3)

#define PORTABLE PINSTAGE_REGION_PORTABLE
#define MAPPED PINSTAGE_REGION_DEVICE_MAPPED
#define READ_ONLY PINSTAGE_REGION_READ_ONLY
#define FROM_DRIVER PINSTAGE_REGION_FROM_DRIVER
#define COMBINED PINSTAGE_REGION_WRITE_COMBINED

/* to[i] = from[i] + 1, for i below size. */
static const char increment_ptx[] =
	".version 6.3\n"
	".target sm_50\n"
	".address_size 64\n"
	".visible .entry increment(.param .u64 to, .param .u64 from, .param .u32 size)\n"
	"{\n"
	"	.reg .pred %past;\n"
	"	.reg .u32 %block, %width, %index, %size, %byte;\n"
	"	.reg .u64 %to, %from, %offset;\n"
	"	mov.u32 %block, %ctaid.x;\n"
	"	mov.u32 %width, %ntid.x;\n"
	"	mov.u32 %index, %tid.x;\n"
	"	mad.lo.u32 %index, %block, %width, %index;\n"
	"	ld.param.u32 %size, [size];\n"
	"	setp.ge.u32 %past, %index, %size;\n"
	"	@%past ret;\n"
	"	cvt.u64.u32 %offset, %index;\n"
	"	ld.param.u64 %from, [from];\n"
	"	ld.param.u64 %to, [to];\n"
	"	add.u64 %from, %from, %offset;\n"
	"	add.u64 %to, %to, %offset;\n"
	"	ld.u8 %byte, [%from];\n"
	"	add.u32 %byte, %byte, 1;\n"
	"	st.u8 [%to], %byte;\n"
	"	ret;\n"
	"}\n";

/* Where a GPU can reach all of the host's memory, what is pageable has the type but no context. */
static bool driver_has_pinned(const void *data)
{
	CUpointer_attribute attributes[] = { CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
					     CU_POINTER_ATTRIBUTE_CONTEXT };
	CUcontext context = NULL;
	unsigned type = 0;
	void *answers[] = { &type, &context };

	CU_IN(cuda_context_of(the_device()),
	      PointerGetAttributes(2, attributes, answers, (uintptr_t)data));
	return type == CU_MEMORYTYPE_HOST && context;
}

/* Reads the region where kernels on a device would find it, and writes it there if they may. */
static void check_device_pointer(struct pinstage_region *region, struct pinstage_device *device,
				 uint64_t size)
{
	size_t scope = scope_open();
	CUcontext context = cuda_context_of(device);
	CUdeviceptr pointer, expected, scratch = cuda_make_memory(context, size);
	uint8_t *data = pinstage_region_data(region), *bytes = make_random(size);

	OK(pinstage_region_get_cuda(region, device, &pointer));
	CU_IN(context, MemHostGetDevicePointer(&expected, data, 0));
	CHECK_EQ(pointer, expected);
	CU_IN(context, MemcpyDtoD(scratch, pointer, size));
	CHECK_BYTES(cuda_read(context, scratch, size), data, size);
	if (!(region_info(region).flags & READ_ONLY)) {
		CU_IN(context, MemcpyHtoD(scratch, bytes, size));
		CU_IN(context, MemcpyDtoD(pointer, scratch, size));
		CU_IN(context, StreamSynchronize(NULL));
		CHECK_BYTES(data, bytes, size);
	}
	scope_close(scope);
}

static void check_registration(enum pinstage_origin origin, uint64_t flags)
{
	struct source source = make_source(origin, SIZE);
	struct pinstage_region *region =
		make_region(&source, REGION_OPTIONS(.flags = flags, .device = the_device()));
	const uint8_t *data = pinstage_region_data(region);

	CHECK_EQ(region_info(region).flags, flags | (source.file ? READ_ONLY : 0));
	CHECK(!(region_info(region).fallbacks & PINSTAGE_FALLBACK_REGISTER));
	CHECK(driver_has_pinned(data) && driver_has_pinned(data + SIZE - 1));
	check_device_reads(the_device(), region, source.bytes, SIZE);
	if (flags & MAPPED)
		check_device_pointer(region, the_device(), SIZE);
	else
		FAILS(pinstage_region_get_cuda(region, NULL, &(CUdeviceptr){ 0 }), EINVAL);
	drop(region);
	CHECK(!driver_has_pinned(data));
}

static void check_pointers_on(struct pinstage_device *second)
{
	struct pinstage_region *region =
		alloc_region(SIZE, REGION_OPTIONS(.flags = PORTABLE | MAPPED, .label = "table"));
	CUdeviceptr first, by_default;

	FAILS(pinstage_region_get_cuda(region, NULL, &first), EINVAL);
	OK(pinstage_region_attach(region, open_device("host")));
	OK(pinstage_region_attach(region, the_device()));
	FAILS(pinstage_region_get_cuda(region, second, &first), EINVAL);
	MENTIONS("table");
	FAILS(pinstage_region_get_cuda(region, open_device("host"), &first), EINVAL);
	FAILS(pinstage_region_get_cuda(region, NULL, NULL), EINVAL);
	FAILS(pinstage_region_get_cuda(NULL, NULL, &first), EINVAL);
	OK(pinstage_region_attach(region, second));
	OK(pinstage_region_get_cuda(region, the_device(), &first));
	OK(pinstage_region_get_cuda(region, NULL, &by_default));
	CHECK_EQ(by_default, first);
	check_device_pointer(region, second, SIZE);
	check_device_pointer(region, the_device(), SIZE);
}

TEST(region_cuda, it_is_registered_as_asked_until_released_and_has_a_pointer_on_each_device)
{
	const uint64_t flags[] = { 0, PORTABLE, MAPPED, READ_ONLY, PORTABLE | MAPPED | READ_ONLY };
	int gpus;

	require_cuda();
	for (int origin = FIRST_ORIGIN; origin <= LAST_ORIGIN; origin++) {
		for (size_t i = 0; i < COUNT(flags); i++) {
			size_t scope = scope_open();

			note_case("origin %d, flags %#zx", origin, (size_t)flags[i]);
			check_registration(origin, flags[i]);
			scope_close(scope);
		}
	}
	note_case("another context");
	check_pointers_on(native()->make_foreign_device());
	note_case("another GPU");
	CU(DeviceGetCount(&gpus));
	if (gpus > 1)
		check_pointers_on(open_device("cuda:1"));
}

static void check_driver_memory(struct pinstage_region *region, uint64_t size, uint64_t asked)
{
	struct pinstage_region_info info = region_info(region);
	void *data = pinstage_region_data(region);
	const uint8_t *bytes = make_random(info.bytes);
	unsigned flags;

	CU_IN(cuda_context_of(the_device()), MemHostGetFlags(&flags, data));
	CHECK_EQ(info.flags, FROM_DRIVER | (flags & CU_MEMHOSTALLOC_PORTABLE ? PORTABLE : 0) |
				     (flags & CU_MEMHOSTALLOC_DEVICEMAP ? MAPPED : 0) |
				     (flags & CU_MEMHOSTALLOC_WRITECOMBINED ? COMBINED : 0));
	CHECK_EQ(info.flags & (asked | COMBINED), asked);
	CHECK_EQ((uintptr_t)data % PAGE, 0);
	CHECK_EQ(info.bytes, round_up_to(size, PAGE));
	CHECK_EQ(info.pinned_bytes, info.bytes);
	CHECK(info.origin == PINSTAGE_ORIGIN_ALLOCATED && info.devices == 1);
	page_info(region);
	memcpy(data, bytes, info.bytes);
	check_device_reads(the_device(), region, bytes, info.bytes);
	if (info.flags & MAPPED)
		check_device_pointer(region, the_device(), size);
}

/* A direct read pins the memory again, which the kernel need not allow for a driver's. */
static void load_into(struct pinstage_region *region, const struct setup *setup)
{
	struct sample *sample = make_sample(region_info(region).grid.width);
	struct pinstage_extent extent =
		range(open_file(sample->path, 0), 0, wrap_region(region), 0, sample->size);

	finish(start_load(setup, &extent, 1));
	check_device_reads(the_device(), region, sample->bytes, sample->size);
}

TEST(region_cuda, the_drivers_memory_is_aligned_and_has_the_flags_that_the_driver_gives)
{
	const uint64_t flags[] = { FROM_DRIVER, FROM_DRIVER | PORTABLE, FROM_DRIVER | MAPPED,
				   COMBINED, COMBINED | PORTABLE | MAPPED };
	const uint64_t sizes[] = { 1, 4097, SIZE };
	struct pinstage_device *foreign;
	struct pinstage_region *region;
	struct setup setup;

	require_cuda();
	foreign = native()->make_foreign_device();
	setup = make_setup(ONE_LANE);
	setup.options.route = PINSTAGE_ROUTE_DIRECT;
	for (size_t i = 0; i < COUNT(flags) * COUNT(sizes); i++) {
		uint64_t asked = flags[i / COUNT(sizes)], size = sizes[i % COUNT(sizes)];
		size_t scope = scope_open();

		note_case("flags %#zx, %zu bytes", (size_t)asked, (size_t)size);
		region = alloc_region(size, REGION_OPTIONS(.flags = asked, .device = the_device()));
		CHECK_EQ(region_info(region).fallbacks, 0);
		check_driver_memory(region, size, asked);
		load_into(region, &setup);
		FAILS(pinstage_region_attach(region, foreign),
		      region_info(region).flags & PORTABLE ? 0 : EXDEV);
		scope_close(scope);
	}
	FAILS(pinstage_region_alloc(more_than_the_machine_has(),
				    &REGION_OPTIONS(.flags = FROM_DRIVER, .device = the_device()),
				    &region),
	      ENOMEM);
}

static void increment(CUfunction kernel, CUdeviceptr to, CUdeviceptr from)
{
	unsigned size = SIZE, threads = 256;

	CU(LaunchKernel(kernel, size / threads + 1, 1, 1, threads, 1, 1, 0, NULL,
			(void *[]){ &to, &from, &size }, NULL));
	CU(StreamSynchronize(NULL));
}

static void run_kernels(CUfunction kernel, enum pinstage_origin origin, uint64_t flags)
{
	size_t scope = scope_open();
	struct source source = make_source(origin, SIZE);
	struct pinstage_region *region = make_region(
		&source, REGION_OPTIONS(.flags = flags | MAPPED, .device = the_device()));
	CUcontext context = cuda_context_of(the_device());
	CUdeviceptr pointer, result = cuda_make_memory(context, SIZE);
	uint8_t *once = own_memory(SIZE), *twice = own_memory(SIZE);

	note_case("origin %d, flags %#zx", origin, (size_t)flags);
	for (size_t i = 0; i < SIZE; i++) {
		once[i] = source.bytes[i] + 1;
		twice[i] = source.bytes[i] + 2;
	}
	OK(pinstage_region_get_cuda(region, NULL, &pointer));
	increment(kernel, result, pointer);
	CHECK_BYTES(cuda_read(context, result, SIZE), once, SIZE);
	if (!source.file && !(flags & READ_ONLY)) {
		increment(kernel, pointer, result);
		CHECK_BYTES(pinstage_region_data(region), twice, SIZE);
	}
	scope_close(scope);
}

TEST(region_cuda, kernels_read_and_write_a_region_that_is_device_mapped)
{
	CUfunction kernel;
	CUmodule module;

	if (standin())
		skip("needs kernels, which the stand-in cannot run");
	require_cuda();
	CU(CtxPushCurrent(cuda_context_of(the_device())));
	CU(ModuleLoadData(&module, increment_ptx));
	CU(ModuleGetFunction(&kernel, module, "increment"));
	for (int origin = FIRST_ORIGIN; origin <= LAST_ORIGIN; origin++) {
		run_kernels(kernel, origin, 0);
		run_kernels(kernel, origin, READ_ONLY | PORTABLE);
	}
	run_kernels(kernel, PINSTAGE_ORIGIN_ALLOCATED, FROM_DRIVER);
	run_kernels(kernel, PINSTAGE_ORIGIN_ALLOCATED, COMBINED);
	CU(ModuleUnload(module));
	CU(CtxPopCurrent(&(CUcontext){ NULL }));
}

static void refuse_attaching(struct pinstage_region *region, int errnum)
{
	struct pinstage_region_info before = region_info(region), after;
	const void *data = pinstage_region_data(region);

	FAILS(pinstage_region_attach(region, the_device()), errnum);
	after = region_info(region);
	CHECK_BYTES(&after, &before, sizeof(after));
	CHECK(pinstage_region_data(region) == data);
}

TEST(region_cuda, memory_that_the_caller_has_registered_is_refused_and_stays_registered)
{
	struct source source = make_source(PINSTAGE_ORIGIN_ADOPTED, SIZE);
	struct pinstage_region *region;
	CUcontext context;

	require_cuda();
	if (standin())
		standin()->expect_overlaps(true);
	context = cuda_context_of(the_device());
	CU_IN(context, MemHostRegister(source.memory, SIZE, 0));
	FAILS(try_region(&source, ATTACHED, &region), EEXIST);
	region = make_region(&source, UNATTACHED);
	refuse_attaching(region, EEXIST);
	CHECK(driver_has_pinned(source.memory));
	CU_IN(context, MemHostUnregister(source.memory));
	OK(pinstage_region_attach(region, the_device()));
	check_device_reads(the_device(), region, source.bytes, SIZE);
}

TEST(region_cuda, a_driver_without_read_only_registration_takes_only_writable_memory)
{
	require_standin()->refuse_read_only(true);
	for (int origin = FIRST_ORIGIN; origin <= LAST_ORIGIN; origin++) {
		struct source source = make_source(origin, SIZE);
		struct pinstage_region *region =
			make_region(&source, REGION_OPTIONS(.flags = READ_ONLY));

		note_case("origin %d", origin);
		if (source.file) {
			refuse_attaching(region, ENOTSUP);
			continue;
		}
		OK(pinstage_region_attach(region, the_device()));
		CHECK(region_info(region).fallbacks & PINSTAGE_FALLBACK_REGISTER);
		check_device_reads(the_device(), region, source.bytes, SIZE);
	}
}

/* cuda.h says that registering then only faults pages in, so a truncation can take them away. */
TEST(region_cuda, a_device_that_uses_the_hosts_page_tables_is_not_taken_to_pin)
{
	struct pinstage_region *region;
	struct setup setup;

	require_standin()->share_page_tables();
	FAILS(pinstage_region_map_file(open_file(make_sample(SIZE)->path, 0), 0, SIZE, &ATTACHED,
				       &region),
	      ENOTSUP);
	MENTIONS("PINSTAGE_FILE_IMMUTABLE");
	setup = make_setup(SMALL_QUEUE);
	setup.options.route = PINSTAGE_ROUTE_MAPPED;
	CHECK_EQ(load_and_check(&setup, MIB).fallbacks, PINSTAGE_FALLBACK_MAPPED);

	region = alloc_region(
		SIZE, REGION_OPTIONS(.flags = PORTABLE | FROM_DRIVER, .device = the_device()));
	CHECK_EQ(region_info(region).flags, PORTABLE | FROM_DRIVER);
	CHECK_EQ(region_info(region).pinned_bytes, 0);
}

/* The stand-in aborts if a copy leaves one registration. */
static void move_bytes_in_small_copies(const struct setup *setup)
{
	load_and_check(setup, 9 * MIB + 1);
	if (setup->options.route == PINSTAGE_ROUTE_AUTO)
		save_and_check(setup, 9 * MIB + 1);
	CHECK(queue_info(setup->queue).pinned_bytes > MIB);
}

TEST(region_cuda, where_large_registrations_are_refused_a_queue_uses_smaller_ones)
{
	struct pinstage_queue *queue;

	require_standin()->limit_registrations(MIB);
	for_each_engine_and_route(DEFAULT_QUEUE, move_bytes_in_small_copies);
	standin()->limit_registrations(100000);
	for_each_engine(SMALL_QUEUE, move_bytes_in_small_copies);
	standin()->limit_registrations(0);
	FAILS(pinstage_queue_create(the_device(), NULL, &queue), ENOMEM);
	MENTIONS("CUDA_ERROR_OUT_OF_MEMORY");
}

static void check_replaced(uint64_t size, uint64_t flags)
{
	struct pinstage_region *region =
		alloc_region(size, REGION_OPTIONS(.flags = flags, .device = the_device()));
	uint64_t rounded = round_up_to(size, PAGE);

	CHECK(region_info(region).fallbacks & PINSTAGE_FALLBACK_REGISTER);
	CHECK_BYTES(pinstage_region_data(region), own_memory(rounded), rounded);
	check_driver_memory(region, size, flags);
}

TEST(region_cuda, where_its_registration_is_refused_a_region_is_the_drivers_memory_or_an_error)
{
	struct pinstage_region *region;

	require_standin()->limit_registrations(MIB);
	require_cuda();
	CHECK(!(region_info(alloc_region(MIB, ATTACHED)).flags & FROM_DRIVER));
	check_replaced(MIB + 1, 0);
	check_replaced(MIB + 1, PORTABLE | MAPPED);
	check_replaced(5 * MIB, MAPPED);
	FAILS(pinstage_region_alloc(
		      2 * MIB,
		      &REGION_OPTIONS(.flags = PINSTAGE_REGION_STRICT, .device = the_device()),
		      &region),
	      ENOMEM);
	standin()->fail("cuMemHostAlloc", 1, STANDIN_FAIL_ONCE);
	CHECK(pinstage_region_alloc(2 * MIB, &ATTACHED, &region) < 0);
	CHECK(standin()->recover());
	for (int origin = FIRST_ORIGIN; origin <= LAST_ORIGIN; origin++) {
		struct source source = make_source(origin, 2 * MIB);

		note_case("origin %d", origin);
		if (origin != PINSTAGE_ORIGIN_ALLOCATED)
			FAILS(try_region(&source, ATTACHED, &region), ENOMEM);
		region = make_region(&source, REGION_OPTIONS(.label = "too large"));
		refuse_attaching(region, ENOMEM);
		MENTIONS("too large");
		CHECK_BYTES(pinstage_region_data(region), source.bytes, source.size);
	}
}

/* True if the failing call was reached. */
static bool use_while_a_call_fails(enum pinstage_origin origin, uint64_t flags,
				   const char *function, unsigned nth)
{
	size_t scope = scope_open();
	struct source source = make_source(origin, 5001);
	struct pinstage_device *first = open_device("cuda:0"), *second = open_device("cuda:1");
	struct pinstage_region *region = NULL;
	bool reached;
	int err;

	note_case("origin %d, flags %#zx, call %u of %s", origin, (size_t)flags, nth, function);
	standin()->fail(function, nth, STANDIN_FAIL_ONCE);
	err = try_region(&source,
			 REGION_OPTIONS(.flags = flags | PORTABLE | MAPPED, .device = first),
			 &region);
	if (!err)
		err = pinstage_region_attach(region, second);
	if (!err)
		err = pinstage_region_get_cuda(region, second, &(CUdeviceptr){ 0 });
	reached = standin()->recover();
	if (err) {
		CHECK(reached);
		MENTIONS("CUDA_ERROR_UNKNOWN");
	}
	if (region)
		check_device_reads(first, region, source.bytes, source.size);
	scope_close(scope);
	standin()->check_leaks();
	return reached;
}

TEST(region_cuda, whichever_call_fails_a_region_is_right_or_an_error_and_leaks_nothing)
{
	static const char *const functions[] = { "cuMemHostAlloc", "cuMemHostGetDevicePointer",
						 "cuMemHostGetFlags", "cuMemHostRegister" };

	require_standin();
	for (size_t i = 0; i < COUNT(functions); i++) {
		unsigned failures = 0;

		for (int origin = FIRST_ORIGIN; origin <= LAST_ORIGIN; origin++)
			for (unsigned nth = 1; use_while_a_call_fails(origin, 0, functions[i], nth);
			     nth++)
				failures++;
		for (unsigned nth = 1;
		     use_while_a_call_fails(PINSTAGE_ORIGIN_ALLOCATED, COMBINED, functions[i], nth);
		     nth++)
			failures++;
		CHECK(failures > 0);
	}
}
