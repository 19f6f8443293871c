/* SPDX-License-Identifier: MIT */
/* --cast, for raw arrays and tensors alike. */
#ifndef COMMON_ARRAY_CAST_H
#define COMMON_ARRAY_CAST_H

#include "common/array/dtype.h"

/* The most stored bytes that one delivered byte can stand for. */
#define MAX_CAST_RATIO 8

/* A zeroed cast changes nothing. */
struct cast {
	const struct dtype *from, *to;
};

int cast_parse_target(const char *name, const struct dtype **to);

/*
 * Refuses a cast that the library does not offer, so that no file or device need be opened to find
 * that out. A refusal names the tensor, unless that is NULL. Equal types give a zeroed cast.
 */
int cast_choose(struct cast *cast, const struct dtype *from, const struct dtype *to,
		const char *tensor);

/* As pinstage_cast_prepare(), so that loading the kernel counts as set-up. */
int cast_prepare(const struct cast *cast, struct pinstage_device *device);

/* These two convert a size or an offset, and round down to a whole element. */
uint64_t cast_stored_bytes(const struct cast *cast, uint64_t delivered);
uint64_t cast_delivered_bytes(const struct cast *cast, uint64_t stored);

#endif
