/* SPDX-License-Identifier: MIT */
/*
 * Host memory, wrapped with CL_MEM_USE_HOST_PTR and kept mapped. The host may touch a wrap only
 * while it is mapped, and NVIDIA's driver copies at the link's speed only from a mapped wrap.
 */
#ifndef PS_DEVICE_OPENCL_ATTACH_H
#define PS_DEVICE_OPENCL_ATTACH_H

#include "device/backend.h"

int ps_opencl_attach(struct pinstage_device *device, char *data, uint64_t bytes, bool read_only,
		     void **attachment);
bool ps_opencl_detach(struct pinstage_device *device, char *data, void *attachment);

#endif
