/* SPDX-License-Identifier: MIT */
/* Memory, streams and events on CUDA. */
#include "device/cuda/attach.h"
#include "device/cuda/context.h"
#include "device/cuda/pointer.h"

static int alloc_memory(struct pinstage_device *device, struct ps_memory *memory)
{
	size_t available, total;
	CUdeviceptr pointer = 0;
	int err = PS_CUDA(device, MemAlloc, &pointer, memory->bytes);

	if (err == -ENOMEM && PS_CUDA_TRY(device, MemGetInfo, &available, &total) == CUDA_SUCCESS)
		return ps_fail(
			ENOMEM,
			"%s does not fit on %s, which has %s free; free some or load it in parts",
			PS_SIZE(memory->bytes), device->info.name, PS_SIZE(available));
	memory->native = pointer;
	return err;
}

static void free_memory(struct pinstage_device *device, const struct ps_memory *memory)
{
	PS_CUDA_TRY(device, MemFree, memory->native);
}

/* Copies to the device can return before they have landed, unless the source is pinned. */
static int settle(struct pinstage_device *device, int err)
{
	return err ? err : PS_CUDA(device, StreamSynchronize, NULL);
}

static int copy_now(struct pinstage_device *device, enum ps_direction direction,
		    const struct ps_copy *copy)
{
	CUdeviceptr pointer = copy->memory->native + copy->offset;

	if (direction == PS_FROM_DEVICE)
		return PS_CUDA(device, MemcpyDtoH, copy->host, pointer, copy->length);
	return settle(device, PS_CUDA(device, MemcpyHtoD, pointer, copy->host, copy->length));
}

static int place(struct pinstage_device *device, const struct ps_memory *target, uint64_t offset,
		 const struct ps_memory *source)
{
	return settle(device, PS_CUDA(device, MemcpyDtoD, target->native + offset, source->native,
				      source->bytes));
}

static int stream_create(struct pinstage_device *device, void **stream)
{
	CUstream made = NULL;
	int err = PS_CUDA(device, StreamCreate, &made, CU_STREAM_NON_BLOCKING);

	*stream = made;
	return err;
}

static void stream_destroy(struct pinstage_device *device, void *stream)
{
	PS_CUDA_TRY(device, StreamDestroy, stream);
}

static int stream_borrow(struct pinstage_device *device, void *stream)
{
	CUcontext context = NULL;
	int err = PS_CUDA(device, StreamGetCtx, stream, &context);

	if (!err && context != device->context)
		return ps_fail(EXDEV,
			       "the stream belongs to another context than %s; wrap that context",
			       device->info.name);
	return err;
}

static void stream_drain(struct pinstage_device *device, void *stream)
{
	PS_CUDA_TRY(device, StreamSynchronize, stream);
}

static int event_mark(struct pinstage_device *device, void *stream, void **event)
{
	CUevent made = NULL;
	int err;

	if (!*event) {
		err = PS_CUDA(device, EventCreate, &made, CU_EVENT_DISABLE_TIMING);
		if (err)
			return err;
		*event = made;
	}
	return PS_CUDA(device, EventRecord, *event, stream);
}

static int copy_async(struct pinstage_device *device, enum ps_direction direction,
		      const struct ps_copy *copy, void *stream, void **event)
{
	CUdeviceptr pointer = copy->memory->native + copy->offset;
	int err;

	if (direction == PS_TO_DEVICE)
		err = PS_CUDA(device, MemcpyHtoDAsync, pointer, copy->host, copy->length, stream);
	else
		err = PS_CUDA(device, MemcpyDtoHAsync, copy->host, pointer, copy->length, stream);
	return err || !event ? err : event_mark(device, stream, event);
}

static int event_poll(struct pinstage_device *device, void *event)
{
	CUresult result = PS_CUDA_TRY(device, EventQuery, event);

	if (result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_READY)
		return result == CUDA_SUCCESS;
	return ps_cuda_check(result, device->info.name, "cuEventQuery");
}

static int event_precede(struct pinstage_device *device, void *event, void *stream)
{
	return PS_CUDA(device, StreamWaitEvent, stream, event, 0);
}

static void event_destroy(struct pinstage_device *device, void *event)
{
	PS_CUDA_TRY(device, EventDestroy, event);
}

/*
 * An event cannot be retained, and may be recorded again. A stream of its own passes the wait on to
 * one of ours, and finishes that though it has been destroyed.
 */
static int event_borrow(struct pinstage_device *device, void *native, void **event)
{
	void *relay;
	int err = stream_create(device, &relay);

	if (err)
		return err;
	err = event_precede(device, native, relay);
	if (!err)
		err = event_mark(device, relay, event);
	stream_destroy(device, relay);
	return err;
}

const struct ps_backend ps_cuda_backend = {
	.kind = PINSTAGE_BACKEND_CUDA,
	.open = ps_cuda_open,
	.wrap = ps_cuda_wrap,
	.find = ps_cuda_find,
	.close = ps_cuda_close,
	.adopt_thread = ps_cuda_adopt_thread,
	.alloc = alloc_memory,
	.free = free_memory,
	.borrow = ps_cuda_borrow,
	.attach = ps_cuda_attach,
	.detach = ps_cuda_detach,
	.attach_new = ps_cuda_attach_new,
	.attached_native = ps_cuda_attached_native,
	.copy_now = copy_now,
	.place = place,
	.stream_create = stream_create,
	.stream_destroy = stream_destroy,
	.stream_borrow = stream_borrow,
	.stream_drain = stream_drain,
	.copy = copy_async,
	.event_mark = event_mark,
	.event_borrow = event_borrow,
	.event_poll = event_poll,
	.event_precede = event_precede,
	.event_destroy = event_destroy,
};
