/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_TENSORS_H
#define PINSTAGE_TENSORS_H

#include <pinstage/transfer.h>

PINSTAGE_BEGIN_DECLS

#define PINSTAGE_TENSOR_MAX_RANK 64
#define PINSTAGE_SLICE_REST UINT64_MAX /* as a count: up to the end of the axis */

enum pinstage_tensors_format {
	PINSTAGE_TENSORS_FORMAT_SAFETENSORS = 1,
	PINSTAGE_TENSORS_FORMAT_NPY,
	PINSTAGE_TENSORS_FORMAT_GGUF,
	PINSTAGE_TENSORS_FORMAT_PYTORCH, /* what torch.save() writes, in either container */
	PINSTAGE_TENSORS_FORMAT_NPZ,
	PINSTAGE_TENSORS_FORMAT_RAW,	/* from pinstage_tensors_open_raw() */
	PINSTAGE_TENSORS_FORMAT_CHUNKS, /* from pinstage_tensors_open_chunks() */
	PINSTAGE_TENSORS_FORMAT_ZARR,
};

enum pinstage_tensors_flag {
	/* The promise of PINSTAGE_FILE_IMMUTABLE, for every file. */
	PINSTAGE_TENSORS_IMMUTABLE = 1 << 0,
	/* PINSTAGE_FILE_GROWING, for every file. Each must already hold all its tensors. */
	PINSTAGE_TENSORS_GROWING = 1 << 1,
};

struct pinstage_tensors_options {
	uint64_t struct_size;
	uint64_t flags; /* enum pinstage_tensors_flag */
	/* Which of a directory's models is meant, such as "fp16" or "Q4_K_M". Default: the one that
	 * the format's own loader takes. */
	const char *variant;
};

enum pinstage_raw_flag {
	PINSTAGE_RAW_BIG_ENDIAN = 1 << 0,
	/* The caller vouches for an offset of 0, so the file is not probed for a header. Any other
	 * offset implies this. */
	PINSTAGE_RAW_AT_OFFSET = 1 << 1,
	PINSTAGE_RAW_FORTRAN_ORDER = 1 << 2, /* The first axis is the fastest. */
	/* The file is compressed with gzip or zstd, and the offset counts in its contents. A file
	 * that is probed for a header needs no such flag. */
	PINSTAGE_RAW_DECOMPRESS = 1 << 3,
};

/* A raw array is a file's bare elements, by default in C order. Bytes after it are ignored. */
struct pinstage_raw_array {
	uint64_t struct_size;
	uint64_t flags;	   /* enum pinstage_raw_flag */
	const char *dtype; /* by either of the names that pinstage_dtype_query() takes */
	uint64_t rank;
	const uint64_t *shape;
	uint64_t offset; /* of the first element, in bytes */
};

/* A tensor file that lies within a larger file, as an item of a distributed checkpoint does. */
struct pinstage_embedded_file {
	uint64_t struct_size; /* the same in every file of an array */
	const char *path;     /* of the larger file */
	uint64_t offset;
	uint64_t bytes;
};

/* Everything that the next three reports point to is borrowed from the catalogue. */

struct pinstage_tensors_info {
	uint64_t struct_size;
	uint64_t format; /* enum pinstage_tensors_format */
	uint64_t count;	 /* how many tensors there are */
	uint64_t bytes;	 /* the sum of the tensors' sizes */
	uint64_t file_count;
	const char *const *files; /* the files that can hold tensors, so not an index */
	uint64_t metadata_count;  /* the keys of those files, without an index's own */
	/* Each file has this size, or had it before it was packed. */
	const uint64_t *file_bytes;
	/* Each file has this size as it is packed, or 0 if it is not. The offsets of a packed
	 * file's tensors are those of the original, so only a load can find their bytes. */
	const uint64_t *packed_bytes;
};

enum pinstage_tensor_flag {
	/* The file stores the tensor big-endian. A load gives the machine's byte order. */
	PINSTAGE_TENSOR_BIG_ENDIAN = 1 << 0,
	/* The first axis is the fastest, as the strides say. */
	PINSTAGE_TENSOR_FORTRAN_ORDER = 1 << 1,
	/* The elements are NumPy's records, strings, dates or the like. The dtype is NumPy's. */
	PINSTAGE_TENSOR_OPAQUE = 1 << 2,
	/* This library does not know the type, so the tensor is listed and cannot be loaded. Its
	 * block_bytes is 0, and in a GGUF or PyTorch file so is its size. */
	PINSTAGE_TENSOR_UNKNOWN_TYPE = 1 << 3,
	/* In the file the tensor is packed in neither order, and only its strides say where its
	 * elements are. A load packs it, with the last axis the fastest. */
	PINSTAGE_TENSOR_STRIDED = 1 << 4,
	/* The tensor's range of the file overlaps that of another tensor, as those of tied weights
	 * do. */
	PINSTAGE_TENSOR_SHARED = 1 << 5,
	/* The tensor is stored in chunks, so its offset and strides say nothing of its file. See
	 * pinstage_tensors_query_chunks(). */
	PINSTAGE_TENSOR_CHUNKED = 1 << 6,
	/* The tensor's file is compressed or packed, or is an archive with compressed members, so
	 * the offset counts in what it decompresses to. */
	PINSTAGE_TENSOR_DECOMPRESSED = 1 << 7,
};

