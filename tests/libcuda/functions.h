/* SPDX-License-Identifier: MIT */
/* The driver functions that the stand-in has and the tests call, each at its one version. */
#ifndef TESTS_LIBCUDA_FUNCTIONS_H
#define TESTS_LIBCUDA_FUNCTIONS_H

#include <cuda.h>
#include <cudaTypedefs.h>

#define STANDIN_FUNCTIONS(X)                  \
	X(CtxDestroy, 4000)                   \
	X(CtxGetCurrent, 4000)                \
	X(CtxGetDevice, 2000)                 \
	X(CtxPopCurrent, 4000)                \
	X(CtxPushCurrent, 4000)               \
	X(CtxSetCurrent, 4000)                \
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
	X(Init, 2000)                         \
	X(LaunchHostFunc, 10000)              \
	X(MemAddressFree, 10020)              \
	X(MemAddressReserve, 10020)           \
	X(MemAlloc, 3020)                     \
	X(MemAllocAsync, 11020)               \
	X(MemAllocManaged, 6000)              \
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
	X(MemcpyDtoD, 3020)                   \
	X(MemcpyDtoH, 3020)                   \
	X(MemcpyDtoHAsync, 3020)              \
	X(MemcpyHtoD, 3020)                   \
	X(MemcpyHtoDAsync, 3020)              \
	X(MemsetD8Async, 3020)                \
	X(PointerGetAttributes, 7000)         \
	X(StreamCreate, 2000)                 \
	X(StreamDestroy, 4000)                \
	X(StreamGetCtx, 9020)                 \
	X(StreamQuery, 2000)                  \
	X(StreamSynchronize, 2000)            \
	X(StreamWaitEvent, 3020)              \
	X(ThreadExchangeStreamCaptureMode, 10010)

/* Not in the list, because what cuda.h means by cuCtxCreate depends on the toolkit. */
#define STANDIN_CTX_CREATE_VERSION 3020

#endif
