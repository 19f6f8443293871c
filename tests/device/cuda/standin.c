/* SPDX-License-Identifier: MIT */
/* The stand-in itself: a suite that passes on it says little unless its checks do fire. */
#include "support/device/standin.h"

#include "support/cuda/fixture.h"
#include "support/device/objects.h"
#include "support/files/sample.h"
#include "support/harness/scope.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

static void copy_from_pageable_memory(void)
{
	cu.MemcpyHtoDAsync(fixture.device, fixture.host + SIZE, 1, NULL);
}

static void copy_past_a_registration(void)
{
	cu.MemcpyDtoHAsync(fixture.host + 1, fixture.device, SIZE, NULL);
}

static void copy_past_an_allocation(void)
{
	cu.MemcpyHtoDAsync(fixture.device + 1, fixture.host, SIZE, NULL);
}

static void write_read_only_memory(void)
{
	CU(MemHostRegister(fixture.host + SIZE, SIZE, CU_MEMHOSTREGISTER_READ_ONLY));
	cu.MemcpyDtoHAsync(fixture.host + SIZE, fixture.device, 1, NULL);
}

static void register_twice(void)
{
	cu.MemHostRegister(fixture.host + SIZE - 1, 2, 0);
}

static void write_through_a_read_only_mapping(void)
{
	CUdeviceptr mapped;

	CU(MemHostRegister(fixture.host + SIZE, SIZE,
			   CU_MEMHOSTREGISTER_READ_ONLY | CU_MEMHOSTREGISTER_DEVICEMAP));
	CU(MemHostGetDevicePointer(&mapped, fixture.host + SIZE, 0));
	cu.MemcpyDtoD(mapped, fixture.device, 1);
}

static void copy_from_another_contexts_registration(void)
{
	CU(CtxSetCurrent(cuda_make_context()));
	cu.MemcpyHtoDAsync(fixture.device, fixture.host, 1, NULL);
}

static void ask_for_the_flags_of_a_registration(void)
{
	cu.MemHostGetFlags(&(unsigned){ 0 }, fixture.host);
}

static void start_held_copy(void)
{
	standin()->hold_copies(true);
	CU(MemcpyHtoDAsync(fixture.device, fixture.host, SIZE, NULL));
}

static void unregister_too_early(void)
{
	start_held_copy();
	cu.MemHostUnregister(fixture.host);
}

static void free_too_early(void)
{
	start_held_copy();
	cu.MemFree(fixture.device);
}

static void work_without_a_context(void)
{
	CU(CtxSetCurrent(NULL));
	cu.StreamSynchronize(NULL);
}

static void work_in_the_wrong_context(void)
{
	CUstream stream = cuda_make_stream(cuda_make_context());

	cu.MemcpyHtoDAsync(fixture.device, fixture.host, 1, stream);
}

static void ask_for_the_wrong_version(void)
{
	cu.GetProcAddress("cuCtxGetDevice", &(void *){ NULL }, 13000, 0, NULL);
}

static void pop_too_often(void)
{
	cu.CtxPopCurrent(NULL);
}

static void leak_memory(void)
{
	CU(MemAlloc(&(CUdeviceptr){ 0 }, 1));
}

static void leak_a_registration(void)
{
	CU(MemHostRegister(fixture.host + SIZE, SIZE, 0));
}

static void leak_host_memory(void)
{
	CU(MemHostAlloc(&(void *){ NULL }, 1, 0));
}

static void leak_a_stream(void)
{
	CU(StreamCreate(&(CUstream){ NULL }, 0));
}

static void leak_an_event(void)
{
	CU(EventCreate(&(CUevent){ NULL }, 0));
}

static void leak_a_retain(void)
{
	CU(DevicePrimaryCtxRetain(&fixture.context, 0));
}

static void leak_a_push(void)
{
	CU(CtxPushCurrent(fixture.context));
}

/* Aborts before the process ends, which is what makes Criterion fail the test. */
static void end_a_test_with_a_leak(void)
{
	leak_a_retain();
	tear_down_fixture();
	test_end();
	_exit(0);
}

TEST(standin, each_mistake_aborts_with_its_own_message)
{
	require_standin();
	check_aborts(copy_from_pageable_memory, "not inside one registration");
	check_aborts(copy_past_a_registration, "not inside one registration");
	check_aborts(copy_past_an_allocation, "out of bounds");
	check_aborts(write_read_only_memory, "registered read-only");
	check_aborts(write_through_a_read_only_mapping, "registered read-only");
	check_aborts(copy_from_another_contexts_registration, "wrong context");
	check_aborts(ask_for_the_flags_of_a_registration, "did not come from cuMemHostAlloc");
	check_aborts(register_twice, "overlap another registration");
	check_aborts(unregister_too_early, "unregistered with a copy in flight");
	check_aborts(free_too_early, "freed with a copy in flight");
	check_aborts(work_without_a_context, "no context is current");
	check_aborts(work_in_the_wrong_context, "wrong context");
	check_aborts(ask_for_the_wrong_version, "at version 13000");
	check_aborts(pop_too_often, "a pop without a push");
	check_aborts(leak_memory, "leaked device allocations");
	check_aborts(leak_a_registration, "leaked host registrations");
	check_aborts(leak_host_memory, "leaked host allocations");
	check_aborts(leak_a_stream, "leaked streams");
	check_aborts(leak_an_event, "leaked events");
	check_aborts(leak_a_retain, "leaked retains");
	check_aborts(leak_a_push, "leaked context pushes");
	check_aborts(end_a_test_with_a_leak, "leaked retains");
}

