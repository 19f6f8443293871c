/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_CHUNKS_H
#define PINSTAGE_CHUNKS_H

#include <pinstage/tensors.h>

PINSTAGE_BEGIN_DECLS

/*
 * A chunked array is cut into a grid of boxes of one shape, each of which is stored, and usually
 * compressed, by itself. In a catalogue it is a tensor like any other, and loads in C order.
 */

#define PINSTAGE_MAX_CODECS 8

/* A codec is one step that a chunk's bytes took on their way into the file. */
struct pinstage_codec {
	uint64_t struct_size; /* the same in every codec of an array */
	const char *name;     /* such as "zstd"; pinstage_tensors_open_chunks(3) lists them */
	/* A shuffle or a predictor works on numbers of this size. Default: the array's elements */
	uint64_t element_bytes;
	/* A predictor starts afresh after so many numbers. Default: it never does */
	uint64_t row_elements;
	/* A predictor takes the difference to the number so many places before. Default: 1 */
	uint64_t distance;
	/* The bit shuffle works in blocks of this size. Default: that of HDF5's filter */
	uint64_t block_bytes;
};

/* This says where one chunk is stored. A value: it has no struct_size, and will never grow. */
struct pinstage_chunk {
	uint64_t place;	  /* the chunk's number in the grid, counted in C order */
	uint64_t file;	  /* an index into the paths */
	uint64_t offset;  /* in bytes, from the start of that file */
	uint64_t length;  /* in bytes, as it is stored */
	uint64_t skipped; /* Bit n says that codec n was not applied to this chunk. */
};

enum pinstage_chunks_flag {
	PINSTAGE_CHUNKS_BIG_ENDIAN = 1 << 0,
	/* A chunk that reaches past the array may end after its last element that lies within, as a
	 * TIFF file's last strip does. By default every chunk decodes to its whole shape. */
	PINSTAGE_CHUNKS_SHORT_EDGES = 1 << 1,
};

struct pinstage_chunked_array {
	uint64_t struct_size;
	uint64_t flags;	   /* enum pinstage_chunks_flag */
	const char *name;  /* of the tensor. Default: "array" */
	const char *dtype; /* by either of the names that pinstage_dtype_query() takes */
	uint64_t rank;
	const uint64_t *shape;
	const uint64_t *chunk_shape;
	/* The axes as a chunk stores them, from the slowest to the fastest. Default: C order */
	const uint64_t *order;
	/* One element, in the machine's byte order, of which absent chunks consist. Default: 0 */
	const void *fill;
	/* A decoded chunk has so many bytes before its first element. */
	uint64_t header_bytes;
	const struct pinstage_codec *codecs; /* in the order in which the writer applied them */
	uint64_t codec_count;
	const struct pinstage_chunk
		*chunks; /* in any order. A chunk that is not listed is absent */
	uint64_t chunk_count;
};

/* Everything that this report points to is borrowed from the catalogue. */
struct pinstage_chunks_info {
	uint64_t struct_size;
	const uint64_t *chunk_shape; /* with the tensor's rank */
	const uint64_t *shard_shape; /* in elements; NULL unless chunks are grouped into shards */
	uint64_t chunk_bytes;	     /* of one chunk's elements */
	uint64_t chunk_count;	     /* in the grid, whether they are stored or absent */
	const void *fill;	     /* one element, in the machine's byte order */
	uint64_t codec_count;
	const char *const *codecs; /* their names, in the order in which the writer applied them */
};

/* The counts run from the start of the process, or from fork(). */
struct pinstage_chunk_cache_info {
	uint64_t struct_size;
	uint64_t budget;
	uint64_t bytes; /* of cached chunks, and of those that are being read and decoded */
	uint64_t peak_bytes;
	uint64_t hits;	  /* how often a part of a chunk was taken without decoding it */
	uint64_t decodes; /* how many chunks were decoded, into the cache or past it */
};

/*
 * Makes a catalogue with one tensor of a table of chunks. The options take no variant. Nothing that
 * is passed need outlive the call, and the catalogue is owned by the caller.
 *
 * -ENOTSUP: an unknown codec, or a type of blocks. -ELIBACC: a codec's library is not installed.
 * -EINVAL: an empty chunk shape, an order that does not name each axis once, or a place that is
 * listed twice. -ERANGE: no such place or file. -EOVERFLOW: the array's size overflows. -ENOENT: an
 * unknown type. Or an error of pinstage_file_open().
 *
 * A load gives -EBADMSG for a chunk that is damaged or decodes to another size than its shape, and
 * -ENODATA for one that its file is too short for. The message names the chunk.
 */
PINSTAGE_API int pinstage_tensors_open_chunks(const char *const *paths, uint64_t count,
					      const struct pinstage_chunked_array *array,
					      const struct pinstage_tensors_options *options,
					      struct pinstage_tensors **tensors);

/* -ERANGE: there is no such tensor. -EINVAL: the tensor lacks PINSTAGE_TENSOR_CHUNKED. */
PINSTAGE_API int pinstage_tensors_query_chunks(const struct pinstage_tensors *tensors,
					       uint64_t index, struct pinstage_chunks_info *info);

/*
 * All arrays of the process share one cache of decoded chunks. This sets its budget in bytes, or
 * with 0 the default: an eighth of the available memory, and at most 1 GiB. What exceeds the new
 * budget is freed at once, unless it is in use.
 */
PINSTAGE_API void pinstage_chunk_cache_resize(uint64_t budget);

PINSTAGE_API int pinstage_chunk_cache_query(struct pinstage_chunk_cache_info *info);

PINSTAGE_END_DECLS

#endif
