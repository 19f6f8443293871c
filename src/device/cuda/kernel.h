/* SPDX-License-Identifier: MIT */
#ifndef PS_DEVICE_CUDA_KERNEL_H
#define PS_DEVICE_CUDA_KERNEL_H

#include "device/backend.h"

extern const struct ps_kernel_ops ps_cuda_kernel;

#endif
