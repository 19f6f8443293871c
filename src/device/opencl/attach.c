/* SPDX-License-Identifier: MIT */
#include "device/opencl/attach.h"

#include "base/thread.h"
#include "device/host_ranges.h"
#include "device/opencl/memory.h"
#include "device/opencl/release.h"

#include <stdlib.h>

/* A driver that has not let go by then has lost its device, and the memory is left to it. */
#define PATIENCE (10 * PS_SECOND)

struct wrap {
	struct ps_host_range host_range;
	cl_mem memory;
	struct ps_opencl_watch *watch;
	atomic_bool exposed; /* the caller has been given the cl_mem */

	pthread_mutex_t lock; /* guards these two. Taken alone */
	bool mapped;
	cl_event unmapping; /* the latest, which the next map may be on another queue than */
};

static bool destroy(struct wrap *wrap, const struct ps_pages *mapping)
{
	bool destroyed;

	if (wrap->unmapping)
		ps_cl.ReleaseEvent(wrap->unmapping);
	destroyed = ps_opencl_release_watched(wrap->memory, wrap->watch, wrap->exposed,
					      ps_now() + PATIENCE, mapping);
	ps_host_range_release(&wrap->host_range);
	pthread_mutex_destroy(&wrap->lock);
	free(wrap);
	return destroyed;
}

static cl_int enqueue_map(cl_command_queue queue, const struct ps_registration *registration)
{
	struct wrap *wrap = registration->handle;
	cl_int status;

	ps_cl.EnqueueMapBuffer(queue, wrap->memory, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
			       registration->bytes, 0, NULL, NULL, &status);
	wrap->mapped = status == CL_SUCCESS;
	return status;
}

/* The barriers are for a caller's queue that runs out of order. */
static int map(struct pinstage_device *device, const struct ps_registration *registration,
	       cl_command_queue stream)
{
	struct wrap *wrap = registration->handle;
	cl_int status;
	int err = 0;

	/* On the host, because lanes use the device's queue and must not wait for the caller's. */
	if (wrap->unmapping)
		err = PS_OPENCL_WAIT(device, wrap->unmapping);
	if (!err && stream)
		err = PS_OPENCL(device, EnqueueBarrierWithWaitList, stream, 0, NULL, NULL);
	if (err)
		return err;
	status = enqueue_map(stream ? stream : ps_opencl_queue(device), registration);
	return ps_opencl_check(status, device->info.name, "clEnqueueMapBuffer");
}

static int unmap(struct pinstage_device *device, const struct ps_registration *registration,
		 cl_command_queue stream)
{
	struct wrap *wrap = registration->handle;
	cl_event event;
	int err =
		PS_OPENCL(device, EnqueueUnmapMemObject, stream ? stream : ps_opencl_queue(device),
			  wrap->memory, registration->data, 0, NULL, &event);

	if (err)
		return err;
	if (wrap->unmapping)
		ps_cl.ReleaseEvent(wrap->unmapping);
	wrap->unmapping = event;
	wrap->mapped = false;
	if (!stream)
		return PS_OPENCL_WAIT(device, event);
	err = PS_OPENCL(device, EnqueueBarrierWithWaitList, stream, 1, &event, NULL);
	return err ? err : PS_OPENCL(device, Flush, stream);
}

/* A map may write the device's copy back, so memory that nobody can write is never mapped. */
int ps_opencl_hand_over(struct pinstage_device *device, const struct ps_registration *registration,
			enum ps_direction direction, void *stream)
{
	struct wrap *wrap = registration->handle;
	int err = 0;

	pthread_mutex_lock(&wrap->lock);
	if (direction == PS_TO_DEVICE && wrap->mapped)
		err = unmap(device, registration, stream);
	else if (direction == PS_FROM_DEVICE && !wrap->mapped && registration->writable)
		err = map(device, registration, stream);
	else if (direction == PS_FROM_DEVICE && !wrap->mapped && stream)
		err = PS_OPENCL(device, Finish, stream);
	pthread_mutex_unlock(&wrap->lock);
	return err;
}

static int create(struct pinstage_device *device, const struct ps_registration *registration,
		  struct wrap *wrap)
{
	cl_mem_flags access = registration->flags & PINSTAGE_REGION_READ_ONLY ? CL_MEM_READ_ONLY
									      : CL_MEM_READ_WRITE;
	cl_int status;
	int err;

	wrap->memory = ps_cl.CreateBuffer(device->context, access | CL_MEM_USE_HOST_PTR,
					  registration->bytes, registration->data, &status);
	if (status != CL_SUCCESS)
		return ps_opencl_check_room(status, &device->info, "clCreateBuffer",
					    registration->bytes);
	err = ps_opencl_watch(device, wrap->memory, &wrap->watch);
	if (err)
		ps_cl.ReleaseMemObject(wrap->memory);
	return err;
}

int ps_opencl_attach(struct pinstage_device *device, struct ps_registration *registration)
{
	struct wrap *wrap;
	int err;

	if (registration->bytes > device->info.max_buffer_bytes)
		return ps_fail(ENOMEM,
			       "%s cannot be wrapped for %s, whose largest buffer is %s; use "
			       "smaller regions",
			       PS_SIZE(registration->bytes), device->info.name,
			       PS_SIZE(device->info.max_buffer_bytes));
	wrap = calloc(1, sizeof(*wrap));
	if (!wrap)
		return ps_fail_memory();
	err = ps_host_range_claim(&wrap->host_range, registration->data, registration->bytes);
	if (!err)
		err = create(device, registration, wrap);
	if (err) {
		ps_host_range_release(&wrap->host_range);
		free(wrap);
		return err;
	}
	pthread_mutex_init(&wrap->lock, NULL);
	registration->handle = wrap;
	registration->flags &= PINSTAGE_REGION_READ_ONLY;
	if (registration->writable)
		err = ps_opencl_check_room(enqueue_map(ps_opencl_queue(device), registration),
					   &device->info, "clEnqueueMapBuffer",
					   registration->bytes);
	if (err)
		destroy(wrap, NULL);
	return err;
}

/* This words no error, as a release leaves the thread's last one alone. */
bool ps_opencl_detach(struct pinstage_device *device, const struct ps_registration *registration)
{
	struct wrap *wrap = registration->handle;

	if (wrap->mapped)
		ps_cl.EnqueueUnmapMemObject(ps_opencl_queue(device), wrap->memory,
					    registration->data, 0, NULL, NULL);
	ps_cl.Finish(ps_opencl_queue(device));
	return destroy(wrap, registration->mapping);
}

int ps_opencl_attached_native(struct pinstage_device *device,
			      const struct ps_registration *registration, uintptr_t *native)
{
	struct wrap *wrap = registration->handle;

	(void)device;
	wrap->exposed = true;
	*native = (uintptr_t)wrap->memory;
	return 0;
}
