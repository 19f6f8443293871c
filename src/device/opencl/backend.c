/* SPDX-License-Identifier: MIT */
/* Command-queues and events on OpenCL, and the table of all its operations. */
#include "device/opencl/attach.h"
#include "device/opencl/commands.h"
#include "device/opencl/copy.h"
#include "device/opencl/image.h"
#include "device/opencl/kernel.h"
#include "device/opencl/memory.h"

static int stream_create(struct pinstage_device *device, void **stream)
{
	int err = PS_OPENCL(device, RetainCommandQueue, ps_opencl_queue(device));

	*stream = err ? NULL : ps_opencl_queue(device);
	return err;
}

static void release_stream(struct pinstage_device *device, void *stream)
{
	(void)device;
	ps_cl.ReleaseCommandQueue(stream);
}

static int stream_borrow(struct pinstage_device *device, void *stream)
{
	cl_context context;
	int err = PS_OPENCL(device, GetCommandQueueInfo, stream, CL_QUEUE_CONTEXT,
			    sizeof(cl_context), &context, NULL);

	if (!err)
		err = ps_opencl_check_context(device, context, "command-queue");
	return err ? err : PS_OPENCL(device, RetainCommandQueue, stream);
}

static void event_destroy(struct pinstage_device *device, void *event)
{
	(void)device;
	ps_cl.ReleaseEvent(event);
}

/* Asking for an event's status does not flush its queue, so it might never change. */
static int keep_event(struct pinstage_device *device, void *stream, cl_event fresh, void **event)
{
	if (*event)
		event_destroy(device, *event);
	*event = fresh;
	return PS_OPENCL(device, Flush, stream);
}

static int copy_async(struct pinstage_device *device, const struct ps_copy *copy, void *stream,
		      void **event)
{
	cl_event fresh = NULL;
	int err = ps_opencl_copy_queue(device, copy, stream, event ? &fresh : NULL);

	return err || !event ? err : keep_event(device, stream, fresh, event);
}

static int event_mark(struct pinstage_device *device, void *stream, void **event)
{
	cl_event fresh;
	int err = PS_OPENCL(device, EnqueueMarkerWithWaitList, stream, 0, NULL, &fresh);

	return err ? err : keep_event(device, stream, fresh, event);
}

/* A user event has no command-queue. */
static int event_borrow(struct pinstage_device *device, void *native, void **event)
{
	cl_command_queue queue;
	int err = PS_OPENCL(device, GetEventInfo, native, CL_EVENT_COMMAND_QUEUE,
			    sizeof(cl_command_queue), &queue, NULL);

	if (!err && queue)
		err = PS_OPENCL(device, Flush, queue);
	if (!err)
		err = PS_OPENCL(device, RetainEvent, native);
	if (!err)
		*event = native;
	return err;
}

/* Asking for the status is no synchronisation point, so an event that is complete is waited for. */
static int event_poll(struct pinstage_device *device, void *event)
{
	cl_int status;
	int err = PS_OPENCL(device, GetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS,
			    sizeof(status), &status, NULL);

	if (err || status > CL_COMPLETE)
		return err;
	if (status == CL_COMPLETE)
		status = ps_opencl_wait(event);
	if (status == CL_SUCCESS)
		status = ps_opencl_reap_commands(device);
	return status == CL_SUCCESS ? 1
				    : ps_opencl_check(status, device->info.name, PS_OPENCL_COMMAND);
}

static int event_precede(struct pinstage_device *device, void *event, void *stream)
{
	cl_event awaited = event;

	return PS_OPENCL(device, EnqueueBarrierWithWaitList, stream, 1, &awaited, NULL);
}

const struct ps_backend ps_opencl_backend = {
	.kind = PINSTAGE_BACKEND_OPENCL,
	.copies_at_birth = true,
	.attach_takes_room = true,
	.miscopies_1d_arrays = true, /* for NVIDIA's driver */
	.images = &ps_opencl_images,
	.kernel = &ps_opencl_kernel,
	.open = ps_opencl_open,
	.wrap = ps_opencl_wrap,
	.find = ps_opencl_find,
	.close = ps_opencl_close,
	.alloc = ps_opencl_alloc,
	.free = ps_opencl_release,
	.borrow = ps_opencl_borrow,
	.give_back = ps_opencl_give_back,
	.divide = ps_opencl_divide,
	.attach = ps_opencl_attach,
	.detach = ps_opencl_detach,
	.attached_native = ps_opencl_attached_native,
	.hand_over = ps_opencl_hand_over,
	.takes = ps_opencl_takes,
	.copy_now = ps_opencl_copy_now,
	.stream_create = stream_create,
	.stream_destroy = release_stream,
	.stream_borrow = stream_borrow,
	.stream_give_back = release_stream,
	.stream_drain = ps_opencl_drain,
	.copy = copy_async,
	.event_mark = event_mark,
	.event_borrow = event_borrow,
	.event_poll = event_poll,
	.event_precede = event_precede,
	.event_destroy = event_destroy,
};
