/* SPDX-License-Identifier: MIT */
/* The formats of pixels. */
#ifndef PS_DEVICE_PIXEL_FORMAT_H
#define PS_DEVICE_PIXEL_FORMAT_H

#include "device/backend.h"

/* 0 if that is no format, or a vendor's. */
unsigned int ps_format_bytes(struct pinstage_format format);

static inline bool ps_format_equal(struct pinstage_format a, struct pinstage_format b)
{
	return a.order == b.order && a.type == b.type;
}

/* As errors call a type of image that has been checked. */
const char *ps_image_type_name(enum pinstage_image_type type);

int ps_image_type_check(uint32_t type);

/* -EINVAL if it is no format; -ENOTSUP if the device lacks it for such an image, or has none. */
int ps_format_check(struct pinstage_device *device, enum pinstage_image_type type, uint64_t flags,
		    struct pinstage_format format);

#endif