TEST(standin, device_memory_is_poisoned_out_of_the_cpus_reach_and_written_late)
{
	uint8_t byte;
	struct iovec local = { &byte, 1 };

	require_standin();
	set_up_fixture();
	CHECK_BYTES(cuda_read(fixture.context, fixture.device, SIZE),
		    make_filled(STANDIN_POISON, SIZE), SIZE);
	CHECK_EQ(process_vm_readv(getpid(), &local, 1,
				  &(struct iovec){ (void *)(uintptr_t)fixture.device, 1 }, 1, 0),
		 -1);
	CHECK_EQ(errno, EFAULT);

	start_held_copy();
	memset(fixture.host, 0x11, SIZE);
	CHECK_EQ(cu.StreamQuery(NULL), CUDA_ERROR_NOT_READY);
	standin()->hold_copies(false);
	CHECK_BYTES(cuda_read(fixture.context, fixture.device, SIZE), make_filled(0x11, SIZE),
		    SIZE);
	tear_down_fixture();
}

TEST(standin, a_registered_file_that_was_truncated_reads_as_zeros)
{
	struct sample *sample = make_sample(SIZE);
	void *mapping;

	require_standin();
	set_up_fixture();
	mapping = mmap(NULL, SIZE, PROT_READ, MAP_SHARED, sample->fd, 0);
	CU(MemHostRegister(mapping, SIZE, CU_MEMHOSTREGISTER_READ_ONLY));
	CHECK_EQ(ftruncate(sample->fd, 5000), 0);
	memset(sample->bytes + 5000, 0, SIZE - 5000);
	CU(MemcpyHtoDAsync(fixture.device, mapping, SIZE, NULL));
	CHECK_BYTES(cuda_read(fixture.context, fixture.device, SIZE), sample->bytes, SIZE);
	CU(MemHostUnregister(mapping));
	CHECK_EQ(munmap(mapping, SIZE), 0);
	tear_down_fixture();
}

TEST(standin, host_memory_is_poisoned_loosely_aligned_and_elsewhere_for_the_device)
{
	CUdeviceptr mapped;
	void *host;

	require_standin();
	set_up_fixture();
	CHECK_EQ(cu.MemHostGetDevicePointer(&mapped, fixture.host, 0), CUDA_ERROR_INVALID_VALUE);
	CU(MemHostAlloc(&host, SIZE, CU_MEMHOSTALLOC_DEVICEMAP));
	CHECK_EQ((uintptr_t)host % 4096, 512);
	CHECK_BYTES(host, make_filled(STANDIN_POISON, SIZE), SIZE);
	CU(MemHostGetDevicePointer(&mapped, host, 0));
	CHECK(mapped != (uintptr_t)host);
	CU(MemsetD8Async(fixture.device, 0x11, SIZE, NULL));
	CU(MemcpyDtoD(mapped, fixture.device, SIZE));
	CU(StreamSynchronize(NULL));
	CHECK_BYTES(host, make_filled(0x11, SIZE), SIZE);
	CU(MemFreeHost(host));
	tear_down_fixture();
}

TEST(standin, registrations_are_refused_on_request_and_calls_are_counted)
{
	uint64_t calls;

	require_standin();
	set_up_fixture();
	calls = standin()->calls();
	standin()->limit_registrations(SIZE - 1);
	CHECK_EQ(cu.MemHostRegister(fixture.host + SIZE, SIZE, 0), CUDA_ERROR_OUT_OF_MEMORY);
	standin()->expect_overlaps(true);
	CHECK_EQ(cu.MemHostRegister(fixture.host, 1, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
	CHECK_EQ(standin()->calls(), calls + 2);
	tear_down_fixture();
}

TEST(standin, a_stream_that_is_destroyed_finishes_its_work)
{
	CUevent original, snapshot;
	CUstream stream;

	require_standin();
	set_up_fixture();
	CU(EventCreate(&original, 0));
	CU(EventCreate(&snapshot, 0));
	start_held_copy();
	CU(EventRecord(original, NULL));
	CU(StreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	CU(StreamWaitEvent(stream, original, 0));
	CU(EventRecord(snapshot, stream));
	CU(StreamDestroy(stream));
	CU(EventDestroy(original));
	CHECK_EQ(cu.EventQuery(snapshot), CUDA_ERROR_NOT_READY);
	standin()->hold_copies(false);
	CU(EventSynchronize(snapshot));
	CHECK_EQ(standin()->copies_in_flight(), 0);
	CU(EventDestroy(snapshot));
	tear_down_fixture();
}
