/* SPDX-License-Identifier: MIT */
#include "format/strides.h"

/* As in NumPy, an empty axis leaves the strides of the others as they would be. */
int ps_pack(const struct ps_dtype *dtype, const uint64_t *shape, uint32_t rank, bool fortran_order,
	    uint64_t *strides, uint64_t *bytes)
{
	uint64_t elements = 1;
	bool empty = false;

	for (uint32_t i = 0; i < rank; i++) {
		uint32_t axis = fortran_order ? i : rank - 1 - i;

		strides[axis] = elements;
		empty |= !shape[axis];
		if (!ps_multiply(elements, ps_max(shape[axis], 1), &elements) ||
		    elements > INT64_MAX)
			return ps_fail_overflow();
	}
	if (empty)
		elements = 0;
	if (elements % dtype->block_elements)
		return ps_fail_divided(dtype);
	return ps_dtype_bytes(dtype, elements, bytes) ? 0 : ps_fail_overflow();
}

static bool is_empty(const uint64_t *shape, uint32_t rank)
{
	for (uint32_t axis = 0; axis < rank; axis++)
		if (!shape[axis])
			return true;
	return false;
}

bool ps_strides_are_packed(const uint64_t *shape, const uint64_t *strides, uint32_t rank,
			   bool fortran_order)
{
	uint64_t elements = 1;

	for (uint32_t i = 0; i < rank; i++) {
		uint32_t axis = fortran_order ? i : rank - 1 - i;

		if ((shape[axis] != 1 && strides[axis] != elements) ||
		    !ps_multiply(elements, shape[axis], &elements))
			return is_empty(shape, rank);
	}
	return true;
}

bool ps_strides_span(const struct ps_dtype *dtype, const uint64_t *shape, const uint64_t *strides,
		     uint32_t rank, uint64_t *bytes)
{
	uint64_t elements = 1, more;

	*bytes = 0;
	if (is_empty(shape, rank))
		return true;
	for (uint32_t axis = 0; axis < rank; axis++)
		if (!ps_multiply(shape[axis] - 1, strides[axis], &more) ||
		    !ps_add(elements, more, &elements) || elements > INT64_MAX)
			return false;
	return ps_dtype_bytes(dtype, ps_round_up(elements, dtype->block_elements), bytes);
}
