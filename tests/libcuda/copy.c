/* SPDX-License-Identifier: MIT */
/* Copies and fills. Each is as asynchronous as the driver's documentation allows it to be. */
#include "libcuda/standin.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

/* How much of a copy from pageable memory is still on its way when the call returns. */
#define STAGED_BYTES ((size_t)64 << 10)

enum direction {
	TO_DEVICE,
	TO_HOST,
};

static void run_copy(struct work *work)
{
	memmove(work->to, work->from, work->size);
}

/* What a truncation has taken from a file's mapping reads as zeros, and raises no signal. */
static void run_copy_from_mapping(struct work *work)
{
	struct iovec to = { work->to, work->size }, from = { (void *)work->from, work->size };
	ssize_t copied = process_vm_readv(getpid(), &to, 1, &from, 1, 0);

	if (copied < 0 && errno != EFAULT)
		die("process_vm_readv: %s", strerror(errno));
	if (copied < 0)
		copied = 0;
	memset((uint8_t *)work->to + copied, 0, work->size - (size_t)copied);
}

static void run_fill(struct work *work)
{
	memset(work->to, work->value, work->size);
}

static uint8_t *device_bytes(CUdeviceptr address, size_t size)
{
	return memory_bytes(memory_require(address, size), address, size);
}

static struct work *make_copy(void *to, const void *from, size_t size, size_t staged_size)
{
	struct work *work = allocate(sizeof(*work) + staged_size);

	work->run = run_copy;
	work->to = to;
	work->from = from;
	work->size = size;
	return work;
}

/* NULL for memory that is wholly pageable. */
static struct registration *check_host_side(const void *host, size_t size, enum direction direction)
{
	struct registration *found = registration_find((uintptr_t)host, size);

	if (!found)
		return NULL;
	if ((uintptr_t)host < found->address ||
	    (uintptr_t)host + size > found->address + found->size)
		die("%zu bytes at %p are not inside one registration", size, host);
	registration_require(found, direction == TO_HOST);
	return found;
}

static void copy_async(void *host, CUdeviceptr device, size_t size, enum direction direction,
		       CUstream stream)
{
	struct registration *registration = check_host_side(host, size, direction);
	uint8_t *bytes = device_bytes(device, size);
	struct work *work;

	if (!registration)
		die("%zu bytes at %p are not inside one registration", size, host);
	work = direction == TO_HOST ? make_copy(host, bytes, size, 0)
				    : make_copy(bytes, host, size, 0);
	if (registration->flags & CU_MEMHOSTREGISTER_READ_ONLY)
		work->run = run_copy_from_mapping;
	work->registration = registration;
	work->registration->copies++;
	work->allocation = memory_require(device, size);
	work->allocation->copies++;
	stream_submit(stream, work);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
			   CUstream hStream)
{
	ENTER(MemcpyHtoDAsync, CALL_IN_CONTEXT);
	if (ByteCount)
		copy_async((void *)srcHost, dstDevice, ByteCount, TO_DEVICE, hStream);
	return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
{
	ENTER(MemcpyDtoHAsync, CALL_IN_CONTEXT);
	if (ByteCount)
		copy_async(dstHost, srcDevice, ByteCount, TO_HOST, hStream);
	return CUDA_SUCCESS;
}

/* From pageable memory this returns once the source has been read, not once it has arrived. */
CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount)
{
	size_t head = ByteCount > STAGED_BYTES ? ByteCount - STAGED_BYTES : 0, tail;
	struct work *work;
	uint8_t *to;

	ENTER(MemcpyHtoD, CALL_IN_CONTEXT);
	if (!ByteCount)
		return CUDA_SUCCESS;
	if (check_host_side(srcHost, ByteCount, TO_DEVICE))
		head = ByteCount;
	tail = ByteCount - head;
	to = device_bytes(dstDevice, ByteCount);
	ticket_wait(stream_submit(NULL, make_copy(to, srcHost, head, 0)));
	work = make_copy(to + head, NULL, tail, tail);
	work->from = memcpy(work->staged, (const uint8_t *)srcHost + head, tail);
	stream_submit(NULL, work);
	return completion_result();
}

CUresult cuMemcpyDtoH(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount)
{
	ENTER(MemcpyDtoH, CALL_IN_CONTEXT);
	if (!ByteCount)
		return CUDA_SUCCESS;
	check_host_side(dstHost, ByteCount, TO_HOST);
	ticket_wait(stream_submit(
		NULL, make_copy(dstHost, device_bytes(srcDevice, ByteCount), ByteCount, 0)));
	return completion_result();
}

static uint8_t *device_or_mapped_bytes(CUdeviceptr address, size_t size, bool writing)
{
	uint8_t *host = registration_resolve(address, size, writing);

	return host ? host : device_bytes(address, size);
}

/* The host does not wait for this one at all. */
CUresult cuMemcpyDtoD(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount)
{
	ENTER(MemcpyDtoD, CALL_IN_CONTEXT);
	if (ByteCount)
		stream_submit(NULL, make_copy(device_or_mapped_bytes(dstDevice, ByteCount, true),
					      device_or_mapped_bytes(srcDevice, ByteCount, false),
					      ByteCount, 0));
	return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream)
{
	ENTER(MemsetD8Async, CALL_IN_CONTEXT);
	struct work *work = make_copy(device_bytes(dstDevice, N), NULL, N, 0);

	work->run = run_fill;
	work->value = uc;
	work->allocation = memory_require(dstDevice, N);
	work->allocation->copies++;
	stream_submit(hStream, work);
	return CUDA_SUCCESS;
}
