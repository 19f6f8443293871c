/* SPDX-License-Identifier: MIT */
/* An OpenCL device, its context and its command-queue. */
#ifndef PS_DEVICE_OPENCL_CONTEXT_H
#define PS_DEVICE_OPENCL_CONTEXT_H

#include "device/backend.h"
#include "device/opencl/icd.h"

#include <sys/queue.h>

struct ps_opencl_device {
	struct pinstage_device common;
	/* Shared by every lane: writing one buffer through two queues at once is undefined. */
	cl_command_queue queue;
	size_t work_items[PS_KERNELS]; /* in a group of each kernel */

	pthread_mutex_t commands_lock; /* guards these two. Taken after a kernel's, and last */
	STAILQ_HEAD(, ps_opencl_command) commands; /* in the order of their arrival */
	_Atomic cl_int failure; /* the first bad status that was seen; read without the lock */
};

static inline cl_command_queue ps_opencl_queue(const struct pinstage_device *device)
{
	return ((const struct ps_opencl_device *)device)->queue;
}

/* -EXDEV unless the context, which is that of a caller's handle, is the device's. */
int ps_opencl_check_context(const struct pinstage_device *device, cl_context context,
			    const char *what);

int ps_opencl_open(int number, struct pinstage_device **device);
int ps_opencl_wrap(void *context, void *id, struct pinstage_device **device);
int ps_opencl_find(uintptr_t memory, struct pinstage_device **device);
void ps_opencl_close(struct pinstage_device *device);

#endif
