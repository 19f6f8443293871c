/* SPDX-License-Identifier: MIT */
/* Copies that drivers get wrong, which go plane by plane through a spare 2D image. */
#ifndef PS_DEVICE_COPY_WORKAROUND_H
#define PS_DEVICE_COPY_WORKAROUND_H

#include "device/device.h"

bool ps_copy_needs_workaround(const struct pinstage_device *device, const struct ps_copy *copy);

/* Takes a box of elements that has not been folded. It waits for the stream, which may be NULL. */
int ps_copy_workaround(struct pinstage_device *device, struct ps_copy copy,
		       const struct pinstage_stream *stream);

#endif
