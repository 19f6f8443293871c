/* SPDX-License-Identifier: MIT */
/* A CUDA device and its context. */
#ifndef PS_DEVICE_CUDA_CONTEXT_H
#define PS_DEVICE_CUDA_CONTEXT_H

#include "device/backend.h"
#include "device/cuda/driver.h"

struct ps_cuda_device {
	struct pinstage_device common;
	uint64_t max_pitch; /* of a copy */
	CUdevice handle;
	int ordinal;
	bool retained; /* the context is the primary one, and we hold a reference to it */
};

static inline const struct ps_cuda_device *ps_cuda_of(const struct pinstage_device *device)
{
	return (const struct ps_cuda_device *)device;
}

int ps_cuda_attribute(const struct pinstage_device *device, CUdevice_attribute name,
		      uint64_t *value);

int ps_cuda_open(int number, struct pinstage_device **device);
int ps_cuda_wrap(void *context, void *id, struct pinstage_device **device);
void ps_cuda_close(struct pinstage_device *device);
void ps_cuda_adopt_thread(struct pinstage_device *device);
int ps_cuda_synchronize(struct pinstage_device *device);

/* What the thread had before. */
struct ps_cuda_visit {
	bool pushed;
	CUstreamCaptureMode mode;
};

/* Makes a context current and relaxes graph capture; and puts both back. */
CUresult ps_cuda_enter(CUcontext context, struct ps_cuda_visit *visit);
void ps_cuda_leave(struct ps_cuda_visit visit);

/* Calls a driver function in a context, or in the device's, and gives its CUresult. */
#define PS_CUDA_TRY_IN(context, function, ...)                      \
	__extension__({                                             \
		struct ps_cuda_visit visit_;                        \
		CUresult result_ = ps_cuda_enter(context, &visit_); \
                                                                    \
		if (result_ == CUDA_SUCCESS)                        \
			result_ = ps_cu.function(__VA_ARGS__);      \
		ps_cuda_leave(visit_);                              \
		result_;                                            \
	})
#define PS_CUDA_TRY(device, function, ...) PS_CUDA_TRY_IN((device)->context, function, __VA_ARGS__)

/* The same, giving 0 or an error that has been worded. */
#define PS_CUDA_IN(device, context, function, ...)                                         \
	ps_cuda_check(PS_CUDA_TRY_IN(context, function, __VA_ARGS__), (device)->info.name, \
		      "cu" #function)
#define PS_CUDA(device, function, ...) PS_CUDA_IN(device, (device)->context, function, __VA_ARGS__)

#endif
