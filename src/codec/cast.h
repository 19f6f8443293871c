/* SPDX-License-Identifier: MIT */
/* The codec that changes the type of elements. */
#ifndef PS_CODEC_CAST_H
#define PS_CODEC_CAST_H

#include "base/dtype.h"
#include "codec/codec.h"

/* What a caller's conversion and cast come to together. */
struct ps_conversion {
	const struct ps_codec *codec; /* or NULL */
	const char *delivered;	      /* the name of the new type, or NULL if there is no cast */
	uint64_t period_bytes;	      /* stored ones, after which the channels repeat */
};

/*
 * The cast may be NULL. Stored is the type that the file says it has, or NULL; it is the default
 * for a cast's source, and any other is refused. The codec lives as long as the set.
 */
int ps_conversion_of(struct ps_codec_set *set, uint32_t conversion,
		     const struct pinstage_cast *cast, const char *stored,
		     struct ps_conversion *result);

/* -ENOTSUP, naming both types, unless there is a cast between them or they are the same. */
int ps_cast_check(const struct ps_dtype *from, const struct ps_dtype *to);

#endif