struct pinstage_tensor_info {
	uint64_t struct_size;
	const char *name;  /* as in the file, so not always UTF-8 or fit for a terminal */
	const char *dtype; /* as safetensors names it ("BF16"), or else GGUF ("Q4_K"), or "C128" */
	uint64_t flags;	   /* enum pinstage_tensor_flag */
	uint64_t rank;
	const uint64_t *shape;	 /* in NumPy's order of axes, also for GGUF */
	const uint64_t *strides; /* in elements */
	/* A block is one element, or several if they are quantised or smaller than a byte. Nothing
	 * may divide a block. */
	uint64_t block_elements;
	uint64_t block_bytes;
	uint64_t bytes;
	uint64_t file;	 /* an index into the catalogue's files */
	uint64_t offset; /* from the start of that file */
	/* NULL, or why the tensor cannot be loaded, such as a codec that the library lacks. */
	const char *refusal;
};

enum pinstage_metadata_flag {
	/* The value is no string but, say, a number or an array, written as JSON. What a GGUF file
	 * holds and JSON cannot is an object there: {"bytes":"e987"} for a string that is not
	 * UTF-8, and {"float":"inf"}, "-inf", "nan" or "-nan". */
	PINSTAGE_METADATA_JSON = 1 << 0,
};

struct pinstage_metadata_info {
	uint64_t struct_size;
	uint64_t flags; /* enum pinstage_metadata_flag */
	const char *key;
	const char *value; /* followed by a NUL, but a string may hold others */
	uint64_t value_bytes;
	/* The value as a GGUF file stores it, from its 32-bit type on. NULL for other formats. */
	const void *raw;
	uint64_t raw_bytes;
	uint64_t raw_big_endian; /* 1 if the raw value's numbers are big-endian */
};

/* The numbers are those that GGUF gives its types. */
enum pinstage_value_type {
	PINSTAGE_VALUE_U8,
	PINSTAGE_VALUE_I8,
	PINSTAGE_VALUE_U16,
	PINSTAGE_VALUE_I16,
	PINSTAGE_VALUE_U32,
	PINSTAGE_VALUE_I32,
	PINSTAGE_VALUE_F32,
	PINSTAGE_VALUE_BOOL, /* one byte, 0 or 1 */
	PINSTAGE_VALUE_STRING,
	PINSTAGE_VALUE_ARRAY,
	PINSTAGE_VALUE_U64,
	PINSTAGE_VALUE_I64,
	PINSTAGE_VALUE_F64,
};

/* Metadata as C's own types. A value: it has no struct_size, and will never grow. */
struct pinstage_value {
	uint32_t type;	       /* enum pinstage_value_type */
	uint32_t element_type; /* of an array; otherwise the same as the type */
	uint64_t count;	       /* of an array's elements or a string's bytes; 1 for a number */
	/* Numbers, aligned and in the machine's byte order; a string's bytes, with a NUL after
	 * them; or a struct pinstage_value for each string or array in an array. */
	const void *data;
};

/* Part of an axis, in elements. A value: it has no struct_size, and will never grow. */
struct pinstage_slice {
	uint64_t start;
	uint64_t count; /* 0 takes nothing; see PINSTAGE_SLICE_REST */
	uint64_t step;	/* from one taken element to the next. Default: 1 */
};

