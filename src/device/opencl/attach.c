/* SPDX-License-Identifier: MIT */
#include "device/opencl/attach.h"

#include "base/thread.h"
#include "device/opencl/context.h"

#include <semaphore.h>
#include <stdlib.h>

/* A driver that has not let go by then has lost its device, and the memory is left to it. */
#define PATIENCE (10 * PS_SECOND)

struct wrap {
	cl_mem memory;
	sem_t destroyed;
};

static void CL_CALLBACK note_destruction(cl_mem memory, void *wrap)
{
	(void)memory;
	sem_post(&((struct wrap *)wrap)->destroyed);
}

/* The host memory must outlive the destructor callback, which can come after the release. */
static bool destroy(struct wrap *wrap)
{
	struct timespec deadline = ps_timespec(ps_now() + PATIENCE);
	cl_int status = ps_cl.SetMemObjectDestructorCallback(wrap->memory, note_destruction, wrap);

	ps_cl.ReleaseMemObject(wrap->memory);
	while (status == CL_SUCCESS && sem_clockwait(&wrap->destroyed, CLOCK_MONOTONIC, &deadline))
		if (errno != EINTR)
			return false;
	sem_destroy(&wrap->destroyed);
	free(wrap);
	return status == CL_SUCCESS;
}

int ps_opencl_attach(struct pinstage_device *device, char *data, uint64_t bytes, bool read_only,
		     void **attachment)
{
	struct wrap *wrap = malloc(sizeof(*wrap));
	cl_int status;

	(void)read_only; /* only file mappings are, and no OpenCL device reads those by DMA */
	if (!wrap)
		return ps_fail_memory();
	wrap->memory = ps_cl.CreateBuffer(device->context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR,
					  bytes, data, &status);
	if (status != CL_SUCCESS) {
		free(wrap);
		return ps_opencl_check(status, device->info.name, "clCreateBuffer");
	}
	sem_init(&wrap->destroyed, 0, 0);
	ps_cl.EnqueueMapBuffer(ps_opencl_queue(device), wrap->memory, CL_TRUE,
			       CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0, NULL, NULL, &status);
	if (status != CL_SUCCESS) {
		destroy(wrap);
		return ps_opencl_check(status, device->info.name, "clEnqueueMapBuffer");
	}
	*attachment = wrap;
	return 0;
}

bool ps_opencl_detach(struct pinstage_device *device, char *data, void *attachment)
{
	struct wrap *wrap = attachment;

	ps_cl.EnqueueUnmapMemObject(ps_opencl_queue(device), wrap->memory, data, 0, NULL, NULL);
	ps_cl.Finish(ps_opencl_queue(device));
	return destroy(wrap);
}
