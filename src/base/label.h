/* SPDX-License-Identifier: MIT */
/* Objects that end in a copy of the caller's label. */
#ifndef PS_BASE_LABEL_H
#define PS_BASE_LABEL_H

#include "base/object.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

static inline void *ps_labelled_alloc(size_t size, size_t label_offset, const char *label)
{
	size_t length = label ? strlen(label) : 0;
	struct ps_object *object = calloc(1, size + length + 1);

	if (object)
		ps_object_init(object);
	if (object && length)
		memcpy((char *)object + label_offset, label, length + 1);
	return object;
}

/* Zeroed, with one reference; NULL if out of memory. A NULL text is an empty label. */
#define ps_labelled_new(type, text) ps_labelled_alloc(sizeof(type), offsetof(type, label), text)

#endif
