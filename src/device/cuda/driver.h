/* SPDX-License-Identifier: MIT */
/* The CUDA driver, opened at run time. */
#ifndef PS_DEVICE_CUDA_DRIVER_H
#define PS_DEVICE_CUDA_DRIVER_H

#include <cuda.h>
#include <cudaTypedefs.h>

/*
 * Each function is asked for at the version of its typedef: the newest variant of a name can have
 * another signature. Members drop the "cu", which keeps them clear of the macros in cuda.h.
 */
#define PS_CUDA_FUNCTIONS(X)              \
	X(CtxGetCurrent, 4000)            \
	X(CtxGetDevice, 2000)             \
	X(CtxPopCurrent, 4000)            \
	X(CtxPushCurrent, 4000)           \
	X(CtxSetCurrent, 4000)            \
	X(DeviceGet, 2000)                \
	X(DeviceGetAttribute, 2000)       \
	X(DeviceGetCount, 2000)           \
	X(DeviceGetName, 2000)            \
	X(DeviceGetPCIBusId, 4010)        \
	X(DevicePrimaryCtxGetState, 7000) \
	X(DevicePrimaryCtxRelease, 11000) \
	X(DevicePrimaryCtxRetain, 7000)   \
	X(DeviceTotalMem, 3020)           \
	X(EventCreate, 2000)              \
	X(EventDestroy, 4000)             \
	X(EventQuery, 2000)               \
	X(EventRecord, 2000)              \
	X(GetErrorName, 6000)             \
	X(Init, 2000)                     \
	X(MemAlloc, 3020)                 \
	X(MemFree, 3020)                  \
	X(MemFreeHost, 2000)              \
	X(MemGetInfo, 3020)               \
	X(MemHostAlloc, 2020)             \
	X(MemHostGetDevicePointer, 3020)  \
	X(MemHostGetFlags, 2030)          \
	X(MemHostRegister, 6050)          \
	X(MemHostUnregister, 4000)        \
	X(MemcpyDtoD, 3020)               \
	X(MemcpyDtoH, 3020)               \
	X(MemcpyDtoHAsync, 3020)          \
	X(MemcpyHtoD, 3020)               \
	X(MemcpyHtoDAsync, 3020)          \
	X(PointerGetAttributes, 7000)     \
	X(StreamCreate, 2000)             \
	X(StreamDestroy, 4000)            \
	X(StreamGetCtx, 9020)             \
	X(StreamSynchronize, 2000)        \
	X(StreamWaitEvent, 3020)          \
	X(ThreadExchangeStreamCaptureMode, 10010)

struct ps_cuda_driver {
#define X(name, version) PFN_cu##name##_v##version name;
	PS_CUDA_FUNCTIONS(X)
#undef X
};

/* Valid once ps_cuda_load() has succeeded. */
extern struct ps_cuda_driver ps_cu;

/* Opens and initialises the driver, once. -ENODEV if there is none to use. */
int ps_cuda_load(void);

/* 0 for CUDA_SUCCESS. Otherwise words the failure of the named call and gives its errno. */
int ps_cuda_check(CUresult result, const char *device, const char *call);

#endif
