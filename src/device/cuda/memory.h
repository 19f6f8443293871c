/* SPDX-License-Identifier: MIT */
/* Buffers on CUDA: in device memory, or in host memory that kernels reach. */
#ifndef PS_DEVICE_CUDA_MEMORY_H
#define PS_DEVICE_CUDA_MEMORY_H

#include "device/backend.h"

int ps_cuda_alloc(struct pinstage_device *device, struct ps_memory *memory,
		  const struct ps_alloc_params *params);
void ps_cuda_free(struct pinstage_device *device, const struct ps_memory *memory);

/* Passes on the result of allocating device memory; -ENOMEM then says how much is free. */
int ps_cuda_explain_room(struct pinstage_device *device, int err, uint64_t bytes);

#endif
