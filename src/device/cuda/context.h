/* SPDX-License-Identifier: MIT */
/* A CUDA device and its context. */
#ifndef PS_DEVICE_CUDA_CONTEXT_H
#define PS_DEVICE_CUDA_CONTEXT_H

#include "device/backend.h"
#include "device/cuda/driver.h"

struct ps_cuda_device {
	struct pinstage_device common;
	CUdevice handle;
	int ordinal;
	bool retained; /* the context is the primary one, and we hold a reference to it */
};

int ps_cuda_open(int number, struct pinstage_device **device);
int ps_cuda_wrap(void *context, void *id, struct pinstage_device **device);
void ps_cuda_close(struct pinstage_device *device);
void ps_cuda_adopt_thread(struct pinstage_device *device);

/* Makes the device's context current, and puts back whatever the caller had. */
CUresult ps_cuda_enter(const struct pinstage_device *device, bool *pushed);
void ps_cuda_leave(bool pushed);

/* Calls a driver function in the device's context, and gives its CUresult. */
#define PS_CUDA_TRY(device, function, ...)                          \
	__extension__({                                             \
		bool pushed_;                                       \
		CUresult result_ = ps_cuda_enter(device, &pushed_); \
                                                                    \
		if (result_ == CUDA_SUCCESS)                        \
			result_ = ps_cu.function(__VA_ARGS__);      \
		ps_cuda_leave(pushed_);                             \
		result_;                                            \
	})

/* The same, giving 0 or an error that has been worded. */
#define PS_CUDA(device, function, ...)                                                 \
	ps_cuda_check(PS_CUDA_TRY(device, function, __VA_ARGS__), (device)->info.name, \
		      "cu" #function)

#endif
