/* SPDX-License-Identifier: MIT */
/* The types of the elements of tensors and arrays. */
#ifndef PINSTAGE_DTYPE_H
#define PINSTAGE_DTYPE_H

#include <pinstage/common.h>

PINSTAGE_BEGIN_DECLS

enum pinstage_dtype_kind {
	PINSTAGE_DTYPE_BOOL = 1,
	PINSTAGE_DTYPE_SIGNED = 2,
	PINSTAGE_DTYPE_UNSIGNED = 3,
	PINSTAGE_DTYPE_FLOAT = 4,
	PINSTAGE_DTYPE_COMPLEX = 5,
	PINSTAGE_DTYPE_QUANTISED = 6,
};

enum pinstage_dtype_flag {
	PINSTAGE_DTYPE_IN_SAFETENSORS = 1 << 0, /* so pinstage_tensors_save() can write it */
};

/* The strings belong to the library, and last as long as it is loaded. */
struct pinstage_dtype_info {
	uint64_t struct_size;
	const char *name;	 /* such as "BF16" */
	const char *array_name;	 /* NumPy's or PyTorch's, such as "bfloat16"; or NULL */
	uint64_t block_elements; /* the fewest elements that fill whole bytes */
	uint64_t block_bytes;
	uint32_t number_bytes; /* what a change of byte order reverses; 0 if there is no one size */
	uint32_t kind;	       /* enum pinstage_dtype_kind */
	uint64_t flags;	       /* enum pinstage_dtype_flag */
};

/*
 * A cast changes the type of elements on the way into memory: among F64, F32, F16, BF16 and the FP8
 * types, from BOOL and integers to those, or to an integer that holds every value. It runs on the
 * device, so the stored bytes are what crosses the link. The result is that of PyTorch on the CPU,
 * bit for bit:
 *
 * x.to(to) * scale + bias
 *
 * A scale or a bias has no value, one, or one for each of at most 256 channels, and needs a target
 * of F16, BF16, F32 or F64. An element's channel is its index, from the start of the buffer,
 * divided by channel_elements, modulo the number of channels.
 */
struct pinstage_cast {
	uint64_t struct_size;
	const char *from; /* the stored type, by either name */
	const char *to;
	const double *scale;
	uint64_t scale_count;
	const double *bias;
	uint64_t bias_count;
	uint64_t channel_elements; /* Default: 1, for channels on the last axis */
};

/*
 * Checks a cast, with the errors that a load would give. If the device is not NULL, it also loads
 * the cast kernel there, which the first load would otherwise wait for.
 */
PINSTAGE_API int pinstage_cast_prepare(const struct pinstage_cast *cast,
				       struct pinstage_device *device);

/* Describes the type that has this name or array name, in either case. -ENOENT if none has. */
PINSTAGE_API int pinstage_dtype_query(const char *name, struct pinstage_dtype_info *info);

/* Describes the type with this index, counting from 0. -ERANGE beyond the last type. */
PINSTAGE_API int pinstage_dtype_query_nth(uint64_t index, struct pinstage_dtype_info *info);

PINSTAGE_END_DECLS

#endif
