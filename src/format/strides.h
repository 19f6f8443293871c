/* SPDX-License-Identifier: MIT */
/* Where the elements of a tensor lie. Strides count elements, and errors do not name the tensor. */
#ifndef PS_FORMAT_STRIDES_H
#define PS_FORMAT_STRIDES_H

#include "base/dtype.h"
#include "base/error.h"

/* Strides and size of a shape without gaps. -EOVERFLOW, or -EINVAL if it divides a block. */
int ps_pack(const struct ps_dtype *dtype, const uint64_t *shape, uint32_t rank, bool fortran_order,
	    uint64_t *strides, uint64_t *bytes);

/* Whether the strides leave no gaps. Those of an empty shape or of an axis of 1 mean nothing. */
bool ps_strides_are_packed(const uint64_t *shape, const uint64_t *strides, uint32_t rank,
			   bool fortran_order);

/* Gives the bytes from the first element to the end of the last. False if they are 2^63 or more. */
bool ps_strides_span(const struct ps_dtype *dtype, const uint64_t *shape, const uint64_t *strides,
		     uint32_t rank, uint64_t *bytes);

static inline int ps_fail_overflow(void)
{
	return ps_fail(EOVERFLOW, "its size overflows");
}

static inline int ps_fail_divided(const struct ps_dtype *dtype)
{
	return ps_fail(EINVAL, "it would divide a block of %s, which holds %" PRIu64 " elements",
		       dtype->name, dtype->block_elements);
}

#endif
