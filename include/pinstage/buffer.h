/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_BUFFER_H
#define PINSTAGE_BUFFER_H

#include <pinstage/grid.h>
#include <pinstage/memory.h>
#include <pinstage/shape.h>

PINSTAGE_BEGIN_DECLS

struct pinstage_buffer_info {
	uint64_t struct_size;
	/* The size is depth * plane_pitch, but a view, or a buffer in the caller's data, ends with
	 * its last element. */
	uint64_t bytes;
	uint64_t flags;		   /* enum pinstage_memory_flag, with any inherited access flags */
	const char *label;	   /* borrowed from the buffer; "" if it has none */
	struct pinstage_grid grid; /* one row of bytes, unless the buffer has a shape */
};

/*
 * Allocates linear device memory, with undefined contents. The size may be 0. The buffer is owned
 * by the caller. -ENOMEM: the device cannot hold the buffer, and the error gives the size asked for
 * and the device's.
 */
PINSTAGE_API int pinstage_buffer_alloc(struct pinstage_device *device, uint64_t size,
				       struct pinstage_buffer **buffer);

/*
 * Allocates a buffer with a shape and options. Unless the shape is linear, a row pitch left 0 is
 * the one that suits the device: on CUDA, the driver's. With USE_HOST the shape's pitches are 0 or
 * the data's.
 *
 * -EINVAL: flags that contradict each other or the data, or a pitch that is too narrow. -EOVERFLOW:
 * the size overflows. -ERANGE: too little data. With USE_HOST, -EEXIST: a buffer, an image or a
 * region's OpenCL wrap lives in part of the data, or CUDA has only part of the data registered;
 * -EACCES: CUDA cannot write the data.
 */
PINSTAGE_API int pinstage_buffer_create(struct pinstage_device *device,
					const struct pinstage_shape *shape,
					const struct pinstage_memory_options *options,
					struct pinstage_buffer **buffer);

/*
 * Makes a buffer of part of another, from any offset in bytes, and keeps the parent alive. This is
 * also how wrapped memory gets a shape and a label. A NULL shape is the rest of the parent, as
 * bytes; pitches left 0 are packed, but a padded parent needs them given. The view has the parent's
 * access flags, which the options may narrow.
 *
 * The view is owned by the caller. -ERANGE: the view leaves the parent. -EINVAL: a misaligned
 * sub-buffer, access that the parent lacks, options with data, a missing pitch, or the pixels of an
 * image.
 */
PINSTAGE_API int pinstage_buffer_view(struct pinstage_buffer *parent, uint64_t offset,
				      const struct pinstage_shape *shape,
				      const struct pinstage_memory_options *options,
				      struct pinstage_buffer **view);

/*
 * Loads a whole file, or a pipe up to its end, into a new buffer and waits for it. A NULL device
 * means "auto". The buffer is owned by the caller. A pipe needs about twice its length in device
 * memory until the call returns.
 */
PINSTAGE_API int pinstage_buffer_load(struct pinstage_device *device, const char *path,
				      struct pinstage_buffer **buffer);

/*
 * Saves the elements of a buffer or of an image's pixels, packed, as a whole file: atomically and
 * durably, as pinstage_file_create() and pinstage_file_commit() do. Work on the buffer must be
 * complete.
 */
PINSTAGE_API int pinstage_buffer_save(struct pinstage_buffer *buffer, const char *path);

/*
 * Makes the caller's memory a buffer of the "host" device, which NULL also means. The memory stays
 * the caller's and must outlive the buffer and its transfers. -EINVAL: another kind of device.
 */
PINSTAGE_API int pinstage_buffer_wrap_host(struct pinstage_device *device, void *data,
					   uint64_t size, struct pinstage_buffer **buffer);

/*
 * Makes a region, with its size or shape, a buffer of the "host" device, which keeps the region
 * alive. -EACCES: the CPU cannot write the region, or the region maps a file.
 */
PINSTAGE_API int pinstage_buffer_wrap_region(struct pinstage_region *region,
					     struct pinstage_buffer **buffer);

/*
 * Gives the borrowed memory of a "host" buffer, or NULL if the buffer is empty. -EINVAL: another
 * kind of buffer.
 */
PINSTAGE_API int pinstage_buffer_get_host(const struct pinstage_buffer *buffer, void **data);

PINSTAGE_API int pinstage_buffer_query(const struct pinstage_buffer *buffer,
				       struct pinstage_buffer_info *info);

/* Returns the size in bytes, with any padding, or 0 for a NULL buffer. */
PINSTAGE_API uint64_t pinstage_buffer_size(const struct pinstage_buffer *buffer);

/* Returns the device, which is borrowed from the buffer, or NULL for a NULL buffer. */
PINSTAGE_API struct pinstage_device *pinstage_buffer_device(const struct pinstage_buffer *buffer);

/*
 * Copy from host memory into a buffer, and back. With a NULL stream the copy is complete when the
 * call returns. With a stream the copy is queued there, and both sides must stay valid until the
 * stream has finished it. Memory in a region of the device is copied at the speed of the link.
 *
 * -ERANGE: the range leaves the buffer. -EXDEV: the stream belongs to another context. -EACCES: the
 * buffer's flags forbid it. -EINVAL: the range divides a pixel of an image.
 */
PINSTAGE_API int pinstage_buffer_write(struct pinstage_buffer *buffer, uint64_t offset,
				       const void *data, uint64_t length,
				       struct pinstage_stream *stream);
PINSTAGE_API int pinstage_buffer_read(struct pinstage_buffer *buffer, uint64_t offset, void *data,
				      uint64_t length, struct pinstage_stream *stream);

/*
 * Copy a box from or to an array in host memory that has a shape of its own. If that shape is NULL,
 * the data is linear bytes, as many as the box needs; a NULL box is then all of the buffer.
 *
 * -ERANGE: the box leaves either shape. -EINVAL: the elements of the two shapes differ in size.
 */
PINSTAGE_API int pinstage_buffer_write_box(struct pinstage_buffer *buffer,
					   const struct pinstage_box *box, const void *data,
					   const struct pinstage_shape *data_shape,
					   struct pinstage_stream *stream);
PINSTAGE_API int pinstage_buffer_read_box(struct pinstage_buffer *buffer,
					  const struct pinstage_box *box, void *data,
					  const struct pinstage_shape *data_shape,
					  struct pinstage_stream *stream);

/*
 * Copies a box between two buffers of one context, or between any buffer and one of the host. The
 * stream and the errors are as above, and -EINVAL: the box overlaps itself, or two images differ in
 * format. -EXDEV: the buffers belong to different contexts.
 *
 * A copy within one 2D array, or on OpenCL between a 1D array and a buffer, goes through a
 * temporary image, so it can give -ENOMEM. Such a copy waits for the stream, and is complete when
 * the call returns.
 */
PINSTAGE_API int pinstage_buffer_copy(struct pinstage_buffer *target,
				      struct pinstage_buffer *source,
				      const struct pinstage_box *box,
				      struct pinstage_stream *stream);

/*
 * Allocated memory is freed once nothing uses the buffer, and wrapped memory is left alone. With
 * USE_HOST the call waits for the driver to let go of the data, but on OpenCL only briefly once the
 * cl_mem has been handed out.
 */
PINSTAGE_API void pinstage_buffer_release(struct pinstage_buffer *buffer);

PINSTAGE_END_DECLS

#endif
