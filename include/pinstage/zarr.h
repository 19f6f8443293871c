/* SPDX-License-Identifier: MIT */
/* pinstage_tensors_open() reads Zarr. This header has what is particular to that format. */
#ifndef PINSTAGE_ZARR_H
#define PINSTAGE_ZARR_H

#include <pinstage/tensors.h>

PINSTAGE_BEGIN_DECLS

struct pinstage_zarr_writer;

/* Every chunk of a new array gets a checksum: its compressor's own, or else a CRC-32C. */
enum pinstage_zarr_compression {
	PINSTAGE_ZARR_ZSTD,
	PINSTAGE_ZARR_GZIP,
	PINSTAGE_ZARR_BLOSC_LZ4, /* Both of Blosc's compressors work on shuffled bytes. */
	PINSTAGE_ZARR_BLOSC_ZSTD,
	PINSTAGE_ZARR_UNCOMPRESSED,
};

/* This describes an array that is to be written. An array that is replaced gives the defaults. */
struct pinstage_zarr_array {
	uint64_t struct_size;
	const char *dtype; /* by either of the names that pinstage_dtype_query() takes */
	uint64_t rank;
	const uint64_t *shape;
	const uint64_t *chunk_shape; /* Default: at most 2 MiB, and about as long on every axis */
	uint32_t compression;	     /* enum pinstage_zarr_compression */
	int32_t level;		     /* as the compressor counts. Default: 3, or for Blosc 5 */
	const void *fill_value;	     /* one element, in the machine's byte order. Default: 0 */
	const char *const *dimension_names; /* one for each axis, in UTF-8, or NULL */
	const char *attributes;		    /* the text of a JSON object */
};

/*
 * Gives the index of the tensor that is a level of an OME-Zarr image. Level 0 is the finest.
 *
 * -ENOENT: the catalogue is no such image. -ERANGE: there is no such level. -EBADMSG: the image
 * names an array that it lacks.
 */
PINSTAGE_API int pinstage_tensors_find_level(const struct pinstage_tensors *tensors, uint64_t level,
					     uint64_t *index);

/*
 * Begins an array of Zarr 3 in a local folder, which is made if it is missing. A new array cannot
 * be opened before it has been committed. If the folder has an array of the same type, shape,
 * chunks, compressor and fill value, saves replace its chunks. The writer is owned by the caller.
 *
 * -EEXIST: something else is at the path. -EBUSY: another writer is making an array there. -EINVAL:
 * a shape, level, name or attributes that cannot be written. -ENOENT: an unknown type, or no parent
 * directory. -ENOTSUP: a URL, or a type of blocks. -ELIBACC: the codec's library is not installed.
 */
PINSTAGE_API int pinstage_zarr_create(const char *path, const struct pinstage_zarr_array *array,
				      struct pinstage_zarr_writer **writer);

/*
 * Starts writing a box of the array, as pinstage_transfer_save() does extents. The source has the
 * box's shape, and needs no name. The corner is that of the box in the array, or NULL for zeros. On
 * each axis the box starts with a chunk, and ends with one or with the array. The queue's lanes
 * compress the chunks, and put each in place atomically and durably.
 *
 * Further errors are -EINVAL: a type or rank that is not the array's, or a box that divides a
 * chunk. -ERANGE: a box that leaves the array. -EBADF: the writer has been committed.
 */
PINSTAGE_API int pinstage_zarr_save(struct pinstage_queue *queue,
				    struct pinstage_zarr_writer *writer,
				    const struct pinstage_tensor_source *source,
				    const uint64_t *corner,
				    const struct pinstage_transfer_options *options,
				    struct pinstage_transfer **transfer);

/*
 * Waits for the saves that are under way, and then writes the array's metadata. If any save was
 * refused, has failed or was cancelled, the result is the first such error.
 */
PINSTAGE_API int pinstage_zarr_commit(struct pinstage_zarr_writer *writer);

/* Saves that are under way go on. A new array that has not been committed is removed after them. */
PINSTAGE_API void pinstage_zarr_release(struct pinstage_zarr_writer *writer);

PINSTAGE_END_DECLS

#endif
