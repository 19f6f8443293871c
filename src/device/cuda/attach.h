/* SPDX-License-Identifier: MIT */
/* Host memory that CUDA has registered or allocated. */
#ifndef PS_DEVICE_CUDA_ATTACH_H
#define PS_DEVICE_CUDA_ATTACH_H

#include "device/backend.h"

int ps_cuda_attach(struct pinstage_device *device, struct ps_registration *registration);
int ps_cuda_attach_new(struct pinstage_device *device, struct ps_registration *registration);
bool ps_cuda_detach(struct pinstage_device *device, const struct ps_registration *registration);
int ps_cuda_attached_native(struct pinstage_device *device,
			    const struct ps_registration *registration, uintptr_t *native);

#endif