/* A tensor of a catalogue, or a box of one, and the memory that it is to be loaded into. */
struct pinstage_tensor_target {
	uint64_t struct_size;		     /* the same in every target of an array */
	uint64_t index;			     /* the tensor's index in the catalogue */
	const struct pinstage_slice *slices; /* one for each axis. Default: all of the tensor */
	struct pinstage_buffer *buffer;
	uint64_t offset; /* in bytes */
	/* In elements, one for each axis. Default: packed, in C or the tensor's Fortran order. */
	const uint64_t *strides;
	/* The next four members state what the caller expects. Each is checked unless it is
	 * zero. */
	uint64_t slice_count; /* the number of slices, which must be the tensor's rank */
	const char *dtype;    /* as in pinstage_tensor_info, so before any cast */
	uint64_t rank;
	const uint64_t *shape; /* the box's rank sizes, in elements; none for a scalar */
	/* The type that the memory is to get, as in struct pinstage_cast. Default: the tensor's */
	const char *cast;
	/* Ids, in host memory, pick rows of the box along one axis, in their own order. They may
	 * repeat, and a negative id counts from the end. The box then has id_count rows on that
	 * axis, also for the strides and the expected shape. Default: every row, in order. */
	const int64_t *ids;
	uint64_t id_count;
	uint64_t id_axis;
	/* The memory gets x * scale + bias, as in struct pinstage_cast. A scale of 0 means 1. */
	double scale;
	double bias;
};

/* A tensor in memory that is to be saved. */
struct pinstage_tensor_source {
	uint64_t struct_size; /* the same in every source of an array */
	const char *name;     /* UTF-8 */
	const char *dtype;    /* one of the types of safetensors */
	uint64_t rank;
	const uint64_t *shape;
	struct pinstage_buffer *buffer;
	uint64_t offset;	 /* in bytes */
	const uint64_t *strides; /* in elements. Default: packed, with the last axis the fastest */
};

/*
 * Reads the headers of tensor files, all of one format, into a catalogue. A path may be a file, an
 * index of shards, any part of a split GGUF file, a model's directory, that of a repository in
 * the Hugging Face cache, or a Zarr folder. A file of gzip or zstd is decoded whole, as by
 * pinstage_file_decompress(). Tensors count from 0, by file and then by offset. The catalogue is
 * owned by the caller, and never changes.
 *
 * -EBADMSG: not a tensor file, a damaged one, or a name that occurs twice. -ENODATA: a file that
 * ends too soon. -ENOTSUP: an unknown archive or codec, a tensor that cannot be listed, such as
 * a sparse one, or a version or NumPy type that is not known. -EFBIG: a header above the limits.
 * -ENOENT: a missing shard or variant, or a directory without tensors. -EINVAL: paths of different
 * formats, or a directory that may mean several models. -ESPIPE: a file that cannot seek. Or an
 * error of pinstage_file_open().
 */
PINSTAGE_API int pinstage_tensors_open(const char *const *paths, uint64_t count,
				       const struct pinstage_tensors_options *options,
				       struct pinstage_tensors **tensors);

/*
 * Makes a catalogue of a raw file, with one tensor that is named "array". The options take no
 * variant. The catalogue is owned by the caller.
 *
 * -EINVAL: the file has a header that pinstage_file_probe() knows, and no offset was given.
 * -ENODATA: the file ends before the array does. -ENOENT: an unknown type. -EOVERFLOW: the array's
 * size overflows. -ESPIPE: the file cannot seek. Or an error of pinstage_file_open().
 */
PINSTAGE_API int pinstage_tensors_open_raw(const char *path, const struct pinstage_raw_array *array,
					   const struct pinstage_tensors_options *options,
					   struct pinstage_tensors **tensors);

/*
 * Makes a catalogue of embedded files, all of one format. A tensor's name is the position of its
 * file in the array, a slash, and its name there. Neighbours with the same path share a descriptor.
 * The options take no variant. The catalogue is owned by the caller.
 *
 * Errors are those of pinstage_tensors_open(). -ENODATA: a range leaves its file.
 */
PINSTAGE_API int pinstage_tensors_open_embedded(const struct pinstage_embedded_file *files,
						uint64_t count,
						const struct pinstage_tensors_options *options,
						struct pinstage_tensors **tensors);

PINSTAGE_API int pinstage_tensors_query(const struct pinstage_tensors *tensors,
					struct pinstage_tensors_info *info);

/* -ERANGE, from both: there is no such index. A key that repeats is listed once, the first time. */
PINSTAGE_API int pinstage_tensors_query_tensor(const struct pinstage_tensors *tensors,
					       uint64_t index, struct pinstage_tensor_info *info);
PINSTAGE_API int pinstage_tensors_query_metadata(const struct pinstage_tensors *tensors,
						 uint64_t index,
						 struct pinstage_metadata_info *info);

/*
 * Give the index of the tensor, or of the metadata, of exactly this name. -ENOENT: there is none.
 */
PINSTAGE_API int pinstage_tensors_find(const struct pinstage_tensors *tensors, const char *name,
				       uint64_t *index);
PINSTAGE_API int pinstage_tensors_find_metadata(const struct pinstage_tensors *tensors,
						const char *key, uint64_t *index);

