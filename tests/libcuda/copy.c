/* SPDX-License-Identifier: MIT */
/* Copies and fills. Each is as asynchronous as the driver's documentation allows it to be. */
#include "libcuda/standin.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

/* How much of a copy from pageable memory may still be on its way when the call returns. */
#define STAGED_BYTES ((size_t)64 << 10)

void copy_from_mapping(uint8_t *target, const uint8_t *source, size_t size)
{
	struct iovec to = { target, size }, from = { (void *)source, size };
	ssize_t copied = process_vm_readv(getpid(), &to, 1, &from, 1, 0);

	if (copied < 0 && errno != EFAULT)
		die("process_vm_readv: %s", strerror(errno));
	if (copied < 0)
		copied = 0;
	memset(target + copied, 0, size - (size_t)copied);
}

void copy_now(const struct copy *copy)
{
	const struct registration *source = copy->from.registration;

	for (size_t row = 0; row < copy->box.height * copy->box.depth; row++) {
		uint8_t *to = side_row(&copy->to, copy->box, row);
		const uint8_t *from = side_row(&copy->from, copy->box, row);

		if (source && source->flags & CU_MEMHOSTREGISTER_READ_ONLY)
			copy_from_mapping(to, from, copy->box.width);
		else
			memcpy(to, from, copy->box.width);
	}
}

static void run_copy(struct work *work)
{
	copy_now(&work->copy);
}

static void run_fill(struct work *work)
{
	memset(work->copy.to.bytes, work->value, work->copy.box.width);
}

static struct work *make_copy(struct copy copy, size_t staged_size)
{
	struct work *work = allocate(sizeof(*work) + staged_size);

	if (copy.from.bytes && sides_overlap(&copy.to, copy.box, &copy.from, copy.box))
		die("the source and the destination overlap");
	work->run = run_copy;
	work->copy = copy;
	return work;
}

static bool pageable(const struct side *side)
{
	return !side->allocation && !side->registration;
}

void copy_async(struct copy copy, CUstream stream)
{
	struct work *work = make_copy(copy, 0);

	if (pageable(&copy.to) || pageable(&copy.from))
		die("the bytes at %p are not inside one registration",
		    (void *)(pageable(&copy.to) ? copy.to.bytes : copy.from.bytes));
	work->holdable = true;
	stream_submit_counted(stream, work);
}

/* Returns once the source has been read. The end of the last row is poison for a while yet. */
static void copy_staged(struct copy copy)
{
	size_t last = copy.box.height * copy.box.depth - 1;
	size_t tail = copy.box.width < STAGED_BYTES ? copy.box.width : STAGED_BYTES;
	uint8_t *late = side_row(&copy.to, copy.box, last) + copy.box.width - tail;
	struct work *work =
		make_copy((struct copy){ .to.bytes = late, .box = { tail, 1, 1 } }, tail);

	ticket_wait(stream_submit(NULL, make_copy(copy, 0)));
	work->copy.from.bytes = memcpy(work->staged, late, tail);
	if (!settings.broken)
		memset(late, STANDIN_POISON, tail);
	stream_submit(NULL, work);
}

/* Within the device, the host does not wait at all. */
CUresult copy_sync(struct copy copy)
{
	if (copy.direction == WITHIN_DEVICE) {
		stream_submit(NULL, make_copy(copy, 0));
		return CUDA_SUCCESS;
	}
	if (copy.direction == FROM_HOST && pageable(&copy.from))
		copy_staged(copy);
	else
		ticket_wait(stream_submit(NULL, make_copy(copy, 0)));
	return completion_result();
}

static struct side straight_side(bool on_host, CUdeviceptr address, struct box box, bool writing)
{
	return on_host ? side_on_host((void *)(uintptr_t)address, 0, 0, box, writing)
		       : side_on_device(address, 0, 0, box, writing);
}

static struct copy straight(CUdeviceptr to, CUdeviceptr from, size_t size, enum direction direction)
{
	struct copy copy = { .box = { size, 1, 1 }, .direction = direction };

	copy.to = straight_side(direction & TO_HOST, to, copy.box, true);
	copy.from = straight_side(direction & FROM_HOST, from, copy.box, false);
	return copy;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
			   CUstream hStream)
{
	ENTER(MemcpyHtoDAsync, CALL_IN_CONTEXT);
	if (ByteCount)
		copy_async(straight(dstDevice, (uintptr_t)srcHost, ByteCount, FROM_HOST), hStream);
	return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
{
	ENTER(MemcpyDtoHAsync, CALL_IN_CONTEXT);
	if (ByteCount)
		copy_async(straight((uintptr_t)dstHost, srcDevice, ByteCount, TO_HOST), hStream);
	return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
			   CUstream hStream)
{
	ENTER(MemcpyDtoDAsync, CALL_IN_CONTEXT);
	if (ByteCount)
		copy_async(straight(dstDevice, srcDevice, ByteCount, WITHIN_DEVICE), hStream);
	return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount)
{
	ENTER(MemcpyHtoD, CALL_IN_CONTEXT);
	if (!ByteCount)
		return CUDA_SUCCESS;
	return copy_sync(straight(dstDevice, (uintptr_t)srcHost, ByteCount, FROM_HOST));
}

CUresult cuMemcpyDtoH(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount)
{
	ENTER(MemcpyDtoH, CALL_IN_CONTEXT);
	if (!ByteCount)
		return CUDA_SUCCESS;
	return copy_sync(straight((uintptr_t)dstHost, srcDevice, ByteCount, TO_HOST));
}

CUresult cuMemcpyDtoD(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount)
{
	ENTER(MemcpyDtoD, CALL_IN_CONTEXT);
	if (!ByteCount)
		return CUDA_SUCCESS;
	return copy_sync(straight(dstDevice, srcDevice, ByteCount, WITHIN_DEVICE));
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream)
{
	struct copy fill = { .box = { N, 1, 1 } };
	struct work *work;

	ENTER(MemsetD8Async, CALL_IN_CONTEXT);
	fill.to = side_on_device(dstDevice, 0, 0, fill.box, true);
	work = make_copy(fill, 0);
	work->run = run_fill;
	work->value = uc;
	stream_submit_counted(hStream, work);
	return CUDA_SUCCESS;
}
