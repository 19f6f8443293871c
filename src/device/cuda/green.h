/* SPDX-License-Identifier: MIT */
/* Streams of green contexts, which share the memory of a primary context but not its events. */
#ifndef PS_DEVICE_CUDA_GREEN_H
#define PS_DEVICE_CUDA_GREEN_H

#include "device/cuda/context.h"

/* Whether a stream is of a green context whose primary context is the device's. */
bool ps_cuda_accept_green_stream(const struct pinstage_device *device, CUstream stream);

/* The context to make current for work on a stream: the device's, or the stream's green one. */
CUcontext ps_cuda_stream_context(const struct pinstage_device *device, CUstream stream);

#endif
