/* SPDX-License-Identifier: MIT */
/* Copies on OpenCL. */
#ifndef PS_DEVICE_OPENCL_COPY_H
#define PS_DEVICE_OPENCL_COPY_H

#include "device/opencl/context.h"

bool ps_opencl_takes(const struct pinstage_device *device, const struct ps_copy *copy);

/* The pointer to the event may be NULL. */
int ps_opencl_copy_queue(struct pinstage_device *device, const struct ps_copy *copy,
			 cl_command_queue queue, cl_event *event);
int ps_opencl_copy_now(struct pinstage_device *device, const struct ps_copy *copy);

/* The latter, giving the status and what it came from in place of an error. */
cl_int ps_opencl_try_copy(struct pinstage_device *device, const struct ps_copy *copy,
			  const char **call);

#endif
