/* SPDX-License-Identifier: MIT */
/* The driver functions that the stand-in has and the tests call, each at its one version. */
#ifndef TESTS_LIBCUDA_FUNCTIONS_H
#define TESTS_LIBCUDA_FUNCTIONS_H

#include <cuda.h>
#include <cudaTypedefs.h>

#define STANDIN_FUNCTIONS(X)                  \
	X(Array3DCreate, 3020)                \
	X(Array3DGetDescriptor, 3020)         \
	X(ArrayDestroy, 2000)                 \
	X(CtxDestroy, 4000)                   \
	X(CtxGetCurrent, 4000)                \
	X(CtxGetDevice, 2000)                 \
	X(CtxPopCurrent, 4000)                \
	X(CtxPushCurrent, 4000)               \
	X(CtxSetCurrent, 4000)                \
	X(CtxSynchronize, 2000)               \
	X(DeviceGet, 2000)                    \
	X(DeviceGetAttribute, 2000)           \
	X(DeviceGetCount, 2000)               \
	X(DeviceGetName, 2000)                \
	X(DeviceGetPCIBusId, 4010)            \
	X(DevicePrimaryCtxGetState, 7000)     \
	X(DevicePrimaryCtxRelease, 11000)     \
	X(DevicePrimaryCtxRetain, 7000)       \
	X(DeviceTotalMem, 3020)               \
	X(EventCreate, 2000)                  \
	X(EventDestroy, 4000)                 \
	X(EventQuery, 2000)                   \
	X(EventRecord, 2000)                  \
	X(EventSynchronize, 2000)             \
	X(GetErrorName, 6000)                 \
	X(GraphDestroy, 10000)                \
	X(Init, 2000)                         \
	X(LaunchHostFunc, 10000)              \
	X(LaunchKernel, 4000)                 \
	X(MemAddressFree, 10020)              \
	X(MemAddressReserve, 10020)           \
	X(MemAlloc, 3020)                     \
	X(MemAllocAsync, 11020)               \
	X(MemAllocManaged, 6000)              \
	X(MemAllocPitch, 3020)                \
	X(MemCreate, 10020)                   \
	X(MemFree, 3020)                      \
	X(MemFreeHost, 2000)                  \
	X(MemGetAllocationGranularity, 10020) \
	X(MemGetInfo, 3020)                   \
	X(MemHostAlloc, 2020)                 \
	X(MemHostGetDevicePointer, 3020)      \
	X(MemHostGetFlags, 2030)              \
	X(MemHostRegister, 6050)              \
	X(MemHostUnregister, 4000)            \
	X(MemMap, 10020)                      \
	X(MemRelease, 10020)                  \
	X(MemSetAccess, 10020)                \
	X(MemUnmap, 10020)                    \
	X(Memcpy3D, 3020)                     \
	X(Memcpy3DAsync, 3020)                \
	X(MemcpyDtoD, 3020)                   \
	X(MemcpyDtoDAsync, 3020)              \
	X(MemcpyDtoH, 3020)                   \
	X(MemcpyDtoHAsync, 3020)              \
	X(MemcpyHtoD, 3020)                   \
	X(MemcpyHtoDAsync, 3020)              \
	X(MemsetD8Async, 3020)                \
	X(ModuleGetFunction, 2000)            \
	X(ModuleGetTexRef, 2000)              \
	X(ModuleLoadData, 2000)               \
	X(ModuleUnload, 2000)                 \
	X(PointerGetAttributes, 7000)         \
	X(StreamBeginCapture, 10010)          \
	X(StreamCreate, 2000)                 \
	X(StreamCreateWithPriority, 5050)     \
	X(StreamDestroy, 4000)                \
	X(StreamEndCapture, 10000)            \
	X(StreamGetCtx, 9020)                 \
	X(StreamIsCapturing, 10000)           \
	X(StreamQuery, 2000)                  \
	X(StreamSynchronize, 2000)            \
	X(StreamWaitEvent, 3020)              \
	X(TexObjectCreate, 5000)              \
	X(TexObjectDestroy, 5000)             \
	X(TexObjectGetResourceDesc, 5000)     \
	X(TexObjectGetTextureDesc, 5000)      \
	X(TexRefGetAddress, 3020)             \
	X(TexRefGetAddressMode, 2000)         \
	X(TexRefGetArray, 2000)               \
	X(TexRefGetFilterMode, 2000)          \
	X(TexRefGetFlags, 2000)               \
	X(TexRefGetFormat, 2000)              \
	X(TexRefSetAddress2D, 4010)           \
	X(TexRefSetAddressMode, 2000)         \
	X(TexRefSetArray, 2000)               \
	X(TexRefSetFilterMode, 2000)          \
	X(TexRefSetFlags, 2000)               \
	X(TexRefSetFormat, 2000)              \
	X(ThreadExchangeStreamCaptureMode, 10010)

/* These need the header of CUDA 12.5, and a driver may lack them. */
#if CUDA_VERSION >= 12050
#define STANDIN_GREEN_FUNCTIONS(X)          \
	X(CtxFromGreenCtx, 12040)           \
	X(DevResourceGenerateDesc, 12040)   \
	X(DeviceGetDevResource, 12040)      \
	X(DevSmResourceSplitByCount, 12040) \
	X(GreenCtxCreate, 12040)            \
	X(GreenCtxDestroy, 12040)           \
	X(GreenCtxStreamCreate, 12050)      \
	X(StreamGetGreenCtx, 12040)
#else
#define STANDIN_GREEN_FUNCTIONS(X)
#endif

/* Not in the list, because what cuda.h means by cuCtxCreate depends on the toolkit. */
#define STANDIN_CTX_CREATE_VERSION 3020

#endif
