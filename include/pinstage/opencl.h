/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_OPENCL_H
#define PINSTAGE_OPENCL_H

#include <pinstage/memory.h>

PINSTAGE_BEGIN_DECLS

/*
 * cl_context, cl_device_id, cl_command_queue, cl_event and cl_mem are spelt out here, so that this
 * header needs no OpenCL headers. Wrapping retains the handle, leaves the caller's reference alone,
 * and gives an object that the caller owns. An object of another back end gives -EINVAL.
 */
struct _cl_command_queue;
struct _cl_context;
struct _cl_device_id;
struct _cl_event;
struct _cl_mem;

/* A NULL id means the context's first device. -EINVAL: the device is not in the context. */
PINSTAGE_API int pinstage_device_wrap_opencl(struct _cl_context *context, struct _cl_device_id *id,
					     struct pinstage_device **device);

/* The handles are borrowed from the device. Either out-pointer may be NULL. */
PINSTAGE_API int pinstage_device_get_opencl(const struct pinstage_device *device,
					    struct _cl_context **context,
					    struct _cl_device_id **id);

/*
 * Wraps the whole of a buffer or sub-buffer, with its access flags. With a NULL device, the call
 * makes one from the memory's context and that context's first device.
 *
 * -EINVAL: the memory is an image. -EXDEV: the memory belongs to another context.
 */
PINSTAGE_API int pinstage_buffer_wrap_opencl(struct pinstage_device *device, struct _cl_mem *memory,
					     struct pinstage_buffer **buffer);

/*
 * The handle is borrowed, and is NULL for an empty buffer. -EINVAL: the buffer is the pixels of an
 * image, or a view that starts inside its cl_mem. Kernels reach such a view through the parent's
 * handle, at the address in the view's grid.
 */
PINSTAGE_API int pinstage_buffer_get_opencl(const struct pinstage_buffer *buffer,
					    struct _cl_mem **memory);

/*
 * Wraps an image of any type, with its access flags, which the options may narrow; the options have
 * no data. -EINVAL: the memory is a buffer. -EXDEV: the memory belongs to another context.
 * -ENOTSUP: a vendor's format.
 */
PINSTAGE_API int pinstage_image_wrap_opencl(struct pinstage_device *device, struct _cl_mem *memory,
					    const struct pinstage_memory_options *options,
					    struct pinstage_image **image);

/*
 * Wraps an OpenGL renderbuffer, by its name, as an image. The caller acquires the image's cl_mem
 * from OpenGL before any use, and releases it after. -ENOTSUP: the device does not advertise
 * cl_khr_gl_sharing, or its context was not made from an OpenGL one. -EINVAL: no such renderbuffer.
 */
PINSTAGE_API int
pinstage_image_wrap_renderbuffer_opencl(struct pinstage_device *device, uint32_t renderbuffer,
					const struct pinstage_memory_options *options,
					struct pinstage_image **image);

/* The handle is borrowed from the image. */
PINSTAGE_API int pinstage_image_get_opencl(const struct pinstage_image *image,
					   struct _cl_mem **memory);

/* The command-queue may be in order or out of order. -EXDEV: it belongs to another context. */
PINSTAGE_API int pinstage_stream_wrap_opencl(struct pinstage_device *device,
					     struct _cl_command_queue *native,
					     struct pinstage_stream **stream);

/*
 * Gives the region's CL_MEM_USE_HOST_PTR buffer, which is borrowed from the region. The cl_mem
 * starts out mapped, and the host may touch the memory only while it is; kernels and copies may use
 * the cl_mem only while it is not. Both may always use memory that the CPU cannot write, and
 * mapping that only waits. -EINVAL: the region is not attached to an OpenCL device.
 */
PINSTAGE_API int pinstage_region_get_opencl(const struct pinstage_region *region,
					    struct _cl_mem **memory);

/*
 * Unmapping hands the memory to the device: before later work on the stream, or with NULL before
 * the call returns. Mapping takes the memory back, after the work now on the stream, and waits;
 * data, which may be NULL, is then the region's own pointer. Either call does nothing if the cl_mem
 * is in that state already. -EXDEV: the stream belongs to another context.
 */
PINSTAGE_API int pinstage_region_unmap_opencl(struct pinstage_region *region,
					      struct pinstage_stream *stream);
PINSTAGE_API int pinstage_region_map_opencl(struct pinstage_region *region,
					    struct pinstage_stream *stream, void **data);

/*
 * Gives a block back as pinstage_pool_put() does, after an event. The event is retained, and its
 * command-queue is flushed. -EINVAL: the pool was not made on an OpenCL device.
 */
PINSTAGE_API int pinstage_pool_put_opencl(struct pinstage_pool *pool, void *block,
					  struct _cl_event *after);

PINSTAGE_END_DECLS

#endif
