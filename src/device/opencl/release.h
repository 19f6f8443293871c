/* SPDX-License-Identifier: MIT */
/* The release of an OpenCL memory object that lives in host memory. */
#ifndef PS_DEVICE_OPENCL_RELEASE_H
#define PS_DEVICE_OPENCL_RELEASE_H

#include "device/opencl/context.h"
#include "os/pages.h"

/* Notes when the driver destroys an object, until which the host memory should stay. */
struct ps_opencl_watch;

/* For a new object, so that its release has nothing left to fail in. */
int ps_opencl_watch(struct pinstage_device *device, cl_mem memory, struct ps_opencl_watch **out);

/*
 * Releases the object and the watch, and waits for the destruction. Exposed says that the caller
 * was given the handle and may still hold it, which bounds the wait.
 *
 * False: the object lives on. The pages, unless NULL, are then taken over and unmapped after it.
 */
bool ps_opencl_release_watched(cl_mem memory, struct ps_opencl_watch *watch, bool exposed,
			       uint64_t deadline, const struct ps_pages *pages);

#endif
