/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_BUFFER_H
#define PINSTAGE_BUFFER_H

#include <pinstage/common.h>

PINSTAGE_BEGIN_DECLS

/*
 * Allocates linear device memory, with undefined contents. The size may be 0. The buffer is owned
 * by the caller. -ENOMEM: the device cannot hold it, and the error gives both sizes.
 */
PINSTAGE_API int pinstage_buffer_alloc(struct pinstage_device *device, uint64_t size,
				       struct pinstage_buffer **buffer);

/*
 * Loads a whole file, or a pipe up to its end, into a new buffer and waits for it. A NULL device
 * means "auto". The buffer is owned by the caller. A pipe needs about twice its length in device
 * memory until the call returns.
 */
PINSTAGE_API int pinstage_buffer_load(struct pinstage_device *device, const char *path,
				      struct pinstage_buffer **buffer);

/*
 * Makes the caller's memory a buffer of the "host" device, which NULL also means. The memory stays
 * the caller's and must outlive the buffer and its transfers. -EINVAL: another kind of device.
 */
PINSTAGE_API int pinstage_buffer_wrap_host(struct pinstage_device *device, void *data,
					   uint64_t size, struct pinstage_buffer **buffer);

/*
 * Makes all of a region a buffer of the "host" device, which keeps the region alive.
 * -EACCES: the CPU cannot write the region, or it maps a file.
 */
PINSTAGE_API int pinstage_buffer_wrap_region(struct pinstage_region *region,
					     struct pinstage_buffer **buffer);

/* The memory of a "host" buffer, borrowed; NULL if it is empty. -EINVAL: another kind of buffer. */
PINSTAGE_API int pinstage_buffer_get_host(const struct pinstage_buffer *buffer, void **data);

/* 0 for NULL. */
PINSTAGE_API uint64_t pinstage_buffer_size(const struct pinstage_buffer *buffer);

/* Borrowed: it lives as long as the buffer. NULL for NULL. */
PINSTAGE_API struct pinstage_device *pinstage_buffer_device(const struct pinstage_buffer *buffer);

/*
 * Copy from host memory into a buffer, and back. With a NULL stream the copy is complete when the
 * call returns. With a stream it is queued there, and both sides must stay valid until the stream
 * has passed it. Memory in a region of the device is copied at the speed of the link.
 *
 * -ERANGE: the range leaves the buffer. -EXDEV: the stream belongs to another context.
 */
PINSTAGE_API int pinstage_buffer_write(struct pinstage_buffer *buffer, uint64_t offset,
				       const void *data, uint64_t length,
				       struct pinstage_stream *stream);
PINSTAGE_API int pinstage_buffer_read(struct pinstage_buffer *buffer, uint64_t offset, void *data,
				      uint64_t length, struct pinstage_stream *stream);

/* Allocated memory is freed once no transfer holds the buffer. Wrapped memory is left alone. */
PINSTAGE_API void pinstage_buffer_release(struct pinstage_buffer *buffer);

PINSTAGE_END_DECLS

#endif
