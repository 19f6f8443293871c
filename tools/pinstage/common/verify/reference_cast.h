/* SPDX-License-Identifier: MIT */
/* What a cast should give, worked out in integers by code that shares nothing with the kernels. */
#ifndef COMMON_VERIFY_REFERENCE_CAST_H
#define COMMON_VERIFY_REFERENCE_CAST_H

#include "common/array/cast.h"

/*
 * Returns the index of the first delivered element that is not the cast of the stored one, or the
 * count if there is none. Both are in the machine's byte order. Any NaN may stand for a NaN.
 */
uint64_t first_wrong_cast(const struct cast *cast, const char *stored, const char *delivered,
			  uint64_t count);

#endif
