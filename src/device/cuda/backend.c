/* SPDX-License-Identifier: MIT */
/* Streams and events on CUDA, and the table of all its operations. */
#include "device/cuda/array.h"
#include "device/cuda/attach.h"
#include "device/cuda/copy.h"
#include "device/cuda/green.h"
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
	int err;

	if (ps_cuda_accept_green_stream(device, stream))
		return 0;
	err = PS_CUDA(device, StreamGetCtx, stream, &context);
	if (!err && context != device->context)
		return ps_fail(EXDEV,
			       "the stream belongs to another context than %s; use a stream of "
			       "that device, or wrap the stream's context",
			       device->info.name);
	return err;
}

static void stream_drain(struct pinstage_device *device, void *stream)
{
	PS_CUDA_TRY_IN(ps_cuda_stream_context(device, stream), StreamSynchronize, stream);
}

/* Captured work has not been queued, and runs whenever its graph is launched, or never. */
static int refuse_capture(struct pinstage_device *device, CUcontext context, void *stream)
{
	CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
	CUresult result = PS_CUDA_TRY_IN(context, StreamIsCapturing, stream, &status);

	if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
	    (result == CUDA_SUCCESS && status != CU_STREAM_CAPTURE_STATUS_NONE))
		return ps_fail(EBUSY, "the stream is being captured into a CUDA graph, so nothing "
				      "can be ordered against it; end the capture first");
	return ps_cuda_check(result, device->info.name, "cuStreamIsCapturing");
}

/* The event and the stream must both be of this context. */
static int record_event(struct pinstage_device *device, CUcontext context, void *stream,
			void **event)
{
	CUevent made = NULL;
	int err;

	if (!*event) {
		err = PS_CUDA_IN(device, context, EventCreate, &made, CU_EVENT_DISABLE_TIMING);
		if (err)
			return err;
		*event = made;
	}
	return PS_CUDA_IN(device, context, EventRecord, *event, stream);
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
	CUcontext context = ps_cuda_stream_context(device, stream);
	int err = refuse_capture(device, context, stream);

	return err ? err : PS_CUDA_IN(device, context, StreamWaitEvent, stream, event, 0);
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
	void *workaround;
	int err = stream_create(device, &workaround);

	if (err)
		return err;
	err = PS_CUDA(device, StreamWaitEvent, workaround, native, 0);
	if (!err)
		err = refuse_capture(device, device->context, workaround);
	if (!err)
		err = record_event(device, device->context, workaround, event);
	stream_destroy(device, workaround);
	return err;
}

/*
 * Our events are reused for any stream, polled on any thread, and can outlive a green context. So
 * they are all of the device's context, and a green stream's work reaches them through a
 * workaround.
 */
static int mark_in(struct pinstage_device *device, CUcontext context, void *stream, void **event)
{
	void *green = NULL;
	int err;

	if (context == device->context)
		return record_event(device, context, stream, event);
	err = record_event(device, context, stream, &green);
	if (!err)
		err = event_borrow(device, green, event);
	if (green)
		PS_CUDA_TRY_IN(context, EventDestroy, green);
	return err;
}

static int event_mark(struct pinstage_device *device, void *stream, void **event)
{
	CUcontext context = ps_cuda_stream_context(device, stream);
	int err = refuse_capture(device, context, stream);

	return err ? err : mark_in(device, context, stream, event);
}

static int copy_async(struct pinstage_device *device, const struct ps_copy *copy, void *stream,
		      void **event)
{
	int err = ps_cuda_copy_queue(device, copy, stream);

	return err || !event
		       ? err
		       : mark_in(device, ps_cuda_stream_context(device, stream), stream, event);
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
	.synchronize = ps_cuda_synchronize,
	.pins_address = ps_cuda_pins_address,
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
