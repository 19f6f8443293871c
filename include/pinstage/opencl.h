/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_OPENCL_H
#define PINSTAGE_OPENCL_H

#include <pinstage/common.h>

PINSTAGE_BEGIN_DECLS

/*
 * cl_context, cl_device_id, cl_command_queue and cl_mem are spelt out here, so that this header
 * needs no OpenCL headers. Wrapping retains the handle, leaves the caller's reference alone, and
 * gives an object that the caller owns. An object of another back end gives -EINVAL.
 */
struct _cl_command_queue;
struct _cl_context;
struct _cl_device_id;
struct _cl_mem;

/* A NULL id means the context's first device. -EINVAL: the device is not in the context. */
PINSTAGE_API int pinstage_device_wrap_opencl(struct _cl_context *context, struct _cl_device_id *id,
					     struct pinstage_device **device);

/* Borrowed. Either out-pointer may be NULL. */
PINSTAGE_API int pinstage_device_get_opencl(const struct pinstage_device *device,
					    struct _cl_context **context,
					    struct _cl_device_id **id);

/*
 * Wraps the whole of a buffer or sub-buffer. With a NULL device, one is made from its context and
 * that context's first device.
 *
 * -EINVAL: it is an image. -EXDEV: it belongs to another context.
 */
PINSTAGE_API int pinstage_buffer_wrap_opencl(struct pinstage_device *device, struct _cl_mem *memory,
					     struct pinstage_buffer **buffer);

/* Borrowed. NULL for an empty buffer. */
PINSTAGE_API int pinstage_buffer_get_opencl(const struct pinstage_buffer *buffer,
					    struct _cl_mem **memory);

/* In order or out of order. -EXDEV: it belongs to another context. */
PINSTAGE_API int pinstage_stream_wrap_opencl(struct pinstage_device *device,
					     struct _cl_command_queue *native,
					     struct pinstage_stream **stream);

PINSTAGE_END_DECLS

#endif
