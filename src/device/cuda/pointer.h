/* SPDX-License-Identifier: MIT */
/* What the driver knows about a caller's device pointer. */
#ifndef PS_DEVICE_CUDA_POINTER_H
#define PS_DEVICE_CUDA_POINTER_H

#include "device/backend.h"

int ps_cuda_pins_address(const void *address);
int ps_cuda_find(uintptr_t pointer, struct pinstage_device **device);
int ps_cuda_borrow(struct pinstage_device *device, struct ps_memory *memory);

/* Whether one registration, or one allocation of the driver's, holds all of this host memory. */
bool ps_cuda_is_pinned(const void *data, uint64_t bytes);

#endif
