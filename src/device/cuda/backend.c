/* SPDX-License-Identifier: MIT */
/* Streams and events on CUDA, and the table of all its operations. */
#include "device/cuda/array.h"
#include "device/cuda/attach.h"
#include "device/cuda/copy.h"
#include "device/cuda/kernel.h"
#include "device/cuda/memory.h"
#include "device/cuda/pointer.h"
#include "device/cuda/texture.h"

/* Our kernel is brief, and should not queue behind the caller's. The driver clamps the number. */
#define HIGHEST_PRIORITY (-1000)

static int stream_create(struct pinstage_device *device, void **stream)
{
	CUstream made = NULL;
	int err = PS_CUDA(device, StreamCreateWithPriority, &made, CU_STREAM_NON_BLOCKING,
			  HIGHEST_PRIORITY);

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

static int copy_async(struct pinstage_device *device, const struct ps_copy *copy, void *stream,
		      void **event)
{
	int err = ps_cuda_copy_queue(device, copy, stream);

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
	.has_pointers = true,
	.attach_has_flags = true,
	.images = &ps_cuda_images,
	.textures = &ps_cuda_textures,
	.kernel = &ps_cuda_kernel,
	.open = ps_cuda_open,
	.wrap = ps_cuda_wrap,
	.find = ps_cuda_find,
	.close = ps_cuda_close,
	.adopt_thread = ps_cuda_adopt_thread,
	.alloc = ps_cuda_alloc,
	.free = ps_cuda_free,
	.borrow = ps_cuda_borrow,
	.attach = ps_cuda_attach,
	.detach = ps_cuda_detach,
	.attach_new = ps_cuda_attach_new,
	.attached_native = ps_cuda_attached_native,
	.takes = ps_cuda_takes,
	.copy_now = ps_cuda_copy_now,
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
