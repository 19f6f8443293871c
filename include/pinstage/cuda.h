/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_CUDA_H
#define PINSTAGE_CUDA_H

#include <pinstage/memory.h>

PINSTAGE_BEGIN_DECLS

/*
 * CUcontext, CUstream, CUevent (also cudaStream_t, cudaEvent_t), CUarray, CUmodule, CUdeviceptr and
 * CUtexObject are spelt out here, so that this header needs no toolkit. Wrapping takes no ownership
 * unless asked to, and gives an object that the caller owns. Without CUDA in the build, or without
 * a driver, a wrap gives -ENODEV. An object of another back end gives -EINVAL.
 */
struct CUarray_st;
struct CUctx_st;
struct CUevent_st;
struct CUmod_st;
struct CUstream_st;

/*
 * The device retains a primary context. Any other context must outlive the device and all that was
 * made on it.
 */
PINSTAGE_API int pinstage_device_wrap_cuda(struct CUctx_st *context,
					   struct pinstage_device **device);

/* The context is borrowed from the device. */
PINSTAGE_API int pinstage_device_get_cuda(const struct pinstage_device *device,
					  struct CUctx_st **context);

/*
 * The pointer may lie anywhere inside plain, managed, stream-ordered or virtual-memory-API memory,
 * which must outlive the buffer and its transfers. With a NULL device, the call makes one on the
 * context that owns the memory, else on the primary context of the memory's GPU.
 *
 * -EINVAL: not device memory. -ERANGE: size leaves the allocation. -EXDEV: the memory is on another
 * GPU, and is not managed.
 */
PINSTAGE_API int pinstage_buffer_wrap_cuda(struct pinstage_device *device,
					   unsigned long long pointer, uint64_t size,
					   struct pinstage_buffer **buffer);

/*
 * The pointer is borrowed, and is 0 for an empty buffer that was allocated. -EINVAL: the buffer is
 * the pixels of an image.
 */
PINSTAGE_API int pinstage_buffer_get_cuda(const struct pinstage_buffer *buffer,
					  unsigned long long *pointer);

/*
 * Wraps an array of the device's context, and asks the driver for its shape. Without the flag
 * OWNED, the array must outlive the image and all that uses the image. An array that cannot be a
 * surface is DEVICE_READ_ONLY. The options have no data. -ENOTSUP: a cubemap, or a format that
 * pinstage_image_create() lacks.
 */
PINSTAGE_API int pinstage_image_wrap_cuda(struct pinstage_device *device, struct CUarray_st *array,
					  const struct pinstage_memory_options *options,
					  struct pinstage_image **image);

/* The array is borrowed from the image. */
PINSTAGE_API int pinstage_image_get_cuda(const struct pinstage_image *image,
					 struct CUarray_st **array);

/* The texture object is borrowed until the texture is rebound or released. */
PINSTAGE_API int pinstage_texture_get_cuda(const struct pinstage_texture *texture,
					   unsigned long long *object);

/*
 * Makes a module's texture reference of this name sample as the texture does, and again at every
 * rebind. With a NULL name the texture forgets all of the module's references; do that before the
 * module is unloaded or they go to another texture, if a rebind may follow. -ENOENT: the module has
 * no such reference. -ENOTSUP: the driver no longer has references.
 */
PINSTAGE_API int pinstage_texture_bind_cuda(struct pinstage_texture *texture,
					    struct CUmod_st *module, const char *name);

/*
 * The native stream must outlive the wrap. NULL is the legacy default stream. A stream of a green
 * context is accepted on the primary context of its GPU. -EXDEV: the stream belongs to another
 * context.
 *
 * While the stream is being captured into a graph, only copies can be put on it. A call that would
 * order a transfer, a block or a batch against it gives -EBUSY.
 */
PINSTAGE_API int pinstage_stream_wrap_cuda(struct pinstage_device *device,
					   struct CUstream_st *native,
					   struct pinstage_stream **stream);

/*
 * Gives the borrowed address at which kernels on a device find the region, which can differ from
 * the CPU's. A NULL device means the first CUDA device that the region was attached to. -EINVAL:
 * the region is not DEVICE_MAPPED, or is not attached there.
 */
PINSTAGE_API int pinstage_region_get_cuda(const struct pinstage_region *region,
					  struct pinstage_device *device,
					  unsigned long long *pointer);

/*
 * Gives a block back as pinstage_pool_put() does, after the work that the event stands for now. The
 * caller may destroy the event or record it again at once. -EINVAL: the pool was not made on a CUDA
 * device.
 */
PINSTAGE_API int pinstage_pool_put_cuda(struct pinstage_pool *pool, void *block,
					struct CUevent_st *after);

/*
 * Returns 1 if a host address is pinned for CUDA by anyone in the process, or is managed memory, so
 * that a stream may be using it; otherwise 0, or an error of the driver's. The call never loads or
 * initialises CUDA or makes a context, and gives 0 in a child of fork() whose parent used CUDA.
 */
PINSTAGE_API int pinstage_is_pinned_cuda(const void *address);

PINSTAGE_END_DECLS

#endif
