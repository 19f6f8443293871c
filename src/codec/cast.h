/* SPDX-License-Identifier: MIT */
/* The cast codec changes the type of elements. */
#ifndef PS_CODEC_CAST_H
#define PS_CODEC_CAST_H

#include "base/dtype.h"
#include "codec/codec.h"

/* A caller's conversion and cast together come to this. */
struct ps_conversion {
	const struct ps_codec *codec; /* This is NULL if the bytes stay as they are. */
	const char *delivered;	      /* This names the new type, or is NULL without a cast. */
	uint64_t period_bytes;	      /* The channels repeat after so many stored bytes. */
};

/*
 * The cast may be NULL. Stored is the type that the file says it has, or NULL; it is the default
 * for a cast's source, and any other is refused. The codec lives as long as the set.
 */
int ps_conversion_of(struct ps_codec_set *set, uint32_t conversion,
		     const struct pinstage_cast *cast, const char *stored,
		     struct ps_conversion *result);

/* Gives -ENOTSUP, naming both types, unless there is a cast between them or they are the same. */
int ps_cast_check(const struct ps_dtype *from, const struct ps_dtype *to);

#endif
