/* SPDX-License-Identifier: MIT */
/*
 * Any copy that has been validated, cut into those that a back end can make in one call. Its ends
 * in an image are whole pixels, and between two images it is a box of both.
 */
#ifndef PS_DEVICE_COPY_SPLIT_H
#define PS_DEVICE_COPY_SPLIT_H

#include "device/backend.h"

/* It is complete when this returns. */
int ps_copy_now(struct pinstage_device *device, const struct ps_copy *copy);

/* If the pointer is not NULL, the event is marked behind it, on a stream that runs in order. */
int ps_copy_queue(struct pinstage_device *device, const struct ps_copy *copy, void *stream,
		  void **event);

#endif
