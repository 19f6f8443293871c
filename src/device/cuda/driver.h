/* SPDX-License-Identifier: MIT */
/* The CUDA driver, opened at run time. */
#ifndef PS_DEVICE_CUDA_DRIVER_H
#define PS_DEVICE_CUDA_DRIVER_H

#include <cuda.h>
#include <cudaTypedefs.h>
#include <stdbool.h>

/*
 * Each function is asked for at the version of its typedef: the newest variant of a name can have
 * another signature. Members drop the "cu", which keeps them clear of the macros in cuda.h.
 */
#define PS_CUDA_FUNCTIONS(X)              \
	X(Array3DCreate, 3020)            \
	X(Array3DGetDescriptor, 3020)     \
	X(ArrayDestroy, 2000)             \
	X(CtxGetCurrent, 4000)            \
	X(CtxGetDevice, 2000)             \
	X(CtxPopCurrent, 4000)            \
	X(CtxPushCurrent, 4000)           \
	X(CtxSetCurrent, 4000)            \
	X(CtxSynchronize, 2000)           \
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
	X(LaunchKernel, 4000)             \
	X(MemAlloc, 3020)                 \
	X(MemAllocPitch, 3020)            \
	X(MemFree, 3020)                  \
	X(MemFreeHost, 2000)              \
	X(MemGetInfo, 3020)               \
	X(MemHostAlloc, 2020)             \
	X(MemHostGetDevicePointer, 3020)  \
	X(MemHostGetFlags, 2030)          \
	X(MemHostRegister, 6050)          \
	X(MemHostUnregister, 4000)        \
	X(Memcpy3D, 3020)                 \
	X(Memcpy3DAsync, 3020)            \
	X(MemcpyDtoD, 3020)               \
	X(MemcpyDtoDAsync, 3020)          \
	X(MemcpyDtoH, 3020)               \
	X(MemcpyDtoHAsync, 3020)          \
	X(MemcpyHtoD, 3020)               \
	X(MemcpyHtoDAsync, 3020)          \
	X(ModuleGetFunction, 2000)        \
	X(ModuleLoadData, 2000)           \
	X(ModuleUnload, 2000)             \
	X(PointerGetAttributes, 7000)     \
	X(StreamCreateWithPriority, 5050) \
	X(StreamDestroy, 4000)            \
	X(StreamGetCtx, 9020)             \
	X(StreamIsCapturing, 10000)       \
	X(StreamSynchronize, 2000)        \
	X(StreamWaitEvent, 3020)          \
	X(TexObjectCreate, 5000)          \
	X(TexObjectDestroy, 5000)         \
	X(ThreadExchangeStreamCaptureMode, 10010)

/* Texture references are deprecated, and a driver that has dropped them is still of use. */
#define PS_CUDA_REFERENCE_FUNCTIONS(X) \
	X(ModuleGetTexRef, 2000)       \
	X(TexRefSetAddress2D, 4010)    \
	X(TexRefSetAddressMode, 2000)  \
	X(TexRefSetArray, 2000)        \
	X(TexRefSetFilterMode, 2000)   \
	X(TexRefSetFlags, 2000)        \
	X(TexRefSetFormat, 2000)

struct CUgreenCtx_st;

struct ps_cuda_driver {
#define X(name, version) PFN_cu##name##_v##version name;
	PS_CUDA_FUNCTIONS(X)
	PS_CUDA_REFERENCE_FUNCTIONS(X)
#undef X
	bool has_references;

	/* Both or neither are NULL. They came with CUDA 12.4, so older headers have no typedefs. */
	CUresult (*StreamGetGreenCtx)(CUstream stream, struct CUgreenCtx_st **green);
	CUresult (*CtxFromGreenCtx)(CUcontext *context, struct CUgreenCtx_st *green);
};

/* Valid once ps_cuda_load() has succeeded. */
extern struct ps_cuda_driver ps_cu;

/* Opens and initialises the driver, once. -ENODEV if there is none to use. */
int ps_cuda_load(void);

/*
 * Whether anyone has initialised CUDA in this very process. Finding out loads and initialises
 * nothing. If so, call ps_cuda_load() next.
 */
bool ps_cuda_in_use(void);

/* 0 for CUDA_SUCCESS. Otherwise words the failure of the named call and gives its errno. */
int ps_cuda_check(CUresult result, const char *device, const char *call);

#endif