/*
 * Gives the metadata of exactly this key, with its type. The data is borrowed from the catalogue.
 * Only GGUF has types other than strings. -ENOENT: there is no such key.
 */
PINSTAGE_API int pinstage_tensors_get_value(const struct pinstage_tensors *tensors, const char *key,
					    struct pinstage_value *value);

/*
 * Makes a target, with only its struct_size and index set, of each tensor that any pattern matches,
 * in the catalogue's order; with no patterns, of all. A pattern that is a tensor's name matches
 * that alone, and any other is one of fnmatch(3). The caller sets the first target's struct_size,
 * and the count to how many there is room for; it becomes how many were made. With no targets and
 * no room, they are only counted.
 *
 * -ENOENT: a pattern matches nothing. -ERANGE: there is too little room.
 */
PINSTAGE_API int pinstage_tensors_select(const struct pinstage_tensors *tensors,
					 const char *const *patterns, uint64_t pattern_count,
					 struct pinstage_tensor_target *targets, uint64_t *count);

/*
 * Allocates one buffer for all the targets, which have no strides, and sets the buffer and offset
 * of each. The targets lie in order, at offsets that are multiples of the alignment: a power of
 * two, or 0 for the device's. The buffer is owned by the caller. After a failure the targets are as
 * they were.
 *
 * Errors are those of pinstage_buffer_alloc(), and those of a load for a target's index, slices,
 * type and shape.
 */
PINSTAGE_API int pinstage_tensors_alloc(struct pinstage_device *device,
					const struct pinstage_tensors *tensors,
					struct pinstage_tensor_target *targets, uint64_t count,
					uint64_t alignment, struct pinstage_buffer **buffer);

/*
 * Starts loading the targets, roughly in order, as pinstage_transfer_load() does extents. The
 * target at position n is group n + 1, for pinstage_transfer_wait_group(). Nothing that is passed
 * need outlive the call.
 *
 * Further errors are -ERANGE: no such tensor, or a slice or an id that leaves its shape. -EINVAL: a
 * slice or stride that divides a block, strides that overlap, or a count of slices, type or shape
 * that is not the tensor's. -ENOTSUP: an unknown type, a cast that is not offered, or big-endian
 * records or quantised blocks. -ESTALE: a file shows that it has been written since the catalogue
 * was opened.
 */
PINSTAGE_API int pinstage_tensors_load(struct pinstage_queue *queue,
				       const struct pinstage_tensors *tensors,
				       const struct pinstage_tensor_target *targets, uint64_t count,
				       const struct pinstage_transfer_options *options,
				       struct pinstage_transfer **transfer);

/*
 * Writes a target's memory over its box or rows in the file, and returns when write(2) would have.
 * Where an id repeats, its last row is the one that is stored. The catalogue does not become stale
 * by its own stores. A target with no elements only checks that the tensor can be stored to.
 *
 * Errors are those of a load, of opening the file for writing, and of a save. -EINVAL: the target
 * has a cast. -EROFS: the catalogue is immutable. -ENOTSUP: the tensor is in a PyTorch or .npz
 * file, whose checksums the store would break.
 */
PINSTAGE_API int pinstage_tensors_store(struct pinstage_queue *queue,
					const struct pinstage_tensors *tensors,
					const struct pinstage_tensor_target *target,
					const struct pinstage_transfer_options *options);

/* Makes the stores to a tensor's file durable. Errors are those of a store and of fsync(2). */
PINSTAGE_API int pinstage_tensors_sync(const struct pinstage_tensors *tensors, uint64_t index);

/*
 * Starts writing a whole safetensors file, as pinstage_transfer_save() does extents. With a file
 * from pinstage_file_create(), pinstage_file_commit() then puts it in place atomically. Metadata is
 * NULL, or keys and values in turn, in UTF-8, up to a NULL key. Wider types are stored first, so
 * that every tensor is aligned.
 *
 * Further errors are -EINVAL: a file that is not empty, a name or key that repeats or is not UTF-8,
 * a type that safetensors lacks, a stride of 0, or a shape or stride that divides a block. -EFBIG:
 * the header would pass 100 MB, which other readers refuse.
 */
PINSTAGE_API int pinstage_tensors_save(struct pinstage_queue *queue, struct pinstage_file *file,
				       const struct pinstage_tensor_source *sources, uint64_t count,
				       const char *const *metadata,
				       const struct pinstage_transfer_options *options,
				       struct pinstage_transfer **transfer);

/* Loads that are under way go on. */
PINSTAGE_API void pinstage_tensors_release(struct pinstage_tensors *tensors);

PINSTAGE_END_DECLS

#endif
