/* SPDX-License-Identifier: MIT */
/* OpenCL, as a caller uses it. All that is made here is owned by the scope. */
#ifndef TESTS_SUPPORT_DEVICE_OPENCL_H
#define TESTS_SUPPORT_DEVICE_OPENCL_H

#include "support/device/native.h"

#include <CL/cl.h>
#include <pinstage/opencl.h>

#define CL(call) CHECK_EQ(call, CL_SUCCESS)

/* The first device of this type on any platform, or NULL. */
cl_device_id opencl_find(cl_device_type type);

/* The device that the name "opencl" stands for. */
cl_device_id opencl_default_device(void);

cl_context opencl_context_of(const struct pinstage_device *device);
cl_context opencl_make_context(void);
cl_mem opencl_own_memory(cl_mem memory);
cl_mem opencl_make_memory(cl_context context, size_t size);
struct side_stream opencl_make_stream(struct pinstage_device *device,
				      cl_command_queue_properties properties);

/* The whole of the memory, read without the library. */
uint8_t *opencl_read(const struct side_stream *side, cl_mem memory, size_t size);

#endif
