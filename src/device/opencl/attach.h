/* SPDX-License-Identifier: MIT */
/*
 * Host memory, wrapped with CL_MEM_USE_HOST_PTR and mapped unless it has been handed to the device.
 * The host may touch a wrap only while it is mapped, and NVIDIA's driver copies at the link's speed
 * only from a mapped wrap.
 */
#ifndef PS_DEVICE_OPENCL_ATTACH_H
#define PS_DEVICE_OPENCL_ATTACH_H

#include "device/backend.h"

int ps_opencl_attach(struct pinstage_device *device, struct ps_registration *registration);
bool ps_opencl_detach(struct pinstage_device *device, const struct ps_registration *registration);
int ps_opencl_attached_native(struct pinstage_device *device,
			      const struct ps_registration *registration, uintptr_t *native);
int ps_opencl_hand_over(struct pinstage_device *device, const struct ps_registration *registration,
			enum ps_direction direction, void *stream);

#endif
