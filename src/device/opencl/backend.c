/* SPDX-License-Identifier: MIT */
/* Memory, command-queues and events on OpenCL. */
#include "device/opencl/attach.h"
#include "device/opencl/context.h"

static cl_mem handle(const struct ps_memory *memory)
{
	return (cl_mem)memory->native;
}

static int enqueue_copy(struct pinstage_device *device, enum ps_direction direction,
			const struct ps_copy *copy, cl_command_queue queue, cl_bool blocking,
			cl_event *event)
{
	if (direction == PS_TO_DEVICE)
		return PS_OPENCL(device, EnqueueWriteBuffer, queue, handle(copy->memory), blocking,
				 copy->offset, copy->length, copy->host, 0, NULL, event);
	return PS_OPENCL(device, EnqueueReadBuffer, queue, handle(copy->memory), blocking,
			 copy->offset, copy->length, copy->host, 0, NULL, event);
}

static int settle(struct pinstage_device *device, cl_event event)
{
	int err = PS_OPENCL(device, WaitForEvents, 1, &event);

	ps_cl.ReleaseEvent(event);
	return err;
}

/* A blocking write may return as soon as its source has been read, so the event is awaited too. */
static int copy_now(struct pinstage_device *device, enum ps_direction direction,
		    const struct ps_copy *copy)
{
	cl_event event;
	int err = enqueue_copy(device, direction, copy, ps_opencl_queue(device), CL_TRUE, &event);

	return err ? err : settle(device, event);
}

static int place(struct pinstage_device *device, const struct ps_memory *target, uint64_t offset,
		 const struct ps_memory *source)
{
	cl_event event;
	int err = PS_OPENCL(device, EnqueueCopyBuffer, ps_opencl_queue(device), handle(source),
			    handle(target), 0, offset, source->bytes, 0, NULL, &event);

	return err ? err : settle(device, event);
}

static void release_memory(struct pinstage_device *device, const struct ps_memory *memory)
{
	(void)device;
	ps_cl.ReleaseMemObject(handle(memory));
}

/* Drivers allocate at first use. Writing a byte makes a failure show now, before any reading. */
static int alloc_memory(struct pinstage_device *device, struct ps_memory *memory)
{
	char byte = 0;
	struct ps_copy touch = { .memory = memory, .host = &byte, .length = 1 };
	cl_int status;
	int err;

	memory->native = (uintptr_t)ps_cl.CreateBuffer(device->context, CL_MEM_READ_WRITE,
						       memory->bytes, NULL, &status);
	err = ps_opencl_check(status, device->info.name, "clCreateBuffer");
	if (!err) {
		err = copy_now(device, PS_TO_DEVICE, &touch);
		if (err)
			release_memory(device, memory);
	}
	if (err == -ENOMEM)
		return ps_fail(
			ENOMEM,
			"%s does not fit in what is free of the %s on %s; free some or load it "
			"in parts",
			PS_SIZE(memory->bytes), PS_SIZE(device->info.memory_bytes),
			device->info.name);
	return err;
}

static int check_context(const struct pinstage_device *device, cl_context context, const char *what)
{
	if (context != device->context)
		return ps_fail(EXDEV,
			       "the %s belongs to another context than %s; wrap that context", what,
			       device->info.name);
	return 0;
}

static int borrow_memory(struct pinstage_device *device, struct ps_memory *memory)
{
	cl_mem_object_type type;
	cl_context context;
	int err;

	err = PS_OPENCL(device, GetMemObjectInfo, handle(memory), CL_MEM_TYPE, sizeof(type), &type,
			NULL);
	if (!err && type != CL_MEM_OBJECT_BUFFER)
		return ps_fail(EINVAL, "the cl_mem is an image; wrap a buffer");
	if (!err)
		err = PS_OPENCL(device, GetMemObjectInfo, handle(memory), CL_MEM_CONTEXT,
				sizeof(cl_context), &context, NULL);
	if (!err)
		err = check_context(device, context, "cl_mem");
	if (!err)
		err = PS_OPENCL(device, GetMemObjectInfo, handle(memory), CL_MEM_SIZE,
				sizeof(memory->bytes), &memory->bytes, NULL);
	return err ? err : PS_OPENCL(device, RetainMemObject, handle(memory));
}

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
		err = check_context(device, context, "command-queue");
	return err ? err : PS_OPENCL(device, RetainCommandQueue, stream);
}

static void stream_drain(struct pinstage_device *device, void *stream)
{
	(void)device;
	ps_cl.Finish(stream);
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

static int copy_async(struct pinstage_device *device, enum ps_direction direction,
		      const struct ps_copy *copy, void *stream, void **event)
{
	cl_event fresh = NULL;
	int err = enqueue_copy(device, direction, copy, stream, CL_FALSE, event ? &fresh : NULL);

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

static int event_poll(struct pinstage_device *device, void *event)
{
	cl_int status;
	int err = PS_OPENCL(device, GetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS,
			    sizeof(status), &status, NULL);

	if (!err && status < 0)
		err = ps_opencl_check(status, device->info.name, "a queued command");
	return err ? err : status == CL_COMPLETE;
}

static int event_precede(struct pinstage_device *device, void *event, void *stream)
{
	cl_event awaited = event;

	return PS_OPENCL(device, EnqueueBarrierWithWaitList, stream, 1, &awaited, NULL);
}

const struct ps_backend ps_opencl_backend = {
	.kind = PINSTAGE_BACKEND_OPENCL,
	.open = ps_opencl_open,
	.wrap = ps_opencl_wrap,
	.find = ps_opencl_find,
	.close = ps_opencl_close,
	.alloc = alloc_memory,
	.free = release_memory,
	.borrow = borrow_memory,
	.give_back = release_memory,
	.attach = ps_opencl_attach,
	.detach = ps_opencl_detach,
	.attached_native = ps_opencl_attached_native,
	.hand_over = ps_opencl_hand_over,
	.copy_now = copy_now,
	.place = place,
	.stream_create = stream_create,
	.stream_destroy = release_stream,
	.stream_borrow = stream_borrow,
	.stream_give_back = release_stream,
	.stream_drain = stream_drain,
	.copy = copy_async,
	.event_mark = event_mark,
	.event_borrow = event_borrow,
	.event_poll = event_poll,
	.event_precede = event_precede,
	.event_destroy = event_destroy,
};
