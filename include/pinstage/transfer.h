/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_TRANSFER_H
#define PINSTAGE_TRANSFER_H

#include <pinstage/dtype.h>
#include <pinstage/shape.h>

PINSTAGE_BEGIN_DECLS

enum pinstage_route {
	/* The route is buffered, but direct for uncached ranges of a load too big to cache, and for
	 * a large save to a file from pinstage_file_create(). */
	PINSTAGE_ROUTE_AUTO,
	PINSTAGE_ROUTE_BUFFERED, /* through the page cache */
	PINSTAGE_ROUTE_DIRECT,	 /* O_DIRECT. A save still buffers what is not whole blocks */
	PINSTAGE_ROUTE_MAPPED,	 /* the device reads the page cache itself. Loads only */
};

enum pinstage_conversion {
	PINSTAGE_CONVERT_NONE,
	PINSTAGE_CONVERT_SWAP16, /* reverse the bytes of each 16-bit element */
	PINSTAGE_CONVERT_SWAP32,
	PINSTAGE_CONVERT_SWAP64,
	/* Each of these is short for a cast to a wider integer of the same sign. */
	PINSTAGE_CONVERT_U8_TO_16,
	PINSTAGE_CONVERT_U8_TO_32,
	PINSTAGE_CONVERT_U8_TO_64,
	PINSTAGE_CONVERT_U16_TO_32,
	PINSTAGE_CONVERT_U16_TO_64,
	PINSTAGE_CONVERT_U32_TO_64,
	PINSTAGE_CONVERT_I8_TO_16,
	PINSTAGE_CONVERT_I8_TO_32,
	PINSTAGE_CONVERT_I8_TO_64,
	PINSTAGE_CONVERT_I16_TO_32,
	PINSTAGE_CONVERT_I16_TO_64,
	PINSTAGE_CONVERT_I32_TO_64,
};

/*
 * An extent is a box of bytes that has one place in a file and another in a buffer: planes of rows
 * of length bytes. A straight range needs only the fields down to length. A stride left zero packs
 * rows or planes tightly, but a padded buffer needs them given. On the side that is written, rows
 * must ascend and not overlap.
 *
 * If file_shape or box is set, the extent is a box of elements. The file then has an array of that
 * shape at file_offset, and the fields from buffer_offset to buffer_plane_stride are 0. With no
 * file_shape the file holds just the box, packed. The source is the file in a load, and the buffer
 * in a save.
 *
 * Only a load can cast. The length and the reports then count the file's bytes. The buffer's offset
 * and strides count the buffer's own bytes, and are whole elements of the new type.
 */
struct pinstage_extent {
	uint64_t struct_size; /* the same in every extent of an array */
	struct pinstage_file *file;
	struct pinstage_buffer *buffer;
	uint64_t file_offset;
	uint64_t buffer_offset;
	uint64_t length; /* the bytes in a row. May be 0 */
	uint64_t rows;	 /* 0 means 1 */
	uint64_t planes; /* 0 means 1 */
	uint64_t file_row_stride;
	uint64_t file_plane_stride;
	uint64_t buffer_row_stride;
	uint64_t buffer_plane_stride;
	uint32_t conversion; /* enum pinstage_conversion; length is a whole number of elements */
	uint32_t group;	     /* 0 for none, else from 1 to the number of extents */
	const struct pinstage_shape *file_shape;
	const struct pinstage_box *box;
	/* A cast, or NULL. A conversion may first swap the stored bytes. */
	const struct pinstage_cast *cast;
};

enum pinstage_transfer_flag {
	/* For a load of one straight range of a sequential file, without conversion or image: the
	 * file may end before the range does. The report's total_bytes then shrinks to what came.
	 */
	PINSTAGE_TRANSFER_UNTIL_END = 1 << 0,
	/* For pinstage_tensors_save(): write a packed file, which the tensors' device packs. The
	 * call first waits for the options' stream, and for a pass over the tensors. */
	PINSTAGE_TRANSFER_PACK = 1 << 1,
};

struct pinstage_transfer_options {
	uint64_t struct_size;
	uint64_t flags;		       /* enum pinstage_transfer_flag */
	uint32_t route;		       /* enum pinstage_route */
	uint32_t reserved;	       /* 0 */
	struct pinstage_stream *after; /* start once the work now on this stream is complete */
	/* For a save: copy as much of the source as fits into blocks of this pool first, and write
	 * from there. The blocks are taken now, without waiting, and go back when the transfer
	 * ends. A save to a sequential file takes none. The pool must suit the device, as a queue's
	 * pool must. On one queue, saves that share a pool read their sources first, in order. */
	struct pinstage_pool *pool;
};

struct pinstage_transfer_info {
	uint64_t struct_size;
	uint64_t total_bytes;
	uint64_t done_bytes; /* the sum of the next three */
	uint64_t buffered_bytes;
	uint64_t direct_bytes;
	uint64_t mapped_bytes;
	uint64_t elapsed_ns; /* from submission to the transfer's end, or to now */
	uint64_t fallbacks;  /* PINSTAGE_FALLBACK_DIRECT, MAPPED and KERNEL */
};

