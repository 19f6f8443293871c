/* SPDX-License-Identifier: MIT */
/* The one table of the types of elements. */
#ifndef PS_BASE_DTYPE_H
#define PS_BASE_DTYPE_H

#include "base/arena.h"
#include "base/arith.h"

#include <pinstage/dtype.h>

#define PS_HOST_IS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

/* The kind of a type that is not in the table. */
#define PS_NO_KIND 0

struct ps_dtype {
	const char *name;
	uint64_t block_elements;
	uint64_t block_bytes;
	/* The size of the numbers that a change of byte order reverses; 0 if they are not alike. */
	unsigned int number_bytes;
	uint32_t kind;		/* enum pinstage_dtype_kind */
	const char *array_name; /* NumPy's or PyTorch's, for one block; NULL if they have none */
};

/* Both take the exact name, and give NULL if the table, or safetensors, has no such type. */
const struct ps_dtype *ps_dtype_named(const char *name);
const struct ps_dtype *ps_dtype_of_safetensors(const char *name);

/* Takes a caller's name, as pinstage_dtype_query() does, and words the error. */
int ps_dtype_find(const char *name, const struct ps_dtype **found);

/* Stands for a type of which only the name is known. It has no size. NULL if out of memory. */
const struct ps_dtype *ps_dtype_unknown(struct ps_arena *arena, const char *name);

/* False if the elements are not whole blocks, or come to 2^63 bytes or more. */
bool ps_dtype_bytes(const struct ps_dtype *dtype, uint64_t elements, uint64_t *bytes);

/* What turns a file's byte order into the machine's, or back. -ENOTSUP if nothing can. */
int ps_dtype_reorder(const struct ps_dtype *dtype, bool big_endian, uint32_t *conversion);

#endif