/*
 * Start moving extents from their files into their buffers, or the other way. The extents are
 * checked before any byte moves, and copied. They complete in any order; where two write the same
 * byte, either may win, but saves that overlap in a file must not name the direct route, or run at
 * the same time. A save ends when write(2) would have returned; making it durable is left to
 * pinstage_file_commit().
 *
 * There may be millions of extents. Neighbours in a file share a read or write, in any order unless
 * there are groups; and where many small ones are scattered over device memory, a kernel of the
 * library's moves them there.
 *
 * A queue of any device also takes buffers of the "host" device. Host buffers are read and written
 * in place, with no slot in between, unless there is a conversion, a cast or a pool, or short
 * ranges lie close together in the file. Direct reads work in place too, if the memory is in a
 * region or a pool that the library allocated itself (not the driver), and its address and the file
 * offset are aligned alike.
 *
 * A sequential file serves one transfer at a time, and its extents must ascend. A load skips the
 * gaps between them; a save can have none. Its bytes always count as buffered.
 *
 * The transfer is owned by the caller. -ERANGE: an extent leaves its buffer, a box leaves a shape,
 * or a load's extent or array leaves its file. -EACCES: a buffer's flags forbid it. -EINVAL: an
 * extent divides a pixel of an image. -EOVERFLOW: an extent's numbers overflow. -EXDEV: a buffer or
 * stream of another context. -EBADF: a file that is not open for this direction, or is committed.
 * -EBUSY: a sequential file that is in use. -ESPIPE: an offset that a sequential file cannot reach.
 * -ENOTSUP: a cast that is not offered; or, now or as the result, a strict queue was refused the
 * route.
 */
PINSTAGE_API int pinstage_transfer_load(struct pinstage_queue *queue,
					const struct pinstage_extent *extents, uint64_t count,
					const struct pinstage_transfer_options *options,
					struct pinstage_transfer **transfer);
PINSTAGE_API int pinstage_transfer_save(struct pinstage_queue *queue,
					const struct pinstage_extent *extents, uint64_t count,
					const struct pinstage_transfer_options *options,
					struct pinstage_transfer **transfer);

/*
 * Waits for the end of a transfer and gives its result, as often as it is asked: 0, -ECANCELED,
 * -ENODATA for a file that shrank or a pipe that ended early, -ESTALE for a file that was written
 * meanwhile, -EBADMSG for data that a cast cannot take, -EIO from the device, or the error of a
 * read or write. Once the transfer has ended, in any way, nothing touches its memory or files.
 *
 * -ETIMEDOUT means only that the transfer is still running. A timeout of 0 never blocks.
 */
PINSTAGE_API int pinstage_transfer_wait(struct pinstage_transfer *transfer, int64_t timeout_ns);

/*
 * Waits until the extents of one group have arrived and returns 0, whatever becomes of the rest.
 * If the transfer ends without them, returns its error. -ERANGE: no extent had this group.
 */
PINSTAGE_API int pinstage_transfer_wait_group(struct pinstage_transfer *transfer, uint32_t group,
					      int64_t timeout_ns);

/*
 * Waits until a save has read all of its source, which may then be changed, and returns 0, whatever
 * becomes of the writes. If the save ends before that, returns its error. -EINVAL: the transfer is
 * a load.
 */
PINSTAGE_API int pinstage_transfer_wait_reusable(struct pinstage_transfer *transfer,
						 int64_t timeout_ns);

/*
 * Makes work that is put on the stream from now on wait for the transfer's copies. Blocks only
 * until the last copy has been queued; -ETIMEDOUT if it has not been by then. A transfer that has
 * failed by that time gives its error, once it has ended. The stream is touched only on success.
 *
 * The call blocks until the bytes have arrived where they come from the mapping of a file that is
 * not immutable, are cast from BOOL, are unpacked by a kernel, or are bound for a sequential file.
 */
PINSTAGE_API int pinstage_transfer_precede(struct pinstage_transfer *transfer,
					   struct pinstage_stream *stream, int64_t timeout_ns);

/*
 * Gives a descriptor that becomes readable when the transfer ends, and stays so. The descriptor is
 * borrowed: poll it, but do not read or close it. Releasing the transfer closes it.
 */
PINSTAGE_API int pinstage_transfer_get_fd(struct pinstage_transfer *transfer, int *fd);

PINSTAGE_API int pinstage_transfer_query(const struct pinstage_transfer *transfer,
					 struct pinstage_transfer_info *info);

/*
 * Asks a transfer to stop, and returns at once; it ends with -ECANCELED when the reads and copies
 * under way are over. For a load it is too late once the last copy has been queued; for a save,
 * once the last write has begun.
 */
PINSTAGE_API void pinstage_transfer_cancel(struct pinstage_transfer *transfer);

/*
 * Cancels the transfer if it is still running, waits for its end, and gives up its queue, files and
 * buffers.
 */
PINSTAGE_API void pinstage_transfer_release(struct pinstage_transfer *transfer);

PINSTAGE_END_DECLS

#endif
